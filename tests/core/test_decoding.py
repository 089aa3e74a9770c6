import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TopKLogitsWarper, TopPLogitsWarper

from tutorial_lib.core.decoding import (
    beam_search,
    generate,
    keep_top_k,
    keep_top_p,
    most_likely,
    sample,
    without_repeats,
)

END, VOCAB, LONGEST = 0, 3, 4
SEEDS = st.integers(0, 10_000)


def random_model(seed):
    """Logits that depend on the length and the last token."""
    table = 2 * torch.randn(
        LONGEST + 1, VOCAB, VOCAB, generator=torch.Generator().manual_seed(seed)
    )
    return lambda tokens: table[tokens.shape[1], tokens[:, -1]]


@given(SEEDS, st.sampled_from([0, 0.6, 3]))
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, alpha):
    model = random_model(seed)

    def score(body):
        tokens = [1, *body, END][: LONGEST + 1]
        steps = range(1, len(tokens))
        total = sum(model(torch.tensor([tokens[:t]])).log_softmax(-1)[0, tokens[t]] for t in steps)
        return total / ((5 + len(steps)) / 6) ** alpha

    bodies = [body for n in range(LONGEST + 1) for body in itertools.product([1, 2], repeat=n)]
    assert beam_search(model, torch.tensor([1]), LONGEST, END, 100, alpha) == list(
        max(bodies, key=score)
    )


@given(SEEDS)
def test_a_beam_of_one_is_greedy_and_rows_do_not_affect_each_other(seed):
    model = random_model(seed)
    together = generate(model, torch.tensor([[1], [2]]), LONGEST, END, most_likely)
    assert together == [beam_search(model, torch.tensor([t]), LONGEST, END, beam=1) for t in (1, 2)]


@given(SEEDS, st.integers(1, 30), st.floats(0.05, 0.99))
def test_filters_match_transformers(seed, k, p):
    logits = 2 * torch.randn(3, 20, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(keep_top_k(logits, k), TopKLogitsWarper(k)(None, logits))
    assert torch.equal(keep_top_p(logits, p), TopPLogitsWarper(p)(None, logits))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.2, 0.5, 0.3]),
        ({"temperature": 0.5}, [0.04 / 0.38, 0.25 / 0.38, 0.09 / 0.38]),
        ({"top_k": 1}, [0.0, 1.0, 0.0]),
        ({"top_p": 0.7}, [0.0, 0.625, 0.375]),
    ],
)
def test_samples_have_the_right_frequencies(options, expected):
    draws = sample(torch.tensor([[0.2, 0.5, 0.3]]).log().expand(20_000, 3), **options)
    torch.testing.assert_close(
        draws.bincount(minlength=3) / 20_000, torch.tensor(expected), atol=0.015, rtol=0
    )


@pytest.mark.parametrize("option", ["temperature", "top_k", "top_p"])
def test_settings_of_zero_are_refused(option):
    with pytest.raises(ValueError, match=option):
        sample(torch.zeros(1, 3), **{option: 0})


@given(st.lists(st.integers(0, 3), max_size=12), st.integers(1, 4))
def test_blocking_repeats_equals_transformers(tokens, n):
    from transformers import NoRepeatNGramLogitsProcessor

    so_far, logits = torch.tensor([tokens], dtype=torch.long), torch.arange(4.0)[None]
    ours = without_repeats(lambda _: logits, n)(so_far)
    assert torch.equal(ours, NoRepeatNGramLogitsProcessor(n)(so_far, logits))
    assert logits.isfinite().all()
