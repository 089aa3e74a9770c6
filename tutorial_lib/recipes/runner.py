"""What a task declares in order to be trained, and the one runner that trains it in a folder."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tutorial_lib.core import Objective
from tutorial_lib.data.downloads import EXTRAS, NLTK_CORPORA
from tutorial_lib.data.splits import Splits
from tutorial_lib.devices import pick_device
from tutorial_lib.errors import CourseError
from tutorial_lib.families import adapter_for
from tutorial_lib.files import (
    cache_folder,
    digest,
    file_digest,
    read_json,
    remove,
    unused_path,
    write_json,
)
from tutorial_lib.pretrained.folders import MODEL_FILES, load, save
from tutorial_lib.pretrained.hub import CONFIG, RUN, model_file, weight_files
from tutorial_lib.progress import notice
from tutorial_lib.training import Size, Sizes
from tutorial_lib.training.loop import Callback, NonFiniteLoss, OutOfMemory, Plan, Trainer
from tutorial_lib.training.scales import current_scale
from tutorial_lib.training.studies import Results, results_in
from tutorial_lib.training.team import ALONE, ProcessGroup


@dataclass(frozen=True)
class Request:
    """The options of `course train`. Where one is None, the recipe or the scale decides."""

    data: str | None = None  # a corpus's name or a file's path
    init: str | None = None  # a model to start from
    scale: str | None = None
    preset: str | None = None  # a paper's sizes in place of the scale's
    seed: int = 0
    steps: int | None = None
    rate: float | None = None
    batch: int | None = None
    accumulate: int | None = None  # how many batches each process puts into one update
    compile: bool = False
    source_column: str = "source"
    target_column: str = "target"
    text_column: str | None = None  # "text", except that only naming it makes a .txt a table
    label_column: str = "label"
    pair_column: str | None = None  # the second text, for a classifier of pairs
    encoding: str | None = None
    keep: str = "first"  # which end of a long text a classifier or a writer reads
    graph: str | None = None  # ERNIE's: a file of facts, or a trained TransE
    names: str | None = None  # a table of other names for that graph's entities
    team: ProcessGroup = ALONE

    @property
    def own(self) -> str:
        """The user's file or folder, or "" if `data` is one of the course's corpora."""
        return "" if self.data in (None, *NLTK_CORPORA, *EXTRAS) else str(self.data)


@dataclass(frozen=True)
class Report:
    """Held-out figures, under the same keys for the model and for the trivial baselines."""

    metrics: dict[str, float]
    baselines: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)  # at 95%, by metric
    classes: dict[str, dict[str, float | None]] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # wanted, then predicted
    mistakes: list[dict[str, Any]] = field(default_factory=list)  # the worst first
    seconds: float = 0.0


class Preset(NamedTuple):
    """A paper's base model. The text, the kind of tokenizer and Adam's constants stay ours."""

    size: Size  # its batch is what one device takes at a time
    papers_batch: int  # what one update learns from, in the same unit


def load_a(architecture: str, name: str) -> tuple[Any, Any]:
    model, tokenizer = load(name)
    if (found := adapter_for(model).architecture) != architecture:
        raise CourseError(f"{name} holds a {found}, and not a {architecture}.")
    return model, tokenizer


RECIPES: list[type["Recipe"]] = []
GPU_STEPS = 20  # at most, for each of a laptop's


class Recipe(ABC):
    """A task's data, sizes, model, objective and score. Defining a subclass registers it."""

    task: str
    corpora: Sequence[str] = ()  # what --data may name, besides a file
    sizes: Sizes[Size]
    presets: Mapping[str, Preset] = {}
    most_epochs, fewest_steps = 5, 40  # a small file is not read forever
    gpu_length = 0  # how much of each of a user's texts a GPU reads, if more than a laptop
    callbacks: Sequence[Callback] = ()
    plan_options: Mapping[str, Any] = {}
    model: Any
    tokenizer: Any

    def __init_subclass__(cls) -> None:
        if "task" in vars(cls):
            RECIPES.append(cls)

    def __init__(self, request: Request) -> None:
        self.request = request

    @classmethod
    def suits(cls, request: Request) -> bool:
        """Where recipes share a task, the latest that suits the request is used."""
        return True

    @property
    def reads_more(self) -> bool:
        """Whether this is a user's data at gpu scale. Ours are read alike on every machine."""
        request = self.request
        return bool(request.own) and not request.preset and current_scale(request.scale) == "gpu"

    @cached_property
    def size(self) -> Size:
        request = self.request
        size = self.sizes.current(request.scale)
        if self.reads_more:
            size = replace(size, length=max(size.length, self.gpu_length))
        size = self.presets[request.preset].size if request.preset else size
        size = replace(size, muon=False) if request.init else size
        if request.batch:
            unit: Any = {"batch_tokens" if size.batch_tokens else "batch": request.batch}
            size = replace(size, **unit)
        return replace(size, examples=None) if request.own else size  # only our corpora are cut

    @cached_property
    def splits(self) -> Splits:
        return self.read()

    @abstractmethod
    def read(self) -> Splits:
        """The data: the user's own, or one of the `corpora`."""

    @abstractmethod
    def build(self) -> None:
        """Set `model` and `tokenizer`. Bad input fails here, before anything is written."""

    @abstractmethod
    def objective(self, folder: Path) -> tuple[Objective, float]:
        """What to train on, and its batches in one epoch. `folder` can hold a large file."""

    @abstractmethod
    def score(self) -> Report:
        """How the trained model does on the test set, beside a baseline."""

    def identity(self) -> dict[str, Any]:
        """Whatever marks a run out, besides its options and its `splits`."""
        return {}

    def columns(self) -> list[str]:
        """The columns of a user's table that the model is given, for `course predict`."""
        request = self.request
        named = {"text": request.text_column, "source": request.source_column}
        return list(filter(None, map(named.get, adapter_for(self.model).columns)))

    def examples(self) -> int:
        return len(self.splits.train)

    def rate(self) -> float:
        return self.size.rate

    @property
    def accumulate(self) -> int:
        """For a preset, the default is as many batches as make up the paper's."""
        if self.request.accumulate or not self.request.preset:
            return self.request.accumulate or 1
        at_once = self.request.team.size * (self.size.batch or self.size.batch_tokens)
        return max(1, round(self.presets[self.request.preset].papers_batch / at_once))

    @property
    def batches_per_step(self) -> int:
        return self.accumulate * self.request.team.size

    def plan(self, batches: float = 0) -> Plan:
        """Given the `batches` in one epoch, a small data set gets fewer steps, and a large more."""
        request, size = self.request, self.size
        if batches:
            epoch = batches / self.batches_per_step
            if self.reads_more:  # one pass over the data cannot overfit it
                once = min(math.ceil(epoch), GPU_STEPS * size.steps)
                size = replace(size, steps=max(size.steps, once))
            size = size.for_epochs(epoch, self.most_epochs, self.fewest_steps)
        size = replace(size, steps=request.steps or size.steps, rate=request.rate or self.rate())
        options = {"accumulate": self.accumulate, "compile": request.compile, **self.plan_options}
        return size.plan(request.seed, **options)


CHECKPOINT, TOKENS = "checkpoint.safetensors", "tokens.bin"


def recipe_for(task: str, request: Request | None = None) -> Any:
    """The recipe that `course train TASK` runs. The task's lesson uses it too."""
    request = request or Request()
    if task not in (tasks := dict.fromkeys(kind.task for kind in RECIPES)):
        raise CourseError(f"There is no task {task!r}. The tasks are: {', '.join(tasks)}.")
    if task != "ernie" and (request.graph or request.names):
        raise CourseError(f"--graph and --names are for the task ernie, and not for {task}.")
    kind = next(kind for kind in reversed(RECIPES) if kind.task == task and kind.suits(request))
    if request.data is not None and not request.own:  # a corpus's name always means that corpus
        remedy = f"For a file or folder of that name, write ./{request.data}."
        if request.data not in kind.corpora:
            raise CourseError(
                f"{task} trains on {' or '.join(kind.corpora)}, not {request.data}. {remedy}"
            )
        if Path(request.data).exists():
            notice(f"Using the course's corpus {request.data}. {remedy}")
    if request.preset and request.preset not in kind.presets:
        known = ", ".join(f"{name} for {other.task}" for other in RECIPES for name in other.presets)
        raise CourseError(f"There is no preset {request.preset!r} for {task}. There are: {known}.")
    if request.preset and request.init:
        raise CourseError("--preset sizes a new model, and --init names one. Choose either.")
    return kind(request)


def train(recipe: Recipe, folder: Path) -> Report:
    request, started = recipe.request, time.monotonic()
    if request.init and read_json(model_file(request.init, CONFIG)).get("tokenizer", "") is None:
        raise CourseError(f"{request.init} was saved without its tokenizer.")
    splits = recipe.splits
    torch.manual_seed(request.seed)
    recipe.build()
    run = RunFolder(recipe, folder)
    notice(
        f"Training on {recipe.examples():,} examples, with {len(splits.test):,} held out for the "
        f"scores and {len(splits.dev):,} for validation."
    )
    earlier = read_json(run.record)
    if "report" in earlier and (folder / CONFIG).is_file():
        notice(f"{folder} already holds this run, finished. These are its results.")
        return Report(**earlier["report"])
    if earlier.get("failed"):  # it is being tried again
        run.note()

    objective, batches = recipe.objective(folder)
    plan, epoch = recipe.plan(batches), batches / recipe.batches_per_step
    if request.own and plan.steps < epoch:
        notice(
            f"{plan.steps:,} steps see about {plan.steps / epoch:.0%} of {request.data}. One pass "
            f"over it takes --steps {math.ceil(epoch)}."
        )
    options: Any = {"callbacks": recipe.callbacks, "checkpoint": folder / CHECKPOINT}
    try:
        Trainer(recipe.model, objective, plan, team=request.team, **options).run()
    except (NonFiniteLoss, OutOfMemory):  # both ask for other settings
        run.note(failed=True)
        raise

    report = replace(recipe.score(), seconds=round(time.monotonic() - started, 1))
    if request.team.leads:
        run.finish(report)
    return report


def digest_of_model(name: str) -> str:
    """Of its contents, so that it may be moved or spelled otherwise, but not retrained."""
    local = [Path(name, file) for file in MODEL_FILES if Path(name, file).is_file()]
    return digest(list(map(file_digest, dict.fromkeys([*weight_files(name), *local]))))


class RunFolder:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe, self.folder, self.record = recipe, folder, folder / RUN
        request = recipe.request
        self.settings = {
            "task": recipe.task,
            "data": digest(asdict(recipe.splits)),
            "scale": recipe.size.on_record(),
            **{name: getattr(request, name) for name in ("seed", "init", "steps", "rate", "keep")},
            "accumulate": recipe.accumulate,
            "processes": request.team.size,
            "start": request.init and digest_of_model(request.init),
            **recipe.identity(),
        }
        with request.team.leader_first():
            if request.team.leads:
                self._claim()

    def _claim(self) -> None:
        folder = self.folder
        if not self.record.is_file():
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise CourseError(f"{folder} is not an empty folder. Choose another --out.")
            self.note()
        elif differing := self._differences(read_json(self.record).get("settings", {})):
            if not read_json(self.record).get("failed"):
                raise CourseError(
                    f"{folder} holds a run with other settings ({', '.join(differing)}). Repeat "
                    "that run's command to resume it, or choose another --out."
                )
            notice(f"The run in {folder} had failed, so this one starts afresh.")
            if (folder / CHECKPOINT).exists():
                aside = (folder / CHECKPOINT).rename(unused_path(folder / "failed.safetensors"))
                notice(f"Its last checkpoint is now {aside}.")
            remove(folder / TOKENS)
            self.note()
        for leftover in folder.glob(".*.partial"):  # from a killed run
            remove(leftover)

    def _differences(self, earlier: dict[str, Any]) -> list[str]:
        """A run that has no digest of its starting model is held to that model's name."""
        ignored = "init" if "start" in earlier else "start"
        keys = [k for k, value in self.settings.items() if k != ignored and earlier.get(k) != value]
        changed = "init: the model that it starts from has changed"
        return [changed if key == "start" else key for key in keys]

    def note(self, **more: Any) -> None:
        data = Path(self.recipe.request.own)
        columns = self.recipe.columns() if data.is_file() else []
        read = {"columns": columns, "suffix": data.suffix.lower()}
        if self.recipe.request.team.leads:
            write_json(self.record, {"settings": self.settings, "input": read, **more})

    def finish(self, report: Report) -> None:
        """Save in an order that leaves either a finished run or a resumable one after a crash."""
        if "report" in read_json(self.record):  # a crash has left half of a model
            for name in MODEL_FILES:
                remove(self.folder / name)
        self.note(report=asdict(report))
        save(self.recipe.model, self.recipe.tokenizer, self.folder)
        remove(self.folder / CHECKPOINT)
        with suppress(PermissionError):  # Windows keeps a file that is still mapped
            remove(self.folder / TOKENS)


def run_study(
    make: Any, file: Path, scale: str | None = None, seeds: int = 3, team: ProcessGroup = ALONE
) -> Results:
    """Each finished part is added to `file`, so the same call resumes a stopped study.

    `make(scale)` has `sizes`, and `parts(seed)`, which a process group shares out.
    """
    asked: dict[str, Any] = {"study": make.name, "scale": current_scale(scale)}
    stored = read_json(file) if file.exists() else {**asked, "parts": []}
    if any(stored.get(key) != value for key, value in asked.items()):
        raise CourseError(f"{file} holds something else. Choose another --out.")
    study = make(scale)
    sizes = {task: size.on_record() for task, size in study.sizes.items()}
    if stored.setdefault("sizes", sizes) != sizes:
        raise CourseError(f"{file} holds this study at other sizes. Choose another --out.")
    write_json(file, stored)  # a place that cannot be written to should fail now
    team.wait()
    done = {(part["seed"], part["model"]) for part in stored["parts"]}
    parts = ((seed, model, run) for seed in range(seeds) for model, run in study.parts(seed))
    to_do = (part for part in parts if part[:2] not in done)
    for seed, model, measure in islice(to_do, team.rank, None, team.size):
        notice(f"Seed {seed}: {model}.")
        started = time.monotonic()
        scores = {key: round(score, 3) for key, score in measure().items()}
        cost = {"seconds": round(time.monotonic() - started), "device": str(pick_device())}
        _add_part(file, {"seed": seed, "model": model, **cost, "scores": scores})
    team.wait()
    return results_in(file)


def _add_part(file: Path, part: dict[str, Any]) -> None:
    from filelock import FileLock

    with FileLock(cache_folder() / "study.lock"):  # another process may be adding its own
        stored = read_json(file)
        stored["parts"] = sorted([*stored["parts"], part], key=itemgetter("seed"))
        write_json(file, stored)
