import random
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tutorial_lib.core.decoding import beam_search, generate, most_likely, without_repeats
from tutorial_lib.core.hooks import wrapped_attention
from tutorial_lib.core.masks import pseudo, slots_for
from tutorial_lib.core.tracing import reachable, trace
from tutorial_lib.families.unilm import fill_in_order
from tutorial_lib.models.bert.inputs import Framed, frame
from tutorial_lib.models.bert.model import Bert, BertConfig
from tutorial_lib.models.unilm.inputs import lay_out, slot_inputs
from tutorial_lib.models.unilm.model import UniLM, as_unilm, distance_bucket
from tutorial_lib.models.unilm.objective import (
    PseudoMasked,
    draw_blocks,
    hidden_pair,
    in_spans,
    slot_losses,
)
from tutorial_lib.models.unilm.seq2seq import Writer, Writing, pair_row
from tutorial_lib.models.unilm.writing import (
    RealTokenCache,
    cached_logits,
    framed_sources,
    write_greedily,
    write_with_beam,
)
from tutorial_lib.text.markers import SpecialTokens
from tutorial_lib.text.wordpiece import WordPiece

BERT, ROBERTA = SpecialTokens(1, 2, 3, 4, True), SpecialTokens(0, 2, 3, 4, False)
VOCAB = 12
either_family = pytest.mark.parametrize("special", [BERT, ROBERTA], ids=["bert", "roberta"])

# The example of the paper: x1 to x6, in the order {4, 5} and then {2}.
WORKED = """
x1 111111000000
M2 111111000000
x3 111111000000
M4 111111000000
M5 111111000000
x6 111111000000
P4 111111110000
P5 111111110000
x4 111111001100
x5 111111001100
P2 111111001110
x2 111111001101
"""


def random_model(layers=2, seed=0, special=BERT):
    """Large weights everywhere, so that every slot matters to those that may see it."""
    torch.manual_seed(seed)
    family = {} if special.has_segments else {"segments": 1, "first_position": 2}
    model = Writer(UniLM(BertConfig(VOCAB, 16, 4, 32, layers, 40, 0.0, **family)), 10, 6)
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.encoder.relative.table.normal_()
    return model.eval()


@st.composite
def texts_with_blocks(draw):
    length = draw(st.integers(1, 14))
    order = draw(st.permutations(range(length)))[: draw(st.integers(1, length))]
    cuts = sorted({0, len(order), *draw(st.lists(st.integers(0, len(order)), max_size=5))})
    tokens = draw(st.lists(st.integers(5, VOCAB - 1), min_size=length, max_size=length))
    return tokens, [order[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]


def test_the_worked_example():
    names, rows = zip(*(line.split() for line in WORKED.strip().split("\n")), strict=True)
    layout = pseudo(6, [[3, 4], [1]])
    assert layout.mask.dtype == torch.bool
    assert layout.mask.int().tolist() == [list(map(int, row)) for row in rows]
    assert (layout.positions + 1).tolist() == [int(name[1]) for name in names]
    assert layout.kinds == [
        *("context", "M", "context", "M", "M", "context"),
        *("P", "P", "original", "original", "P", "original"),
    ]


@pytest.mark.parametrize("blocks", [[[1], [1]], [[2, 2]], [[6]], [[-1]]])
def test_blocks_that_overlap_or_fall_outside_are_refused(blocks):
    with pytest.raises(ValueError, match="at most once"):
        pseudo(6, blocks)


def separate_pass(model, tokens, blocks, step):
    """The logits at one step's [P]s, from an input and a mask that are built here, by loops."""
    hidden = [at for block in blocks for at in block]
    slots = [(3 if at in hidden else token, at, 0) for at, token in enumerate(tokens)]
    slots += [(tokens[at], at, s + 1) for s in range(step) for at in blocks[s]]
    slots += [(3, at, step + 1) for at in blocks[step]]
    ids, positions, steps = zip(*slots, strict=True)
    mask = torch.tensor([[key <= query for key in steps] for query in steps])
    return model(torch.tensor([ids]), None, mask, torch.tensor([positions]))[
        0, -len(blocks[step]) :
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(texts_with_blocks(), st.integers(1, 4))
def test_one_pass_equals_the_separate_passes(text, layers):
    (tokens, blocks), model = text, random_model(layers)
    row = Framed(tokens, [0] * len(tokens)), slots_for(len(tokens), blocks)
    longer = Framed([5] * 30, [1] * 30), slots_for(30, [list(range(12))])  # so ours is padded
    batch = lay_out([row, longer], mask_id=3)
    together = model(*slot_inputs(batch))[0]
    masked = [3 if any(at in block for block in blocks) else t for at, t in enumerate(tokens)]
    steps = [separate_pass(model, tokens, blocks, step) for step in range(len(blocks))]
    close = {"atol": 1e-5, "rtol": 0}
    torch.testing.assert_close(together[: len(tokens)], model(torch.tensor([masked]))[0], **close)
    at_pseudo = together[batch["columns"][batch["rows"] == 0]]
    torch.testing.assert_close(at_pseudo, torch.cat(steps), **close)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(texts_with_blocks(), st.integers(1, 4))
def test_each_slot_depends_on_just_what_it_may_see(text, layers):
    layout = pseudo(len(text[0]), text[1])
    tokens = torch.full((1, len(layout.kinds)), VOCAB - 1)
    found = trace(random_model(layers).double(), tokens, None, layout.mask, layout.positions[None])
    assert torch.equal(found.depends, layout.mask)
    assert torch.equal(reachable(layout.mask, 12), layout.mask)


@pytest.mark.parametrize(
    ("reader", "layers", "leaks"),
    [(6, 1, True), (5, 1, False), (5, 2, True)],
    ids=["explicit", "implicit, one layer", "implicit, two layers"],
)
def test_the_tracer_finds_planted_leaks(reader, layers, leaks):
    mask, positions, _ = pseudo(6, [[3, 4], [1]])
    mask[reader, 8] = True  # P4, or x6, may see x4
    found = trace(random_model(layers), torch.arange(12)[None], None, mask, positions[None])
    assert bool(found.depends[6, 8]) == leaks


@pytest.mark.parametrize("first_position", [0, 2])
def test_without_pseudo_masks_and_bias_it_is_bert(first_position):
    bert = Bert(BertConfig(VOCAB, 16, 4, 32, 3, 9, first_position=first_position)).eval()
    inputs = torch.randint(VOCAB, (3, 9)), torch.randint(2, (3, 9)), torch.rand(3, 1, 9) < 0.7
    torch.testing.assert_close(as_unilm(bert, 0.0)(*inputs), bert(*inputs), atol=1e-6, rtol=0)
    with pytest.raises(ValueError, match="10 tokens"):
        as_unilm(bert, 0.0)(torch.zeros(1, 10, dtype=torch.long))


def test_the_buckets_and_the_bias_are_those_of_t5():
    from transformers.models.t5.modeling_t5 import T5Attention, T5Config

    offsets = torch.arange(-2000, 2001)
    assert torch.equal(distance_bucket(offsets), T5Attention._relative_position_bucket(offsets))
    theirs = T5Attention(T5Config(d_model=8, num_heads=4), has_relative_attention_bias=True)
    ours, positions = random_model().encoder.relative, torch.arange(150)[None]
    ours.table.copy_(theirs.relative_attention_bias.weight.detach().T)
    assert torch.equal(ours(positions, positions), theirs.compute_bias(150, 150))


def test_the_size_is_bert_base_and_384():
    with torch.device("meta"):
        sizes = [sum(p.numel() for p in kind(BertConfig()).parameters()) for kind in (Bert, UniLM)]
    assert sizes[1] - sizes[0] == 384


def test_blockwise_masking_has_the_published_shares():
    rng = random.Random(0)
    draws = [draw_blocks(range(512), rng) for _ in range(200)]
    for blocks in draws:
        hidden = [at for block in blocks for at in block]
        assert len(set(hidden)) == len(hidden) and 77 <= len(hidden) <= 82
        assert all(block == list(range(block[0], block[-1] + 1)) for block in blocks)
    sizes = torch.tensor([len(block) for blocks in draws for block in blocks])
    assert set(sizes.tolist()) == {1, 2, 3, 4, 5, 6}
    assert 0.35 < (sizes > 1).float().mean() < 0.4  # 40% of draws, and more of them overlap
    assert not all(blocks == sorted(blocks) for blocks in draws)


@either_family
def test_markers_are_never_hidden_and_any_token_may_be(special):
    rng = random.Random(0)
    batch = lay_out([hidden_pair([5, 6, 7, 8], special, rng) for _ in range(200)], special.mask)
    assert set(batch["labels"].tolist()) == {5, 6, 7, 8}


def test_both_losses_are_read_at_the_right_slots():
    model, tokens, blocks = random_model(), [5, 6, 7, 8, 9, 10], [[3, 4], [1]]
    batch = lay_out([(Framed(tokens, [0] * 6), slots_for(6, blocks))] * 2, mask_id=3)
    masked = model(torch.tensor([[5, 3, 7, 3, 3, 10]]))[0, [3, 4, 1]]
    chained = torch.cat([separate_pass(model, tokens, blocks, step) for step in (0, 1)])
    for found, logits in zip(slot_losses(model, batch).values(), (masked, chained), strict=True):
        torch.testing.assert_close(found, -logits.log_softmax(-1)[range(3), [8, 9, 6]].repeat(2))
    assert in_spans(batch).tolist() == [True, True, False] * 2


def test_only_the_masks_in_the_text_are_ever_replaced():
    subwords = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *map(str, range(995))]
    torch.manual_seed(0)
    batch = PseudoMasked(torch.arange(5, 1000), WordPiece(subwords, True), 400, 30).batch(0)
    rows, columns, labels = batch["rows"], batch["columns"], batch["labels"]
    shown = batch["tokens"][rows, batch["positions"][rows, columns]]
    assert (batch["tokens"][rows, columns] == 3).all()
    assert float((shown == 3).float().mean()) == pytest.approx(0.8, abs=0.03)
    assert float((shown == labels).float().mean()) == pytest.approx(0.1, abs=0.03)


def next_from_scratch(model, special, source, written):
    """No cache, no padding, and a mask that is built here."""
    text = frame(special, source, [*written, special.mask])
    length, start = len(text.tokens) - 1, len(text.tokens) - len(written) - 2
    mask = torch.tensor([[k < start or k <= q for k in range(length)] for q in range(length)])
    return model(*(torch.tensor([row[:-1]]) for row in text), mask)[0, -1]


SOURCES = [[5, 6, 7, 8, 9, 10, 11], [7], [], [9, 5, 6]]


@either_family
@pytest.mark.parametrize("layers", [1, 3])
def test_cached_decoding_equals_uncached_and_training_in_padded_batches(special, layers):
    model, targets = random_model(layers, special=special), torch.randint(5, VOCAB, (4, 5))
    next_logits = cached_logits(model, special, framed_sources(special, SOURCES, "cpu"))
    with wrapped_attention(model, RealTokenCache):
        cached = torch.stack([next_logits(targets[:, :n]) for n in range(6)], dim=1)
    pairs = list(zip(SOURCES, targets.tolist(), strict=True))
    slow = [next_from_scratch(model, special, s, t[:n]) for s, t in pairs for n in range(6)]
    torch.testing.assert_close(cached.flatten(0, 1), torch.stack(slow), atol=1e-5, rtol=0)

    batch = lay_out([pair_row(special, *pair) for pair in pairs], special.mask)
    trained = model(*slot_inputs(batch))[batch["rows"], batch["columns"]]
    torch.testing.assert_close(cached.flatten(0, 1), trained, atol=1e-5, rtol=0)
    assert batch["labels"].tolist() == [t for _, target in pairs for t in [*target, special.sep]]


@either_family
@pytest.mark.parametrize("seed", range(6))
def test_both_searches_write_what_they_would_without_a_cache(special, seed):
    model, nothing = random_model(seed=seed, special=special), torch.zeros(1, 0, dtype=torch.long)
    model.bias[special.sep] -= 3  # so that it writes for a while
    model.source_bonus = seed % 2 * 1.5
    for source, greedy in zip(SOURCES, write_greedily(model, special, SOURCES), strict=True):

        def slow(written, source=source):
            rows = written.tolist()
            logits = torch.stack([next_from_scratch(model, special, source, row) for row in rows])
            framed = [special.cls, *source]
            for (index, row), token in product(enumerate(rows), range(VOCAB)):
                unused = framed.count(token) > row.count(token)
                logits[index, token] += model.source_bonus * (1 if unused else -(token in row))
            return logits

        blocked = without_repeats(slow, 2)
        assert [greedy] == generate(blocked, nothing, 6, special.sep, most_likely)
        wanted = beam_search(blocked, nothing[0], 6, special.sep, beam=3, alpha=1.0)
        assert write_with_beam(model, special, source, beam=3, alpha=1.0) == wanted


def test_an_epoch_has_every_pair_once_and_a_batch_depends_only_on_its_step():
    pairs = [([5] * n, [n]) for n in range(5, 12)]
    objective = Writing(pairs, BERT, rows=2, smoothing=0.0)
    epochs = [[objective.batch(4 * e + i)["labels"].tolist() for i in range(4)] for e in (0, 3)]
    assert all(sorted(sum(epoch, [])) == [2] * 7 + list(range(5, 12)) for epoch in epochs)
    assert Writing(pairs, BERT, 2, 0.0).batch(13)["labels"].tolist() == epochs[1][1]


def test_a_wide_beam_fills_blanks_with_the_likeliest_pair():
    model, text = random_model(), Framed([1, 5, 3, 7, 3, 2], [0] * 6)

    def log_prob(pair):
        tokens = [1, 5, pair[0], 7, pair[1], 2]
        steps = (separate_pass(model, tokens, [[2], [4]], step)[0] for step in (0, 1))
        return sum(logits.log_softmax(-1)[t] for logits, t in zip(steps, pair, strict=True))

    best = max(product(range(VOCAB), repeat=2), key=log_prob)
    assert fill_in_order(model, text, [2, 4], mask_id=3, beam=VOCAB) == list(best)


def test_no_repeat_of_0_allows_repeats():
    encoder = random_model().encoder
    off, far = (Writer(encoder, 8, 9, no_repeat=n).eval() for n in (0, 99))
    far.load_state_dict(off.state_dict())
    [written] = write_greedily(off, BERT, [[7, 8, 9]])
    assert [written] == write_greedily(far, BERT, [[7, 8, 9]]) and len(set(written)) < len(written)
    assert write_with_beam(off, BERT, [7, 8, 9]) == write_with_beam(far, BERT, [7, 8, 9])
