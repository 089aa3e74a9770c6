"""Training a Transformer on pairs of sequences."""

import random
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.core.tokens import END, PAD, START, pad

IdPair = tuple[list[int], list[int]]  # a source and its target, as token ids


def teacher_forcing(pairs: Sequence[IdPair]) -> Batch:
    """The decoder reads START and the target. One step ahead, it must say the target and END."""
    return {
        "source": pad([[*source, END] for source, _ in pairs]),
        "target": pad([[START, *target] for _, target in pairs]),
        "labels": pad([[*target, END] for _, target in pairs]),
    }


def labels_of(pairs: Sequence[IdPair], end: int = END) -> Int[Tensor, " token"]:
    """Every token that a model has to write, in one row."""
    return torch.tensor([token for _, target in pairs for token in [*target, end]])


def token_batches(pairs: Sequence[IdPair], max_tokens: int) -> list[list[IdPair]]:
    """Group pairs of like length, so that a batch has at most `max_tokens` slots on each side."""

    def slots(pair: IdPair) -> int:
        return max(len(pair[0]), len(pair[1])) + 1  # one more for START or END

    batches: list[list[IdPair]] = []
    # In this order, each pair is the longest of its batch so far.
    for pair in sorted(pairs, key=lambda pair: (slots(pair), len(pair[1]) - len(pair[0]))):
        if not batches or (len(batches[-1]) + 1) * slots(pair) > max_tokens:
            batches.append([])
        batches[-1].append(pair)
    return batches


def smoothed_loss(
    logits: Float[Tensor, "... vocab"], labels: Int[Tensor, "..."], smoothing: float
) -> Float[Tensor, "..."]:
    """Cross-entropy against a label that gives away a share of its probability to all tokens."""
    log_probs = logits.float().log_softmax(dim=-1)
    right_token = -log_probs.gather(-1, labels[..., None])[..., 0]
    every_token = -log_probs.sum(dim=-1) / logits.shape[-1]
    return (1 - smoothing) * right_token + smoothing * every_token


class Translation(Objective):
    def __init__(
        self, pairs: Sequence[IdPair], max_tokens: int, smoothing: float, seed: int = 0
    ) -> None:
        self.pairs, self.max_tokens, self.smoothing, self.seed = pairs, max_tokens, smoothing, seed
        self.epoch, self.batches = 0, self.shuffled_batches(0)

    def shuffled_batches(self, epoch: int) -> list[list[IdPair]]:
        """New companions for each pair, and a new order of the batches, in every epoch."""
        draw = random.Random(f"{self.seed} {epoch}").sample
        batches = token_batches(draw(self.pairs, len(self.pairs)), self.max_tokens)
        return draw(batches, len(batches))

    def batch(self, step: int) -> Batch:
        epoch, index = divmod(step, len(self.batches))
        if epoch != self.epoch:
            self.epoch, self.batches = epoch, self.shuffled_batches(epoch)
        return teacher_forcing(self.batches[index])

    def losses(self, model: nn.Module, batch: Batch) -> dict[str, Loss]:
        logits = model(batch["source"], batch["target"])
        real = batch["labels"] != PAD
        per_token = smoothed_loss(logits, batch["labels"], self.smoothing)
        return {"loss": Loss((per_token * real).sum(), real.sum())}
