"""The exercises of lesson 17."""

import math
from collections.abc import Callable
from statistics import fmean, pstdev, stdev

import torch
from torch import Tensor

from tutorial_lib.checks.diagnosis import Exercise
from tutorial_lib.models.contest import counting


def _gap(
    a: list[float], b: list[float], errors: float = 4.30, spread: Callable = stdev, n: int = 3
) -> tuple[float, float]:
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    return fmean(gaps), errors * spread(gaps) / math.sqrt(n)


def _texts() -> list[tuple[Tensor]]:
    return [(torch.tensor([[7, 8, 9]]),), (torch.randint(10, 99, (3, 6)),)]


EXERCISES = {
    "next_token_targets": Exercise(
        lambda text: (counting(text)[:, :-1], text[:, 1:]),
        _texts,
        {
            "Each output would name its own token, which it can see. It has to name the next.": (
                lambda text: (counting(text)[:, :-1], text[:, :-1])
            ),
            "You read the output at the answer's own position. Read the one before it.": (
                lambda text: (counting(text)[:, 1:], text[:, 1:])
            ),
            "read_at holds positions, and not the tokens that stand there.": (
                lambda text: (text[:, :-1], text[:, 1:])
            ),
        },
    ),
    "equal_steps": Exercise(
        lambda costs, by, steps: {name: steps * costs[by] // cost for name, cost in costs.items()},
        lambda: [({"a": 2, "b": 4}, "a", 10), ({"a": 3, "b": 5, "c": 9}, "b", 1000)],
        {
            "That gives the dearer objective more steps. It should get fewer.": (
                lambda costs, by, steps: {k: steps * cost // costs[by] for k, cost in costs.items()}
            ),
            "Round down, so that nobody goes over the budget.": (
                lambda costs, by, steps: {k: round(steps * costs[by] / c) for k, c in costs.items()}
            ),
            "Those are not whole numbers of steps.": (
                lambda costs, by, steps: {k: steps * costs[by] / cost for k, cost in costs.items()}
            ),
        },
    ),
    "gap_over_seeds": Exercise(
        _gap,
        lambda: [([5.0, 7.0, 9.0], [4.0, 5.0, 6.0]), ([80.1, 83.0, 81.2], [80.9, 83.5, 82.4])],
        {
            "1.96 is for many cases. With three, it takes 4.30.": lambda a, b: _gap(a, b, 1.96),
            "Divide the standard deviation by the root of n.": lambda a, b: _gap(a, b, n=1),
            "Use the standard deviation of a sample, which divides by n - 1, as `stdev` does.": (
                lambda a, b: _gap(a, b, spread=pstdev)
            ),
            "That is b - a.": lambda a, b: _gap(b, a),
        },
    ),
}
