"""The one attention function of the course, and the multi-head layer around it.

Vaswani et al. (2017), section 3.2: https://arxiv.org/abs/1706.03762
Beyond the paper: a bias on the scores, zeros for a query that may see nothing, and a bias in each
linear layer. There is no dropout on the weights.
"""

import math
from collections.abc import Callable

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

Attend = Callable[..., Tensor]  # any function with the signature of `attention`


def masked_softmax(
    scores: Float[Tensor, "... query key"], mask: Bool[Tensor, "... query key"] | None
) -> Float[Tensor, "... query key"]:
    """Turn each row of scores into weights that sum to 1 over the keys it may see."""
    if mask is None:
        return scores.softmax(dim=-1)
    if mask.dtype != torch.bool:
        raise TypeError(f"A mask must be boolean (True means 'may see'), not {mask.dtype}.")
    # The lowest finite number, since a whole row of -inf would give 0 / 0.
    weights = torch.where(mask, scores, torch.finfo(scores.dtype).min).softmax(dim=-1)
    return weights * mask  # a row that may see nothing gets zeros, not an even spread


def attention(
    q: Float[Tensor, "... query d_k"],
    k: Float[Tensor, "... key d_k"],
    v: Float[Tensor, "... key d_v"],
    mask: Bool[Tensor, "... query key"] | None = None,
    bias: Float[Tensor, "... query key"] | None = None,
) -> Float[Tensor, "... query d_v"]:
    """Give each query a weighted average of the values that it may see (the paper's equation 1)."""
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    if bias is not None:
        scores = scores + bias
    return masked_softmax(scores, mask) @ v


def split_heads(
    x: Float[Tensor, "... length d_model"], heads: int
) -> Float[Tensor, "... head length d_k"]:
    """Cut each vector into `heads` slices, and move the head axis in front of the length."""
    return x.unflatten(-1, (heads, -1)).transpose(-3, -2)


def merge_heads(x: Float[Tensor, "... head length d_k"]) -> Float[Tensor, "... length d_model"]:
    """Undo `split_heads`: lay the heads' results side by side."""
    return x.transpose(-3, -2).flatten(-2)


class MultiHeadAttention(nn.Module):
    """Each position of `x` reads from `context`, or from `x` itself if there is no context."""

    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__()
        if d_model % heads:
            raise ValueError(f"A width of {d_model} cannot be cut into {heads} equal heads.")
        self.heads = heads
        self.query = nn.Linear(d_model, d_model)
        self.key = nn.Linear(d_model, d_model)
        self.value = nn.Linear(d_model, d_model)
        self.output = nn.Linear(d_model, d_model)
        self.attend = attention  # an attribute, so that a tool can wrap it and watch

    def forward(
        self,
        x: Float[Tensor, "batch query d_model"],
        context: Float[Tensor, "batch key d_model"] | None = None,
        mask: Bool[Tensor, "... query key"] | None = None,
        bias: Float[Tensor, "... head query key"] | None = None,
    ) -> Float[Tensor, "batch query d_model"]:
        context = x if context is None else context
        q = split_heads(self.query(x), self.heads)
        k = split_heads(self.key(context), self.heads)
        v = split_heads(self.value(context), self.heads)
        if mask is not None:
            mask = mask.unsqueeze(-3)  # one mask for all the heads
        return self.output(merge_heads(self.attend(q, k, v, mask, bias)))


class KeyValueCache:
    """An attention function that also shows each query the keys and values of earlier calls."""

    def __init__(self, attend: Attend) -> None:
        self.attend = attend
        self.past: tuple[Tensor, Tensor] | None = None

    def __call__(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None
    ) -> Tensor:
        if self.past is not None:
            k = torch.cat([self.past[0], k], dim=-2)  # (batch, head, old + new keys, d_k)
            v = torch.cat([self.past[1], v], dim=-2)
        self.past = k, v
        return self.attend(q, k, v, mask, bias)


def fused_attention(
    q: Float[Tensor, "... query d_k"],
    k: Float[Tensor, "... key d_k"],
    v: Float[Tensor, "... key d_v"],
    mask: Bool[Tensor, "... query key"] | None = None,
    bias: Float[Tensor, "... query key"] | None = None,
) -> Float[Tensor, "... query d_v"]:
    """`attention`, computed by PyTorch's fused kernel."""
    fused = nn.functional.scaled_dot_product_attention
    if bias is not None:
        bias = bias.to(q.dtype)
    if mask is None:
        return fused(q, k, v, bias)
    if mask.dtype != torch.bool:  # the kernel would add a float mask to the scores
        raise TypeError(f"A mask must be boolean (True means 'may see'), not {mask.dtype}.")
    mask = mask[(None,) * (q.dim() - mask.dim())]  # with fewer axes, torch takes a slow path
    # Kernels differ on a row that may see nothing, so open such rows and zero them afterwards.
    sees_something = mask.any(dim=-1, keepdim=True)
    opened = mask | ~sees_something
    combined = opened if bias is None else torch.where(opened, bias, -math.inf)
    return fused(q, k, v, combined.contiguous()) * sees_something  # as a GPU's quick kernels need
