"""Four ways to pretrain one encoder. They differ only in the slots that it reads, and the mask."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Bool, Int
from torch import Tensor, nn

from tutorial_lib.core.hooks import states_at
from tutorial_lib.core.masks import causal_mask, step_mask
from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.models.bert.model import BertConfig
from tutorial_lib.models.bert.objective import corrupt
from tutorial_lib.models.unilm.model import PseudoMaskedLM
from tutorial_lib.models.unilm.objective import new_model
from tutorial_lib.models.xlnet.streams import context_first, for_each_row, stream_mask


class Draw(NamedTuple):
    """All that chance decides about a batch."""

    text: Int[Tensor, "batch length"]
    targets: Int[Tensor, "batch target"]  # positions, block by block
    steps: Int[Tensor, "batch target"]  # each target's block, counted from 1
    disguises: Int[Tensor, "batch target"]  # what BERT's 80/10/10 rule shows in their place
    mask_id: int


class Slots(NamedTuple):
    """What the encoder reads, and which of its outputs have to name which tokens."""

    tokens: Int[Tensor, "batch slot"]
    positions: Int[Tensor, "batch slot"]
    mask: Bool[Tensor, "... query key"]
    read_at: Int[Tensor, "batch prediction"]
    labels: Int[Tensor, "batch prediction"]


def draw_from(text: Int[Tensor, "batch length"], count: int, mask_id: int, vocab_size: int) -> Draw:
    """Cut each row into blocks of two tokens on average, and hide blocks until `count` is met."""
    rows, length = text.shape
    block = (torch.rand(rows, length) < 0.5).cumsum(dim=1)
    turn = torch.rand(rows, length + 1).gather(1, block)  # the same for all tokens of a block
    turn, targets = (part[:, :count] for part in turn.sort(stable=True))
    steps = 1 + (turn.diff(prepend=turn[:, :1]) > 0).cumsum(dim=1)
    truth, luck = text.gather(1, targets), torch.rand(rows, count)
    others = torch.randint_like(truth, vocab_size)
    disguises = corrupt(truth, torch.tensor(True), luck, mask_id, others)
    return Draw(text, targets, steps, disguises, mask_id)


def new_entrant(config: BertConfig, stream: Int[Tensor, " token"]) -> PseudoMaskedLM:
    """`new_model`, less its head's habit of repeating the input, which only masked words reward."""
    model = new_model(config, stream)
    model.transform.reset_parameters()
    return model


def counting(tokens: Int[Tensor, "batch length"]) -> Int[Tensor, "batch length"]:
    """0, 1, 2, ... in every row."""
    return torch.arange(tokens.shape[1]).expand_as(tokens)


def left_to_right(draw: Draw) -> Slots:
    text, at = draw.text, counting(draw.text)
    return Slots(text, at, causal_mask(text.shape[1]), at[:, :-1], text[:, 1:])


def masked(draw: Draw) -> Slots:
    text, length = draw.text, draw.text.shape[1]
    shown = text.scatter(1, draw.targets, draw.disguises)
    everything = torch.ones(length, length, dtype=torch.bool)
    return Slots(shown, counting(text), everything, draw.targets, text.gather(1, draw.targets))


def permutation(draw: Draw) -> Slots:
    """The content stream is the text. The query stream is one blank slot for each target."""
    text, length = draw.text, draw.text.shape[1]
    order = draw.targets.gather(1, torch.rand(draw.targets.shape).argsort())
    tokens = torch.cat([text, torch.full_like(order, draw.mask_id)], dim=1)
    mask = stream_mask(context_first(order, length), order)
    mask = nn.functional.pad(mask, (0, order.shape[1]))  # nobody reads the query stream
    positions = for_each_row(counting(text), order)
    return Slots(tokens, positions, mask, length + counting(order), text.gather(1, order))


def pseudo_masked(draw: Draw) -> Slots:
    """The masked text, then a [P] for each target, and then the original tokens."""
    bert, targets = masked(draw), draw.targets
    tokens = torch.cat([bert.tokens, torch.full_like(targets, draw.mask_id), bert.labels], dim=1)
    positions = torch.cat([bert.positions, targets, targets], dim=1)
    steps = torch.cat([torch.zeros_like(draw.text), draw.steps, draw.steps], dim=1)
    pseudo = draw.text.shape[1] + counting(targets)
    is_pseudo = torch.zeros_like(tokens, dtype=torch.bool).scatter(1, pseudo, True)
    read_at = torch.cat([targets, pseudo], dim=1)
    return Slots(tokens, positions, step_mask(steps, is_pseudo), read_at, bert.labels.repeat(1, 2))


class Contestant(Objective):
    """Random windows, laid out by `lay_out`. Up to step `widening`, a slot sees only nearby."""

    def __init__(
        self,
        lay_out: Callable[[Draw], Slots],
        windows: Int[Tensor, "window length"],
        rows: int,
        ids: tuple[int, int],  # of [MASK], and the size of the vocabulary
        widening: int = 0,
    ) -> None:
        self.lay_out, self.windows, self.rows = lay_out, windows, rows
        self.ids, self.widening = ids, widening

    def batch(self, step: int) -> Batch:
        text = self.windows[torch.randint(len(self.windows), (self.rows,))]
        slots = self.lay_out(draw_from(text, text.shape[1] // 6, *self.ids))
        if step < self.widening:
            distance = (slots.positions[:, :, None] - slots.positions[:, None, :]).abs()
            slots = slots._replace(mask=slots.mask & (distance <= 1 + 6 * step // self.widening))
        return slots._asdict()

    def losses(self, model: PseudoMaskedLM, batch: Batch) -> dict[str, Loss]:
        tokens, positions, mask, read_at, labels = Slots(**batch)
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        states = states_at(model.encoder, rows, read_at, tokens, None, mask, positions)
        logits, labels = model.logits(states).flatten(0, 1), labels.flatten()
        total = nn.functional.cross_entropy(logits, labels, reduction="sum")
        return {"loss": Loss(total, len(labels))}
