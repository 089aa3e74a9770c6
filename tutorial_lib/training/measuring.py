"""Time, memory and arithmetic of a piece of work, on the CPU or a GPU."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tutorial_lib.core.hooks import device_of
from tutorial_lib.core.objective import Objective
from tutorial_lib.training.devices import pick_device, to_device

Work = Callable[[], Any]


@contextmanager
def _profiled(**options: Any) -> Iterator[Any]:
    """The profiler's C++ code writes notes straight to standard error, so that is shut off."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with torch.autograd.profiler.profile(**options) as profile:
            yield profile
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def seconds_for(work: Work) -> float:
    """A GPU is only told what to do, so we wait for it both before and after."""
    wait = torch.get_device_module(pick_device()).synchronize
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def in_turn(works: Mapping[str, Work], rounds: int, warm_up: int = 2) -> dict[str, list[float]]:
    """Each one's seconds in each round. Taking turns spreads a machine's moods over them all."""
    timings = [[seconds_for(work) for work in works.values()] for _ in range(warm_up + rounds)]
    return {name: [row[i] for row in timings[warm_up:]] for i, name in enumerate(works)}


def peak_bytes(work: Work) -> int:
    """The most memory that tensors made by `work` take up at one time."""
    if (device := pick_device()).type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    with _profiled(profile_memory=True) as profile:
        work()
    results = profile.kineto_results
    events = sorted((e.start_ns(), e.nbytes()) for e in results.events() if e.name() == "[memory]")
    return max(accumulate(change for _, change in events), default=0)


def seconds_by_operation(work: Work) -> Counter[str]:
    """The time that the device spends in each of PyTorch's operations."""
    on_gpu = pick_device().type == "cuda"
    with _profiled(use_device="cuda" if on_gpu else None) as profile:
        seconds_for(work)
    spent: Any = Counter()
    for event in profile.key_averages():
        if event.key.startswith("aten::"):
            own = event.self_device_time_total if on_gpu else event.self_cpu_time_total
            spent[event.key.removeprefix("aten::").strip("_")] += own / 1e6
    return spent


def _attention_flops(q: Any, k: Any, v: Any, *_: Any, **__: Any) -> int:
    return 2 * math.prod(q[:-1]) * k[-2] * (q[-1] + v[-1])  # q, k and v are shapes


def flops_of(work: Work) -> int:
    """The multiplications and additions in all the matrix products that `work` does."""
    kernel = "_scaled_dot_product_flash_attention_for_cpu"  # torch has no formula for this one
    formulas = {
        getattr(torch.ops.aten, kernel): _attention_flops,
        getattr(torch.ops.aten, f"{kernel}_backward"): lambda _, *qkv, **__: (
            2 * _attention_flops(*qkv)
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return counter.get_total_flops()


def step_flops(model: nn.Module, objective: Objective) -> int:
    """Of the forward and the backward pass on one batch."""
    batch = to_device(objective.batch(0), device_of(model))

    def both_passes() -> None:
        torch.stack(
            [total for total, _ in objective.losses(model, batch).values()]
        ).sum().backward()
        model.zero_grad()

    return flops_of(both_passes)


def product_rate(dtype: torch.dtype = torch.float32, rounds: int = 9) -> float:
    """FLOPs a second in the best of several large matrix products: the most to hope for here."""
    device = pick_device()
    side = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / min(in_turn({"product": lambda: matrix @ matrix}, rounds)["product"])
