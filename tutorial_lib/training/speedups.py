"""Faster ways to run a model, put on from outside and taken off again."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from tutorial_lib.core.attention import attention, fused_attention


def quick_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """The CPU's fused kernel has no gradient for a bias. There we work in place instead."""
    usual = mask is None or mask.dtype == torch.bool  # `fused_attention` explains any other
    if bias is None or not (bias.requires_grad and q.is_cpu and usual):
        return fused_attention(q, k, v, mask, bias)
    scores = (q / math.sqrt(q.shape[-1]) @ k.mT).add_(bias)
    if mask is None:
        return scores.softmax(dim=-1) @ v
    sees_something = mask.any(dim=-1, keepdim=True)
    scores.add_(torch.where(mask | ~sees_something, 0.0, -math.inf))
    return (scores.softmax(dim=-1) @ v).mul_(sees_something)


def gelu_in_place(x: Tensor) -> Tensor:
    """Overwrite a layer's widest tensor, unless a backward pass will need it."""
    return nn.functional.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)


QUICKER = [
    ("attend", attention, quick_attention),
    ("activation", nn.functional.gelu, gelu_in_place),
]


@contextmanager
def fused(model: nn.Module) -> Iterator[None]:
    """Put quicker equals in place of `attention` and of GELU. A learner's own are left alone."""
    swaps = [
        (vars(module), name, plain, quick)
        for module in model.modules()
        for name, plain, quick in QUICKER
        if vars(module).get(name) is plain
    ]
    for attributes, name, _, quick in swaps:
        attributes[name] = quick
    try:
        yield
    finally:
        for attributes, name, plain, _ in swaps:
            attributes[name] = plain


@contextmanager
def compiled(model: nn.Module) -> Iterator[None]:
    """Compile each residual block. The blocks of all layers share the compiled code."""
    blocks = [module for module in model.modules() if hasattr(module, "sublayer")]
    for block in blocks:
        vars(block)["forward"] = torch.compile(block.forward)
    try:
        with torch._dynamo.config.patch(recompile_limit=64):  # they differ in masks and shapes
            yield
    finally:
        for block in blocks:
            del block.forward
