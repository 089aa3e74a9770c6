"""The exercises of lesson 18."""

import torch
from torch import Tensor

from tutorial_lib.checks.diagnosis import Exercise


def _flops(length: int, d: int, d_ff: int, *, projections: int = 4, grids: int = 2) -> int:
    return 2 * length * (projections * d * d + 2 * d * d_ff + grids * length * d)


def _blocks() -> list[tuple[Tensor, ...]]:
    """The last case has sums that no float32 could hold."""
    by_hand = tuple(torch.tensor([[x]]) for x in (10.0, float(torch.tensor(3.0).log()), 20.0, 0.0))
    return [by_hand] + [
        (torch.randn(3, 4), torch.randn(3, 1) + high, torch.randn(3, 4), torch.randn(3, 1) + high)
        for high in (0, 100)
    ]


def _mixed(out_a: Tensor, weight_a: Tensor, out_b: Tensor, weight_b: Tensor) -> Tensor:
    return (weight_a * out_a + weight_b * out_b) / (weight_a + weight_b)


EXERCISES = {
    "layer_flops": Exercise(
        _flops,
        lambda: [(3, 4, 5), (10, 32, 128), (7, 6, 20)],
        {
            "That counts only the multiplications. Each comes with an addition.": (
                lambda *sizes: _flops(*sizes) // 2
            ),
            "The scores and the weighted sum of the values are matrix products too.": (
                lambda *sizes: _flops(*sizes, grids=0)
            ),
            "There are two products without weights: the scores, and the sum of the values.": (
                lambda *sizes: _flops(*sizes, grids=1)
            ),
            "Attention has a fourth linear layer, for its output.": (
                lambda *sizes: _flops(*sizes, projections=3)
            ),
        },
    ),
    "training_bytes": Exercise(
        lambda learning, frozen: 16 * learning + 4 * frozen,
        lambda: [(1, 0), (0, 1), (100, 30)],
        {
            "A weight that learns has four numbers: itself, a gradient and two averages.": (
                lambda learning, frozen: 12 * learning + 4 * frozen
            ),
            "A frozen weight still has to be stored.": lambda learning, frozen: 16 * learning,
            "Those are bits.": lambda learning, frozen: 128 * learning + 32 * frozen,
            "Those are numbers, and each takes 4 bytes.": lambda learning, frozen: (
                4 * learning + frozen
            ),
        },
    ),
    "merge_blocks": Exercise(
        lambda a, log_a, b, log_b: torch.lerp(b, a, (log_a - log_b).sigmoid()),
        _blocks,
        {
            "The block with the larger sum has to count for more.": lambda a, _, b, __: (a + b) / 2,
            "You weight by the logarithms, and not by the sums.": _mixed,
            "That is right until a sum overflows. Use only the difference of the logarithms.": (
                lambda a, log_a, b, log_b: _mixed(a, log_a.exp(), b, log_b.exp())
            ),
        },
    ),
    "combine_gradients": Exercise(
        lambda means, counts: (means * counts[:, None]).sum(dim=0) / counts.sum(),
        lambda: [
            (torch.tensor([[8.0], [0.0]]), torch.tensor([1, 3])),
            (torch.randn(3, 5), torch.tensor([2, 9, 4])),
        ],
        {
            "That is the mean of the means. A process with more targets has to weigh more.": (
                lambda means, counts: means.mean(dim=0)
            ),
            "That is the gradient of the total. Divide by the number of targets.": (
                lambda means, counts: (means * counts[:, None]).sum(dim=0)
            ),
        },
    ),
}
