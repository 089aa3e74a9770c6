"""Where to compute, in what precision, and with which of torch's kernels."""

import copy
import ctypes
import os
import platform
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

VECTOR_FUNCTIONS = ("cos", "erf", "exp", "log", "log2", "sin", "sqrt", "tan", "tanh")

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
MB = 2**20
# PyTorch holds two libraries for matrix products. With AVX-512, the one it leaves idle is quicker.
ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
LARGE = 2**24  # multiplications. In a smaller product, calling oneDNN costs what it saves
_REPLACING = threading.Lock()


@cache
def cuda_fault(name: str = "cuda") -> str:
    """Why no kernel runs on the card, or "". `is_available` is True even if it is too old."""
    card = int(os.environ.get("LOCAL_RANK", 0)) % max(1, torch.cuda.device_count())
    try:
        with warnings.catch_warnings(action="ignore"):  # they say the same, at length
            ones = torch.ones(2, 2, device=name if ":" in name else f"cuda:{card}")
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # the second, from a build without CUDA
        return f"PyTorch {torch.__version__} cannot use your NVIDIA card: {error}".splitlines()[0]
    return ""


def has_card() -> bool:
    with warnings.catch_warnings(action="ignore"):  # of an old driver, which `cuda_fault` names
        return torch.cuda.is_available() or shutil.which("nvidia-smi") is not None


@cache
def default_device() -> str:
    if not has_card():
        return "cpu"
    if fault := cuda_fault():
        notice(f"{fault}\nSo this runs on the CPU. `python start.py doctor` has the remedy.")
    return "cpu" if fault else "cuda"


def pick_device() -> torch.device:
    """CUDA if it works, or else the CPU, unless COURSE_DEVICE names a device (such as mps)."""
    if not (name := os.environ.get("COURSE_DEVICE")):
        return torch.device(default_device())
    present = {"cpu": ["cpu"], "mps": ["mps"] if torch.backends.mps.is_available() else []}
    if torch.cuda.is_available():
        present["cuda"] = ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    names = [name for kind in present.values() for name in kind]
    if name not in names:
        raise CourseError(f"COURSE_DEVICE is {name!r}, but PyTorch has only {', '.join(names)}.")
    if name.startswith("cuda") and (fault := cuda_fault(name)):
        cuda_fault.cache_clear()  # a card that is full now may be free next time
        raise CourseError(f"COURSE_DEVICE is {name!r}, but {fault}")
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 on recent GPUs, float16 on older ones, and float32 elsewhere."""
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def to_device(batch: dict[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    """A GPU fetches from pinned memory in its own time, so the next batch can be made meanwhile."""
    if device.type != "cuda":
        return {name: tensor.to(device) for name, tensor in batch.items()}
    pinned = {name: t.contiguous().pin_memory() if t.is_cpu else t for name, t in batch.items()}
    return {name: tensor.to(device, non_blocking=True) for name, tensor in pinned.items()}


def require_agreement_with_cpu(model: nn.Module, objective: Any, device: torch.device) -> None:
    """Score one batch on both devices. MPS can give wrong answers without any error."""
    batch = objective.batch(0)
    totals = []
    for place in (torch.device("cpu"), device):
        twin = copy.deepcopy(model).to(place).eval()
        with torch.no_grad():
            losses = copy.deepcopy(objective).losses(twin, to_device(batch, place))
        totals.append(torch.tensor([float(loss.total) for loss in losses.values()]))
    if not torch.allclose(totals[0], totals[1], rtol=1e-3, atol=1e-4):
        raise CourseError(
            f"One batch has a loss of {totals[0].tolist()} on the CPU but {totals[1].tolist()} on "
            f"{device}. Unset COURSE_DEVICE to train on the CPU."
        )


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
