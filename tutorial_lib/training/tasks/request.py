"""What a user asks of `course train`, and the folder in which that run lives."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.files import read_json, write_json
from tutorial_lib.pretrained.folders import CONFIG, save
from tutorial_lib.progress import notice
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.text.names import Names
from tutorial_lib.training.loop import Plan
from tutorial_lib.training.scales import Size
from tutorial_lib.training.schedules import triangle


@dataclass(frozen=True)
class Request:
    out: Path
    data: str | None = None  # a corpus's name or a file's path; None is the lesson's corpus
    init: str | None = None  # a model to start from
    scale: str | None = None
    seed: int = 0
    steps: int | None = None  # in place of the scale's
    source_column: str = "source"
    target_column: str = "target"
    encoding: str | None = None
    text_column: str = "text"
    label_column: str = "label"
    pair_column: str | None = None  # the second text, for a classifier of pairs
    keep: str = "first"  # which end of a long text a classifier or a writer reads
    rate: float | None = None  # in place of the scale's
    graph: str | None = None  # ERNIE's: a file of facts, or a trained TransE
    names: str | None = None  # a table of other names for that graph's entities


@dataclass(frozen=True)
class Report:
    """Held-out figures, under the same keys for the model and for the trivial baselines."""

    metrics: dict[str, float]
    baselines: dict[str, float]
    seconds: float


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode("ascii")).hexdigest()[:16]


class RunFolder:
    """Holds one run. The same settings resume it, and other settings may not touch it."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.started = folder, time.monotonic()
        self.checkpoint = folder / "checkpoint.safetensors"
        self.settings, self.record = settings, folder / "run.json"
        if self.record.is_file():
            earlier = read_json(self.record).get("settings", {})
            if differing := [key for key in settings if earlier.get(key) != settings[key]]:
                raise CourseError(
                    f"{folder} holds a run with other settings ({', '.join(differing)}). Repeat "
                    "that run's command to resume it, or choose another --out."
                )
        elif folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
            raise CourseError(f"{folder} is not an empty folder. Choose another --out.")
        else:
            write_json(self.record, {"settings": settings})
        for leftover in folder.glob(f".{self.checkpoint.name}.*.partial"):  # from a killed run
            leftover.unlink()

    def earlier_report(self) -> Report | None:
        report = read_json(self.record).get("report")
        if report is None or not (self.folder / CONFIG).is_file():
            return None
        notice(f"{self.folder} already holds this run, finished. These are its results.")
        return Report(**report)

    def finish(
        self,
        model: Any,
        tokenizer: Tokenizer | Names,
        metrics: dict[str, float],
        baselines: dict[str, float],
    ) -> Report:
        """Save in an order that leaves either a finished run or a resumable one after a crash."""
        report = Report(metrics, baselines, round(time.monotonic() - self.started, 1))
        write_json(self.record, {"settings": self.settings, "report": asdict(report)})
        save(model, tokenizer, self.folder)
        self.checkpoint.unlink(missing_ok=True)
        return report


def open_run(task: str, request: Request, size: Size, splits: Splits, **more: Any) -> RunFolder:
    """`more` is whatever else makes this run differ from another."""
    chosen = {name: getattr(request, name) for name in ("seed", "init", "steps", "rate", "keep")}
    settings = {"task": task, "data": digest(asdict(splits)), "scale": asdict(size), **chosen}
    run = RunFolder(request.out, settings | more)
    notice(f"Training on {len(splits.train):,} examples, with {len(splits.test):,} held out.")
    return run


def triangle_plan(request: Request, size: Size, steps: int, rate: float) -> Plan:
    """`steps` and `rate` are for when the request does not name its own."""
    steps = request.steps or steps
    schedule = triangle(request.rate or rate, min(size.warmup, max(1, steps // 4)), steps)
    return Plan(steps, schedule, weight_decay=size.weight_decay, seed=request.seed)
