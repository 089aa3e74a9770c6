"""The settings of a training run."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """How long and how fast to train, with AdamW."""

    steps: int
    rate: float | Callable[[int], float]  # a constant, or a function of the step counted from 1
    betas: tuple[float, float] = (0.9, 0.98)
    eps: float = 1e-9
    weight_decay: float = 0.0  # of matrices only
    clip: float = 1.0  # the largest norm allowed for the gradient
    seed: int = 0
    checks: int = 10  # how many times to score held-out data
    accumulate: int = 1  # how many batches each process puts into one update
    compile: bool = False  # slow first steps for faster later ones

    def rate_at(self, step: int) -> float:
        return self.rate(step) if callable(self.rate) else self.rate
