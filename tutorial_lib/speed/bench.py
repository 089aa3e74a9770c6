"""`course bench`: run the races, and time the preparation of batches."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from itertools import count
from statistics import fmean, median
from typing import Any

import torch

from tutorial_lib.errors import CourseError
from tutorial_lib.progress import progress
from tutorial_lib.speed import races
from tutorial_lib.speed.races import Race
from tutorial_lib.speed.specimens import SPECIMENS, Shape
from tutorial_lib.training.devices import pick_device, training_dtype
from tutorial_lib.training.measuring import flops_of, in_turn, peak_bytes, product_rate

BERT_BASE = Shape(30_522, d_model=768, heads=12, d_ff=3072, layers=12, rows=8, length=128)
TINY = Shape(100, d_model=16, heads=2, d_ff=32, layers=2, rows=4, length=16)
BATCHES = "batches"


def all_races(small: Shape, base: Shape) -> dict[str, Callable[[], Race]]:
    with_dropout = replace(small, dropout=0.1)
    return {
        "mlm": partial(races.masked_words, small),
        "mlm_dropout": partial(races.masked_words, with_dropout),
        "xlnet": partial(races.permutation, small),
        "xlnet_dropout": partial(races.permutation, with_dropout),
        "generate": partial(races.generation, small),
        "generate_one": partial(races.generation, replace(small, rows=1)),
        "bert_base": partial(races.encoding, base),
        "bert_base_padded": partial(races.encoding, base, padded=True),
    }


def run_race(race: Race, rounds: int, best_rate: float) -> dict[str, Any]:
    sides = dict(zip(("ours", "theirs"), race, strict=True))
    seconds = in_turn({name: side.work for name, side in sides.items()}, rounds)
    ratios = [theirs / ours for ours, theirs in zip(*seconds.values(), strict=True)]
    result: dict[str, Any] = {"speedup": median(ratios), "range": [min(ratios), max(ratios)]}
    for name, (model, work) in sides.items():
        result[name] = {
            "seconds": median(seconds[name]),
            "peak_bytes": peak_bytes(work),
            "share_of_product_rate": flops_of(work) / median(seconds[name]) / best_rate,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
        }
    return result


def batch_share(name: str, shape: Shape, rounds: int) -> float:
    """The part of a training step that goes to preparing its batch."""
    (model, objective), steps = SPECIMENS[name](shape), count()
    works = {
        "step": races.training(model, objective).work,
        "batch": lambda: objective.batch(next(steps)),
    }
    seconds = in_turn(works, rounds, warm_up=1)
    return fmean(seconds["batch"]) / fmean(seconds["step"])


def machine() -> dict[str, Any]:
    device = pick_device()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return {
        "device": f"{device} ({name})",
        "threads": torch.get_num_threads(),
        "precision": str(training_dtype(device)).removeprefix("torch."),
        "product_rate": product_rate(training_dtype(device)),
        **{package: metadata.version(package) for package in ("torch", "transformers")},
    }


def bench(parts: Sequence[str] = (), rounds: int = 9, tiny: bool = False) -> dict[str, Any]:
    """`parts` names races, or "batches"; none is all. `tiny` only shows that the code runs."""
    small, base = (TINY, TINY) if tiny else (Shape(), BERT_BASE)
    known = [*(makers := all_races(small, base)), BATCHES]
    if unknown := [part for part in parts if part not in known]:
        raise CourseError(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(known)}.")
    here, details, shares = machine(), {}, {}
    for part in progress(parts or known, "Measuring"):
        torch.manual_seed(0)
        if part == BATCHES:
            shares = {name: batch_share(name, small, rounds) for name in SPECIMENS}
        else:
            details[part] = run_race(makers[part](), rounds, here["product_rate"])
    speedups = {name: result["speedup"] for name, result in details.items()}
    return {"speedup": speedups, "races": details, "batch_share": shares, "machine": here}
