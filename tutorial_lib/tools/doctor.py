"""Examine this machine: `course doctor` takes a look, and `course trial` tries everything."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch

from tutorial_lib.data import downloads
from tutorial_lib.data.downloads import NLTK_CORPORA
from tutorial_lib.devices import cuda_fault, has_card
from tutorial_lib.errors import CourseError
from tutorial_lib.files import cache_folder, write_json, write_text
from tutorial_lib.tools.working_copy import checkout, lesson_files
from tutorial_lib.training import current_scale, pick_device, training_dtype

PACKAGES = ("numpy", "matplotlib", "ipykernel", "anywidget", "nltk", "sacrebleu", "transformers")
REINSTALL = "Delete the folder .venv and run `python start.py` again."
GIGABYTES_NEEDED = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    remedy: str = ""

    @property
    def ok(self) -> bool:
        return not self.remedy


def examine() -> list[Finding]:
    python = Finding("Python", f"{platform.python_version()} on {platform.system()}.")
    return [python, _torch(), _packages(), _device(), _disk(), _data()]


def _torch() -> Finding:
    recent = torch.__version__ >= "2.11"  # torch's version object compares as a version
    remedy = "" if recent else f"2.11 is needed. {REINSTALL}"
    return Finding("PyTorch", f"{torch.__version__}.", remedy)


def _packages() -> Finding:
    found, missing = [], []
    for name in PACKAGES:
        try:
            found.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            missing.append(name)
    if missing:
        return Finding("Packages", f"Missing: {', '.join(missing)}.", REINSTALL)
    return Finding("Packages", f"{', '.join(found)}.")


def _device() -> Finding:
    asked_for_other = os.environ.get("COURSE_DEVICE") in ("cpu", "mps")
    if not asked_for_other and has_card() and (fault := cuda_fault()):
        remedy = f"If the card is full, stop what uses it. Otherwise update its driver. {REINSTALL}"
        return Finding("Device", fault, remedy)
    try:
        device, scale = pick_device(), current_scale()
    except CourseError as error:
        return Finding("Device", str(error), "Correct or unset COURSE_DEVICE and COURSE_SCALE.")
    if device.type == "cuda":
        name = f"{torch.cuda.get_device_name(device)}, training in {training_dtype(device)}"
    else:
        name = f"{device.type.upper()}, {torch.get_num_threads()} threads"
    return Finding("Device", f"{name}, {scale} scale.")


def _disk() -> Finding:
    elsewhere = "Set COURSE_CACHE to another folder."
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()):
            free = shutil.disk_usage(cache_folder()).free / 1e9
    except OSError as error:
        return Finding("Disk", f"The cache folder cannot be written ({error.strerror}).", elsewhere)
    remedy = f"Downloads need {GIGABYTES_NEEDED} GB. {elsewhere}" if free < GIGABYTES_NEEDED else ""
    return Finding("Disk", f"{free:.0f} GB free for downloads.", remedy)


def _data() -> Finding:
    lacking = [name for name in NLTK_CORPORA if downloads.fault_in(name)]
    if damaged := [name for name in lacking if downloads.corpus_folder(name).exists()]:
        return Finding(
            "Data", f"Damaged: {', '.join(damaged)}.", "Run `course data` to fetch again."
        )
    if lacking:
        return Finding(
            "Data", f"Lessons will fetch these when they need them: {', '.join(lacking)}."
        )
    return Finding("Data", "The lessons' corpora are all here.")


ANIMALS = ["cat", "dog", "fox", "hen", "owl", "ram"]
PLACES = ["barn", "field", "garden", "house", "wood"]

FINE_TUNING = ("classify", "tag", "span", "ernie", "seq2seq")  # here, from the model of `mlm`
OFFLINE = {"COURSE_SCALE": "quick", "COURSE_DATA_SOURCE": "local", "HF_HUB_OFFLINE": "1"}
MOST_AT_ONCE = 8


def _article(text: str, place: str) -> dict:
    answer = {"text": place, "answer_start": text.index(place)}
    question = {"id": text, "question": f"where is {text[:7]} ?", "answers": [answer]}
    return {"title": text, "paragraphs": [{"context": text, "qas": [question]}]}


def write_samples(folder: Path) -> dict[str, list[str]]:
    """Write the files, and give the options with which `course train` reads them, by task."""
    pairs = list(product(ANIMALS, PLACES))
    rows = [(f"the {animal} is in the {place} today .", animal, place) for animal, place in pairs]
    files = {
        "text.txt": [text for text, *_ in rows] * 3,
        "table.csv": ["text,label,source,target", *(f"{t},{a},{t},{a} {p}" for t, a, p in rows)],
        "tags.conll": [f"the O\n{animal} B-WHO\nin O\n{place} B-LOC\n" for animal, place in pairs],
        "graph.tsv": [f"{animal}\tlives in\t{place}" for animal, place in pairs],
    }
    for name, lines in files.items():
        write_text(folder / name, "\n".join(lines))
    write_json(folder / "squad.json", {"data": [_article(text, place) for text, _, place in rows]})
    read = dict.fromkeys(("mlm", "xlnet", "pmlm", "ernie"), "text.txt")
    read |= dict.fromkeys(("translate", "classify", "seq2seq"), "table.csv")
    read |= {"tag": "tags.conll", "span": "squad.json", "transe": "graph.tsv"}
    options = {task: ["--data", str(folder / name)] for task, name in read.items()}
    options["ernie"] += ["--graph", str(folder / "graph.tsv")]
    return options


class Outcome(NamedTuple):
    name: str
    passed: bool
    seconds: float
    output: str


def _attempt(job: tuple[str, list[str]]) -> Outcome:
    (name, arguments), started = job, time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=checkout(),
        env=os.environ | OFFLINE | {"OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    output = done.stdout + (done.stderr if done.returncode else "")
    return Outcome(name, done.returncode == 0, time.monotonic() - started, output.strip())


def _training(folder: Path, samples: dict[str, list[str]], task: str) -> tuple[str, list[str]]:
    arguments = ["tutorial_lib", "train", task, "--steps", "4", "--out", str(folder / task)]
    arguments += ["--init", str(folder / "mlm")] if task in FINE_TUNING else []
    return f"train {task}", [*arguments, *samples[task], "--encoding", "utf-8"]  # so no chardet


def attempts() -> Iterator[Outcome]:
    """Each part has a process of its own, so that one failure does not hide the others."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_AT_ONCE)) as pool,
    ):
        samples = write_samples(Path(scratch))
        training = partial(_training, Path(scratch), samples)
        jobs = [training(task) for task in samples if task not in FINE_TUNING]
        jobs += [("bench", ["tutorial_lib", "bench", "--rounds", "1"])]
        if checkout():  # an installed package has no tests
            jobs.insert(0, ("pytest -m gpu", ["pytest", "-m", "gpu", "-q"]))
        yield from pool.map(_attempt, jobs)
        jobs = [training(task) for task in FINE_TUNING]
        jobs += [(p.stem, ["tutorial_lib.tools.script", str(p)]) for p in lesson_files()]
        yield from pool.map(_attempt, jobs)
