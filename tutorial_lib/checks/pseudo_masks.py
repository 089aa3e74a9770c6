"""The exercises of lesson 15."""

import math

import torch
from torch import Tensor

from tutorial_lib.checks.diagnosis import Exercise
from tutorial_lib.core.masks import slots_for, step_mask
from tutorial_lib.models.unilm.model import distance_bucket


def _layouts() -> list[tuple[Tensor, Tensor]]:
    layouts = slots_for(2, [[1]]), slots_for(6, [[3, 4], [1]]), slots_for(5, [[4], [0, 1], [2]])
    return [
        (torch.tensor([s.step for s in slots]), torch.tensor([s.kind == "P" for s in slots]))
        for slots in layouts
    ]


def _own_sort(steps: Tensor, is_pseudo: Tensor) -> Tensor:
    return (steps == steps[:, None]) & (is_pseudo == is_pseudo[:, None])


def _rounded_up(offset: Tensor) -> Tensor:
    distance = offset.abs()
    wide = 8 + (8 * (distance.clamp(min=8) / 8).log() / math.log(16)).ceil().long()
    return 16 * (offset > 0) + torch.where(distance < 8, distance, wide.clamp(max=15))


EXERCISES = {
    "step_mask": Exercise(
        step_mask,
        _layouts,
        {
            "Rows are queries. Yours is transposed.": lambda s, p: step_mask(s, p).T,
            "A [P] sees the originals of its own step, which are its answers.": (
                lambda s, p: step_mask(s, p) | ((s == s[:, None]) & ~p)
            ),
            "Within a step, [P]s and originals must not see each other.": (
                lambda s, p: step_mask(s, p) | (s == s[:, None])
            ),
            "The [P]s of earlier steps are visible. Only their originals should be.": (
                lambda s, p: (s < s[:, None]) | _own_sort(s, p)
            ),
            "Rule 3 is missing: a slot also sees its own sort within its own step.": (
                lambda s, p: (s < s[:, None]) & ~p
            ),
        },
    ),
    "kept_for_step": Exercise(
        lambda steps, is_pseudo, step: torch.where(is_pseudo, steps == step, steps < step),
        lambda: [(*layout, step) for layout in _layouts()[1:] for step in (1, 2)],
        {
            "The step keeps its own originals, which are its answers.": (
                lambda s, p, step: torch.where(p, s == step, s <= step)
            ),
            "You keep the [P]s of earlier steps. Their originals have taken over.": (
                lambda s, p, step: (s < step) | (p & (s == step))
            ),
            "The step's own [P]s have to stay, since that is where it predicts.": (
                lambda s, p, step: (s < step) & ~p
            ),
        },
    ),
    "distance_bucket": Exercise(
        distance_bucket,
        lambda: [(torch.tensor([0, -1, 3, -7, 8]),), (torch.tensor([11, -12, 40, -100, 500]),)],
        {
            "Keys that are ahead need buckets of their own: add 16 if the offset is above 0.": (
                lambda offset: distance_bucket(-offset.abs())
            ),
            "The 16 goes to the wrong side. It is for offsets above 0.": (
                lambda offset: distance_bucket(-offset)
            ),
            "An offset of 0 belongs in bucket 0. Use > and not >=.": (
                lambda offset: distance_bucket(offset) + 16 * (offset == 0)
            ),
            "You round up. The formula rounds down.": _rounded_up,
        },
    ),
}
