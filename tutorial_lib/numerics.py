"""Settings of the process that keep torch on a CPU exact from run to run, and quick."""

import ctypes
import platform
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

VECTOR_FUNCTIONS = ("cos", "erf", "exp", "log", "log2", "sin", "sqrt", "tan", "tanh")

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
MB = 2**20
# PyTorch holds two libraries for matrix products. With AVX-512, the one it leaves idle is quicker.
ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
LARGE = 2**24  # multiplications. In a smaller product, calling oneDNN costs what it saves
_REPLACING = threading.Lock()


def choose_kernels() -> None:
    """Call each of MKL's vector functions once, on a tensor too small to be shared out.

    MKL 2024, inside torch, chooses a function's kernel at its first call. If several threads make
    that call together, one of them now and then gets a kernel that is wrong in the fourth digit.
    A proof would fail, or a resumed run drift: https://github.com/pytorch/pytorch/issues/188792
    """
    for dtype in (torch.float32, torch.float64):
        for name in VECTOR_FUNCTIONS:
            getattr(torch, name)(torch.ones(1, dtype=dtype, device="cpu"))


def keep_freed_memory() -> None:
    """Linux's C library hands large freed blocks back, and the system wipes them for each reuse.

    A step frees all its activations, so a small model would spend much of its time on that.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * MB)  # larger blocks still go back at once
        libc.mallopt(M_TRIM_THRESHOLD, 512 * MB)  # and so does more spare memory than this


def orthogonalised(x: Float[Tensor, "matrix row column"]) -> Float[Tensor, "matrix row column"]:
    """Each matrix with all its singular values brought near to 1, by Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return orthogonalised(x.mT).mT
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def prepared_linear(weight: Tensor, bias: Tensor | None, rows: int, gelu: bool = False) -> Callable:
    """A linear layer, and perhaps GPT's GELU, for many calls on about that many rows.

    For few rows, oneDNN is far quicker once the weights lie in the order in which it reads them.
    """
    if ONEDNN and weight.is_cpu and weight.dtype == torch.float32:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), rows)
        then: tuple = ("gelu", [], "tanh") if gelu else ("none", [], "")
        return lambda x: torch.ops.mkldnn._linear_pointwise.default(x, packed, bias, *then)
    linear = partial(nn.functional.linear, weight=weight, bias=bias)
    return (lambda x: nn.functional.gelu(linear(x), approximate="tanh")) if gelu else linear


def _suit_onednn(a: Tensor, b: Tensor) -> bool:
    """Whether both are plain matrices or their transposes, and their product is large."""
    plain = all(
        x.dim() == 2 and x.dtype == torch.float32 and (x.is_contiguous() or x.T.is_contiguous())
        for x in (a, b)
    )
    return plain and a.shape[1] == len(b) and len(a) * b.numel() >= LARGE


def _mm(a: Tensor, b: Tensor) -> Tensor:
    """oneDNN copies a transposed left matrix, as in a weight's gradient. It must be small."""
    if _suit_onednn(a, b):
        if a.is_contiguous() or 3 * len(a) <= b.shape[1]:
            return onednn_linear(a, b.T)
        if 3 * b.shape[1] <= len(a):
            return onednn_linear(b.T, a).T.contiguous()
    return torch.mm(a, b, out=a.new_empty(0))  # with `out` it is another operator, still torch's


def _addmm(bias: Tensor, a: Tensor, b: Tensor, **factors: float) -> Tensor:
    is_linear = not factors and bias.shape == b.shape[1:] and bias.dtype == a.dtype
    if is_linear and _suit_onednn(a, b):
        return onednn_linear(a, b.T, bias.contiguous())
    return torch.addmm(bias, a, b, **factors, out=a.new_empty(0))


@contextmanager
def quick_products() -> Iterator[None]:
    """Inside the block, oneDNN multiplies large matrices, in any code and in its backward pass."""
    if not ONEDNN or not _REPLACING.acquire(blocking=False):  # torch 2.11 refuses to do it twice
        yield
        return
    kernels = torch.library.Library("aten", "IMPL")
    try:
        with warnings.catch_warnings(action="ignore"):  # that we are replacing torch's own
            kernels.impl("mm", _mm, "CPU")
            kernels.impl("addmm", _addmm, "CPU")
        yield
    finally:
        kernels._destroy()
        _REPLACING.release()
