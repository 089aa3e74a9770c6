"""Attention that knows how far away each key is, and whether it is in another segment."""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from tutorial_lib.core.attention import MultiHeadAttention, merge_heads, split_heads
from tutorial_lib.core.positions import sinusoids


def looked_up(
    q: Float[Tensor, "batch head row d_k"],
    table: Float[Tensor, "head entry d_k"],
    index: Int[Tensor, "batch row key"],
) -> Float[Tensor, "batch head row key"]:
    """Score each query against every entry of a table, and give each key its entry's score."""
    scores = torch.einsum("bhrd,hed->bhre", q, table / math.sqrt(q.shape[-1]))
    return scores.gather(-1, index[:, None].expand(*q.shape[:-1], -1))


class RelativeAttention(MultiHeadAttention):
    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__(d_model, heads)
        for projection in (self.query, self.key, self.value, self.output):
            projection.register_parameter("bias", None)  # XLNet's have none
        self.position = nn.Linear(d_model, d_model, bias=False)  # W_R
        d_k = d_model // heads
        self.u, self.v, self.b = (nn.Parameter(torch.zeros(heads, 1, d_k)) for _ in range(3))
        self.s = nn.Parameter(0.02 * torch.randn(heads, 2, d_k))  # same segment, other segment

    def forward(  # type: ignore[override]
        self,
        x: Float[Tensor, "batch row d_model"],
        context: Float[Tensor, "batch key d_model"],
        mask: Bool[Tensor, "... row key"] | None,
        distance: Int[Tensor, "batch row key"],
        apart: Bool[Tensor, "batch row key"] | None = None,
    ) -> Float[Tensor, "batch row d_model"]:
        q = split_heads(self.query(x), self.heads)
        k = split_heads(self.key(context), self.heads)
        values = split_heads(self.value(context), self.heads)
        far = context.shape[1]  # no key can be further away
        every_distance = sinusoids(torch.arange(-far, far + 1, device=x.device), x.shape[-1])
        r = split_heads(self.position(every_distance.to(x.dtype)), self.heads)
        bias = looked_up(q + self.v, r, distance + far)
        if apart is not None:
            bias = bias + looked_up(q + self.b, self.s, apart.long())
        mask = None if mask is None else mask.unsqueeze(-3)
        return self.output(merge_heads(self.attend(q + self.u, k, values, mask, bias)))
