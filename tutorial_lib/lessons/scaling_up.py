"""Lesson 18: its sizes, meters for time, memory and arithmetic, a launcher, and the exercises."""

import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from tutorial_lib.checks import add_exercise
from tutorial_lib.core import Objective, device_of
from tutorial_lib.devices import ONEDNN
from tutorial_lib.errors import CourseError
from tutorial_lib.training import Size, Sizes, current_scale, pick_device, to_device

Work = Callable[[], Any]


@contextmanager
def profiled(**options: Any) -> Iterator[Any]:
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


def seconds_for(work: Callable) -> float:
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
    with profiled(profile_memory=True) as profile:
        work()
    results = profile.kineto_results
    events = sorted((e.start_ns(), e.nbytes()) for e in results.events() if e.name() == "[memory]")
    return max(accumulate(change for _, change in events), default=0)


def _attention_flops(q: Any, k: Any, v: Any, *_: Any, **__: Any) -> int:
    return 2 * math.prod(q[:-1]) * k[-2] * (q[-1] + v[-1])  # q, k and v are shapes


def flops_of(work: Work) -> int:
    """The multiplications and additions in all the matrix products that `work` does."""
    kernel = "_scaled_dot_product_flash_attention_for_cpu"  # torch has no formula for this one
    formulas: dict[Any, Callable] = {
        getattr(torch.ops.aten, kernel): _attention_flops,
        getattr(torch.ops.aten, f"{kernel}_backward"): lambda _, *qkv, **__: (
            2 * _attention_flops(*qkv)
        ),
    }
    if ONEDNN:
        formulas[torch.ops.mkldnn._linear_pointwise] = lambda x, w, *_, **__: 2 * x.numel() * w[0]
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
    side = 8192 if device.type == "cuda" and current_scale() != "quick" else 1536
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / min(in_turn({"product": lambda: matrix @ matrix}, rounds)["product"])


SIZES = Sizes(  # of the model that is timed. `steps` and `rate` are for a tiny one
    quick=Size(6, 1e-2, 0, batch_tokens=256, d_model=64, vocab_size=400, length=32, examples=300),
    laptop=Size(120, 3e-3, 0, batch_tokens=2048, d_model=256, layers=4, vocab_size=8000, length=64,
                examples=8000),
    gpu=Size(300, 3e-3, 0, batch_tokens=4096, d_model=512, layers=8, heads=8, vocab_size=8000,
             length=128, examples=8000),
)  # fmt: skip


def seconds_by_operation(work: Work) -> Counter[str]:
    """The time that the device spends in each of PyTorch's operations."""
    on_gpu = pick_device().type == "cuda"
    with profiled(use_device="cuda" if on_gpu else None) as profile:
        seconds_for(work)
    spent: Any = Counter()
    for event in profile.key_averages():
        if event.key.startswith("aten::"):
            own = event.self_device_time_total if on_gpu else event.self_cpu_time_total
            spent[event.key.removeprefix("aten::").strip("_")] += own / 1e6
    return spent


def launch(processes: int, *arguments: object, folder: str | Path | None = None) -> None:
    """Run `python ARGUMENTS` in a process group on this machine.

    This is what torchrun does, which on Windows asks for a library that PyTorch lacks there.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))  # 0 asks for any free port
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])])
    settings = os.environ | meeting | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "1"}
    settings |= {"OMP_NUM_THREADS": "1", "WORLD_SIZE": str(processes)}
    command, group = [sys.executable, *map(str, arguments)], []
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
        try:
            for rank in map(str, range(processes)):
                own = settings | {"RANK": rank, "LOCAL_RANK": rank}
                group.append(subprocess.Popen(command, cwd=folder, env=own, stdout=log, stderr=log))
            while None in (codes := [member.poll() for member in group]) and not any(codes):
                time.sleep(0.1)
        finally:
            for member in group:  # or the others would wait for one that has failed
                member.kill()
                member.wait()
        log.seek(0)
        if any(codes):
            raise CourseError(f"A process failed:\n{log.read()[-4000:]}")


def layer_flops(length: int, d: int, d_ff: int, *, grids: int = 2) -> int:
    """Of one layer's forward pass on one text. `grids` counts the products inside attention."""
    return 2 * length * (4 * d * d + 2 * d * d_ff + grids * length * d)


def _blocks() -> list[tuple[Tensor, ...]]:
    """The last case has sums that no float32 could hold."""
    by_hand = tuple(torch.tensor([[x]]) for x in (10.0, float(torch.tensor(3.0).log()), 20.0, 0.0))
    return [by_hand] + [
        (torch.randn(3, 4), torch.randn(3, 1) + high, torch.randn(3, 4), torch.randn(3, 1) + high)
        for high in (0, 100)
    ]


def _mixed(out_a: Tensor, weight_a: Tensor, out_b: Tensor, weight_b: Tensor) -> Tensor:
    return (weight_a * out_a + weight_b * out_b) / (weight_a + weight_b)


exercise = add_exercise("layer_flops", layer_flops, lambda: [(3, 4, 5), (10, 32, 128), (7, 6, 20)])
exercise.mistakes = {
    "That counts only the multiplications. Each comes with an addition.": ("2 * length", "length"),
    "The scores and the weighted sum of the values are matrix products too.": ("= 2)", "= 0)"),
    "There are two products without weights: the scores, and the sum of the values.": (
        "= 2)", "= 1)"),
    "Attention has a fourth linear layer, for its output.": ("4 * d", "3 * d"),
}  # fmt: skip

exercise = add_exercise(
    "training_bytes",
    lambda learning, frozen: 16 * learning + 4 * frozen,
    lambda: [(1, 0), (0, 1), (100, 30)],
)
exercise.mistakes = {
    "A weight that learns has four numbers: itself, a gradient and two averages.": (
        lambda learning, frozen: 12 * learning + 4 * frozen
    ),
    "A frozen weight still has to be stored.": lambda learning, frozen: 16 * learning,
    "Those are bits.": lambda learning, frozen: 128 * learning + 32 * frozen,
    "Those are numbers, and each takes 4 bytes.": lambda learning, frozen: 4 * learning + frozen,
}

exercise = add_exercise(
    "merge_blocks", lambda a, log_a, b, log_b: torch.lerp(b, a, (log_a - log_b).sigmoid()), _blocks
)
exercise.mistakes = {
    "The block with the larger sum has to count for more.": lambda a, _, b, __: (a + b) / 2,
    "You weight by the logarithms, and not by the sums.": _mixed,
    "That is right until a sum overflows. Use only the difference of the logarithms.": (
        lambda a, log_a, b, log_b: _mixed(a, log_a.exp(), b, log_b.exp())
    ),
}

exercise = add_exercise(
    "combine_gradients",
    lambda means, counts: (means * counts[:, None]).sum(dim=0) / counts.sum(),
    lambda: [
        (torch.tensor([[8.0], [0.0]]), torch.tensor([1, 3])),
        (torch.randn(3, 5), torch.tensor([2, 9, 4])),
    ],
)
exercise.mistakes = {
    "That is the mean of the means. A process with more targets has to weigh more.": (
        lambda means, counts: means.mean(dim=0)
    ),
    "That is the gradient of the total. Divide by the number of targets.": (
        lambda means, counts: (means * counts[:, None]).sum(dim=0)
    ),
}
