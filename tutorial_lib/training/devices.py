"""Choose where to compute, and in what precision."""

import copy
import os
import shutil
import warnings
from functools import cache

import torch
from torch import nn

from tutorial_lib.core import Batch, Objective, evaluating
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice


def cuda_fault() -> str:
    """Why no kernel runs on the card, or "". `is_available` is True even if it is too old."""
    card = int(os.environ.get("LOCAL_RANK", 0)) % max(1, torch.cuda.device_count())
    try:
        with warnings.catch_warnings(action="ignore"):  # they say the same, at length
            ones = torch.ones(2, 2, device=f"cuda:{card}")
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
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 on recent GPUs, float16 on older ones, and float32 elsewhere."""
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def to_device(batch: Batch, device: torch.device) -> Batch:
    """A GPU fetches from pinned memory in its own time, so the next batch can be made meanwhile."""
    if device.type != "cuda":
        return {name: tensor.to(device) for name, tensor in batch.items()}
    pinned = {name: t.contiguous().pin_memory() if t.is_cpu else t for name, t in batch.items()}
    return {name: tensor.to(device, non_blocking=True) for name, tensor in pinned.items()}


def require_agreement_with_cpu(
    model: nn.Module, objective: Objective, device: torch.device
) -> None:
    """Score one batch on both devices. MPS can give wrong answers without any error."""
    batch = objective.batch(0)
    totals = []
    for place in (torch.device("cpu"), device):
        twin = copy.deepcopy(model).to(place)
        with evaluating(twin):
            losses = copy.deepcopy(objective).losses(twin, to_device(batch, place))
        totals.append(torch.tensor([float(loss.total) for loss in losses.values()]))
    if not torch.allclose(totals[0], totals[1], rtol=1e-3, atol=1e-4):
        raise CourseError(
            f"One batch has a loss of {totals[0].tolist()} on the CPU but {totals[1].tolist()} on "
            f"{device}. Unset COURSE_DEVICE to train on the CPU."
        )
