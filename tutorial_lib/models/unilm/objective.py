"""UniLMv2's pretraining: blocks of masked tokens, predicted in two ways by one pass."""

import random
from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from tutorial_lib.core import Batch, Loss, Objective, slots_for
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.bert.model import BertConfig
from tutorial_lib.models.bert.objective import corrupt, start_from_frequencies
from tutorial_lib.models.unilm.inputs import Row, lay_out, slot_inputs
from tutorial_lib.models.unilm.model import PseudoMaskedLM, UniLM, favour_neighbours
from tutorial_lib.text import SpecialTokens, Tokenizer, markers_of


def new_model(config: BertConfig, stream: Int[Tensor, " token"]) -> PseudoMaskedLM:
    """Random weights, with three head starts for a short training."""
    model = PseudoMaskedLM(UniLM(config))
    favour_neighbours(model.encoder.relative)
    nn.init.normal_(model.encoder.embedding.tokens.weight, std=0.06)
    start_from_frequencies(model, stream)
    return model


def draw_blocks(places: Sequence[int], rng: random.Random) -> list[list[int]]:
    """Blocks that cover 15% of the `places`. The order of drawing is the order of prediction."""
    blocks: list[list[int]] = []
    hidden: set[int] = set()
    while len(hidden) < 0.15 * len(places):
        start = rng.randrange(len(places))
        size = rng.randint(2, 6) if rng.random() < 0.4 else 1
        block = list(places[start : start + size])
        if hidden.isdisjoint(block):
            blocks.append(block)
            hidden.update(block)
    return blocks


def hidden_pair(window: list[int], special: SpecialTokens, rng: random.Random) -> Row:
    """Cut a window into two texts, frame them, and draw blocks among their tokens."""
    cut = rng.randrange(1, len(window))
    text = frame(special, window[:cut], window[cut:])
    second = len(text.tokens) - 1 - len(window[cut:])  # where the second text starts
    places = [*range(1, 1 + cut), *range(second, len(text.tokens) - 1)]
    return text, slots_for(len(text.tokens), draw_blocks(places, rng))


def slot_losses(model: PseudoMaskedLM, batch: Batch) -> dict[str, Float[Tensor, " target"]]:
    """One pass, and each masked token's loss at its [M] and at its [P]."""
    states = model.encoder(*slot_inputs(batch))
    rows = batch["rows"]
    # The text comes first in a row, so the column of an [M] is simply its position.
    columns = {"[M]": batch["positions"][rows, batch["columns"]], "[P]": batch["columns"]}
    logits = {kind: model.logits(states[rows, at]) for kind, at in columns.items()}
    loss = partial(nn.functional.cross_entropy, target=batch["labels"], reduction="none")
    return {kind: loss(scores) for kind, scores in logits.items()}


def in_spans(batch: Batch) -> Bool[Tensor, " target"]:
    """Whether each masked token has company. A block of one has just a [P] and an original."""
    steps = batch["steps"][batch["rows"]]
    own = batch["steps"][batch["rows"], batch["columns"]]
    return (steps == own[:, None]).sum(dim=1) > 2


class PseudoMasked(Objective):
    """Random windows from one long stream of tokens, with fresh blocks every time."""

    def __init__(
        self, stream: Int[Tensor, " token"], tokenizer: Tokenizer, rows: int, length: int
    ) -> None:
        self.windows = stream.unfold(0, length, 1)
        self.rows = rows
        self.special, self.vocab_size = markers_of(tokenizer), len(tokenizer)

    def batch(self, step: int) -> Batch:
        rng = random.Random(int(torch.randint(2**31, ())))
        windows = self.windows[torch.randint(len(self.windows), (self.rows,))].tolist()
        batch = lay_out([hidden_pair(w, self.special, rng) for w in windows], self.special.mask)
        # As in BERT, a tenth of the [M]s show a random token, and a tenth the true one.
        rows, truth = batch["rows"], batch["labels"]
        luck = torch.rand(truth.shape)
        others = torch.randint_like(truth, self.vocab_size)
        shown = corrupt(truth, torch.tensor(True), luck, self.special.mask, others)
        batch["tokens"][rows, batch["positions"][rows, batch["columns"]]] = shown
        return batch

    def losses(self, model: PseudoMaskedLM, batch: Batch) -> dict[str, Loss]:
        found = slot_losses(model, batch)
        return {kind: Loss(losses.sum(), len(losses)) for kind, losses in found.items()}
