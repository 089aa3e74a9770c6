"""The four layouts of lesson 17 are the objectives that they claim to be."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tutorial_lib.core import masks
from tutorial_lib.lessons import head_to_head as contest
from tutorial_lib.lessons.head_to_head import LAYOUTS
from tutorial_lib.models.bert.model import BertConfig

MASK, LENGTH = 3, 12


def drawn(seed, count=4):
    torch.manual_seed(seed)
    draw = contest.draw_from(torch.arange(10, 10 + LENGTH)[None], count, MASK, 30)
    return draw._replace(disguises=torch.full_like(draw.disguises, MASK))


def tokens_that_reach(slots, layers):
    """For each prediction, the tokens that can get to it. No token occurs at two positions."""
    sees = slots.mask.reshape(slots.mask.shape[-2:]) | torch.eye(slots.tokens.shape[1]).bool()
    reach = torch.linalg.matrix_power(sees.double(), layers) > 0
    return [set(slots.tokens[0, reach[at]].tolist()) - {MASK} for at in slots.read_at[0]]


@pytest.mark.parametrize("name", LAYOUTS)
@given(st.integers(0, 999), st.integers(1, 6))
def test_no_answer_reaches_its_own_prediction(name, seed, count):
    slots = LAYOUTS[name](drawn(seed, count))
    for label, known in zip(slots.labels[0].tolist(), tokens_that_reach(slots, 6), strict=True):
        assert label not in known and known


@given(st.integers(0, 999))
def test_a_permutation_shows_each_target_the_context_and_the_earlier_targets(seed):
    slots = contest.permutation(drawn(seed))
    labels = slots.labels[0].tolist()
    wanted = [set(range(10, 10 + LENGTH)) - set(labels[turn:]) for turn in range(len(labels))]
    assert tokens_that_reach(slots, 3) == wanted


@given(st.integers(0, 999))
def test_the_pseudo_masked_slots_are_lesson_15s_in_another_order(seed):
    draw = drawn(seed)
    blocks = [draw.targets[draw.steps == step].tolist() for step in draw.steps.unique()]
    assert all(block == list(range(block[0], block[-1] + 1)) for block in blocks)
    theirs, ours = masks.pseudo(LENGTH, blocks), contest.pseudo_masked(draw)
    place = {"context": 0, "M": 0, "P": 1, "original": 2}
    order = torch.tensor([place[kind] for kind in theirs.kinds]).argsort(stable=True)
    assert torch.equal(theirs.mask[order][:, order], ours.mask[0])
    assert torch.equal(theirs.positions[order], ours.positions[0])


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_loss_is_the_plain_one_and_the_view_widens(name):
    stream = torch.randint(5, 30, (200,))
    model = contest.new_entrant(BertConfig(30, 16, 2, 16, 2, LENGTH, 0.0), stream)
    objective = contest.Contestant(LAYOUTS[name], stream.unfold(0, LENGTH, 1), 3, (MASK, 30), 10)
    slots = contest.Slots(**objective.batch(0))
    logits = model(slots.tokens, None, slots.mask, slots.positions)
    picked = logits.take_along_dim(slots.read_at[..., None], dim=1).log_softmax(dim=-1)
    total, count = objective.losses(model, slots._asdict())["loss"]
    torch.testing.assert_close(total / count, -picked.gather(2, slots.labels[..., None]).mean())
    assert slots.mask.float().mean() < objective.batch(10)["mask"].float().mean() / 2


def test_at_its_own_slot_a_token_is_named_from_all_before_it_and_nothing_else():
    slots = contest.at_own_slot(drawn(0))
    assert tokens_that_reach(slots, 6) == [set(range(10, t)) for t in slots.labels[0].tolist()]
    assert torch.equal(slots.positions.gather(1, slots.read_at), slots.labels - 10)


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_gap_asks_everyone_for_the_same_tokens_and_gives_none_away(name):
    draw = drawn(0, 3)._replace(targets=torch.tensor([[5, 6, 7]]), steps=torch.tensor([[1, 2, 3]]))
    slots = contest.gap_slots(name, draw)
    labels, gap = slots.labels[0].tolist(), {15, 16, 17}
    told = [known & gap for known in tokens_that_reach(slots, 6)]
    assert set(labels) == gap and len(labels) == 3
    assert told == [set() if name == "masked" else set(labels[:turn]) for turn in range(3)]
