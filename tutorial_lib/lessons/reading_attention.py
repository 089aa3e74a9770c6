"""Lesson 10: how much it measures, and the checks."""

from typing import NamedTuple

import torch
from torch import Tensor

from tutorial_lib.checks import add_part
from tutorial_lib.core.inspection import entropy, offset_share, rollout
from tutorial_lib.training import Sizes


class Probe(NamedTuple):
    sentences: int  # for each of its two sets
    ablated: int  # how many of them are read with heads switched off
    top_layers: int  # whose heads are switched off one by one
    subjects: int  # in the test of agreement
    length: int = 24  # of a sentence, in tokens


SIZES = Sizes(quick=Probe(4, 4, 1, 1), laptop=Probe(150, 64, 12, 8))


WORKED = [[0.5, 0.5, 0.0], [0.8, 0.1, 0.1], [0.2, 0.6, 0.2]]


def _weights(*shape: int) -> Tensor:
    return (2 * torch.randn(shape)).softmax(dim=-1)


part = add_part(
    offset_share,
    lambda: [(torch.tensor(WORKED), -1), (_weights(4, 4), 1), (_weights(2, 3, 5, 5), -2)],
)
part.mistakes = {
    "That is the other side. A positive offset is a key to the right of the query.": (
        "(offset,", "(-offset,"),
    "That is the sum. Take the mean.": (".mean(", ".sum("),
    "Divide by the number of queries that have such a key, and not by all of them.": (
        ".mean(dim=-1)", ".sum(dim=-1) / weights.shape[-1]"),
    "Average over the queries alone, so that each head keeps its own number.": ("(dim=-1)", "()"),
    "Without dim1 and dim2, `diagonal` works on the first two axes.": (", dim1=-2, dim2=-1", ""),
}  # fmt: skip

part = add_part(
    entropy, lambda: [(_weights(3, 4),), (torch.tensor(WORKED),), (_weights(2, 3, 4, 5),)]
)
part.mistakes = {
    "The minus sign is missing. An entropy is never negative.": ("-torch", "torch"),
    "That is in bits. Use the natural logarithm.": (".mean(dim=-1)", ".mean(dim=-1) / 0.693147"),
    "A weight of 0 gives 0 * log(0), which is NaN. It should add nothing.": (
        "torch.xlogy(weights, weights)", "(weights * weights.log())"),
    "That is each row's entropy. Now average over the queries.": (".mean(dim=-1)", ""),
    "Sum over the keys, which are the last axis, and average over the queries.": (
        "sum(dim=-1)", "sum(dim=-2)"),
}  # fmt: skip

part = add_part(
    rollout, lambda: [(_weights(1, 1, 3, 3),), (_weights(2, 1, 3, 3),), (_weights(3, 2, 4, 4),)]
)
part.mistakes = {
    "The layers are in the wrong order. The later layer goes on the left.": (
        "in weights:", "in weights.flip(0):"),
    "The residual connection is missing: add the identity, and halve.": (" + itself) / 2", ")"),
    "Halve each layer's matrix, so that its rows still add up to 1.": (" / 2", ""),
    "Take the mean of the heads, and not their sum.": (".mean(", ".sum("),
    "`*` multiplies entry by entry. Layers combine by the matrix product, `@`.": ("@", "*"),
}  # fmt: skip
