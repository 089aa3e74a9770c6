import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tutorial_lib.core.attention import MultiHeadAttention, attention, fused_attention
from tutorial_lib.core.hooks import record_attention, use_attention, wrapped_attention
from tutorial_lib.core.masks import causal_mask, padding_mask, window_mask
from tutorial_lib.core.positions import sinusoids
from tutorial_lib.lessons.attention import torch_attention

BOTH = pytest.mark.parametrize("attend", [attention, fused_attention])


def slow_attention(q, k, v, mask, bias):
    output = torch.zeros(len(q), v.shape[1])
    for i in range(len(q)):
        seen = [j for j in range(len(k)) if mask[i, j]]
        scores = [float(q[i] @ k[j]) / math.sqrt(q.shape[1]) + float(bias[i, j]) for j in seen]
        for j, score in zip(seen, scores, strict=True):
            output[i] += math.exp(score) / sum(map(math.exp, scores)) * v[j]
    return output


@BOTH
@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 8), st.integers(0, 10_000))
def test_equals_a_slow_loop(attend, queries, keys, width, seed):
    torch.manual_seed(seed)
    q, k, v = torch.randn(queries, width), torch.randn(keys, width), torch.randn(keys, 3)
    mask, bias = torch.rand(queries, keys) < 0.6, torch.randn(queries, keys)
    expected = slow_attention(q, k, v, mask, bias)
    torch.testing.assert_close(attend(q, k, v, mask, bias), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_fused_and_readable_agree_in_values_and_gradients(masked, biased):
    q, k, v, bias = (torch.randn(2, 3, 5, 5, requires_grad=True) for _ in range(4))
    mask = torch.rand(2, 1, 5, 5) < 0.5
    mask[0, 0, 2] = False
    results = []
    for attend in (attention, fused_attention):
        output = attend(q, k, v, mask if masked else None, bias if biased else None)
        inputs = [q, k, v, bias] if biased else [q, k, v]
        results.append([output, *torch.autograd.grad(output.square().sum(), inputs)])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)


@BOTH
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_row_that_sees_nothing_gets_zeros_and_finite_gradients(attend, dtype):
    q, k, v = (torch.randn(1, 2, 3, 4, dtype=dtype, requires_grad=True) for _ in range(3))
    output = attend(q, k, v, causal_mask(3).tril(-1))
    output.sum().backward()
    assert (output[:, :, 0] == 0).all() and (output[:, :, 1] != 0).any()
    assert all(tensor.grad.isfinite().all() for tensor in (q, k, v))


@BOTH
def test_a_mask_of_numbers_is_refused(attend):
    x = torch.randn(3, 4)
    with pytest.raises(TypeError, match="boolean"):
        attend(x, x, x, torch.ones(3, 3))


@pytest.mark.parametrize("heads", [1, 2, 8])
def test_multi_head_matches_torch(heads):
    layer, x, context = MultiHeadAttention(32, heads), torch.randn(2, 3, 32), torch.randn(2, 5, 32)
    real = padding_mask(torch.tensor([[7, 8, 9, 4, 5], [7, 8, 0, 0, 0]]))
    output, weights = torch_attention(layer)(
        x, context, context, ~real[:, 0], average_attn_weights=False
    )
    torch.testing.assert_close(layer(x, context, real), output, atol=1e-5, rtol=0)
    for attend in (attention, fused_attention):
        use_attention(layer, attend)
        [recorded] = record_attention(layer, x, context, real).values()
        torch.testing.assert_close(recorded.weights, weights, atol=1e-5, rtol=0)
        assert torch.equal(recorded.mask, weights > 0)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="10 cannot be cut into 4"):
        MultiHeadAttention(10, 4)


def test_wrapping_is_undone_after_an_error():
    layer = MultiHeadAttention(8, 2)
    with pytest.raises(RuntimeError), wrapped_attention(layer, lambda attend: fused_attention):
        assert layer.attend is fused_attention
        layer(torch.randn(1, 2, 5))
    assert layer.attend is attention


def test_recording_needs_an_attention_layer():
    with pytest.raises(ValueError, match="no attention layer"):
        record_attention(torch.nn.Linear(2, 2), torch.randn(2))


def test_masks_by_hand():
    assert causal_mask(3).int().tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert window_mask(3, 1).int().tolist() == [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    assert padding_mask(torch.tensor([[5, 0]])).tolist() == [[[True, False]]]


def test_sinusoids_follow_the_formula():
    waves = (math.sin, math.cos)
    expected = [[waves[c % 2](p / 10_000 ** (c // 2 * 2 / 8)) for c in range(8)] for p in range(30)]
    torch.testing.assert_close(
        sinusoids(torch.arange(30), 8), torch.tensor(expected), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("bias", [None, torch.zeros(2, 5, 5).mT])
def test_the_fused_kernel_gets_a_mask_whose_keys_lie_side_by_side(bias, monkeypatch):
    """With any other last stride, CUDA falls back to its slowest kernel."""
    strides, q = [], torch.randn(3, 2, 5, 4)
    kernel = lambda q, k, v, mask: strides.append(mask.stride(-1)) or v  # noqa: E731
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", kernel)
    fused_attention(q, q, q, (torch.rand(3, 1, 5, 5) < 0.5).mT, bias)
    assert strides == [1]
