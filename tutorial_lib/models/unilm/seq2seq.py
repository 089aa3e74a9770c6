"""Teach UniLMv2 to write a target for a source."""

from collections.abc import Sequence
from typing import Any

from tutorial_lib.core.masks import slots_for
from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.finetuning import like_lengths
from tutorial_lib.models.transformer.objective import IdPair, smoothed_loss
from tutorial_lib.models.unilm.inputs import Row, lay_out, slot_inputs
from tutorial_lib.models.unilm.model import PseudoMaskedLM, UniLM
from tutorial_lib.text.markers import Markers


def pair_row(markers: Markers, source: list[int], target: list[int]) -> Row:
    """The source is the context. Each target token is a block, and so is the closing marker."""
    text = frame(markers, source, target)
    start = len(text.tokens) - len(target) - 1
    return text, slots_for(start, [[at] for at in range(start, len(text.tokens))])


class Writer(PseudoMaskedLM):
    """No new weights: only a note of the most tokens to read and to write, and of how."""

    def __init__(
        self,
        encoder: UniLM,
        source_length: int,
        target_length: int,
        no_repeat: int = 2,
        source_bonus: float = 0.0,
        keep: str = "first",
    ) -> None:
        super().__init__(encoder)
        self.source_length, self.target_length = source_length, target_length
        self.no_repeat, self.source_bonus = no_repeat, source_bonus  # two rules for decoding
        self.keep = keep  # which end of a long source it reads


def freeze_bottom(encoder: UniLM, layers: int) -> None:
    """All layers share the bias for distance, so if any of them is frozen, so is the bias."""
    encoder.embedding.requires_grad_(False)
    encoder.layers[:layers].requires_grad_(False)
    encoder.relative.requires_grad_(layers == 0)


class Writing(Objective):
    """Pairs in a new order every epoch, with the loss at each [P]."""

    def __init__(
        self, pairs: Sequence[IdPair], markers: Markers, rows: int, smoothing: float, seed: int = 0
    ) -> None:
        self.examples: list[Any] = [pair_row(markers, *pair) for pair in pairs]
        self.mask_id, self.rows, self.smoothing, self.seed = markers.mask, rows, smoothing, seed
        self.epoch = 0
        self.batches: list[Any] = like_lengths(self.examples, rows, f"{seed} 0")

    def batch(self, step: int) -> Batch:
        epoch, index = divmod(step, len(self.batches))
        if epoch != self.epoch:
            self.epoch = epoch
            self.batches = like_lengths(self.examples, self.rows, f"{self.seed} {epoch}")
        return lay_out(self.batches[index], self.mask_id)

    def losses(self, model: PseudoMaskedLM, batch: Batch) -> dict[str, Loss]:
        states = model.encoder(*slot_inputs(batch))[batch["rows"], batch["columns"]]
        total = smoothed_loss(model.logits(states), batch["labels"], self.smoothing).sum()
        return {"loss": Loss(total, len(states))}
