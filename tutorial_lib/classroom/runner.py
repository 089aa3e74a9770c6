"""Run a submission's steps in a worker, under limits, and go on past any step that stops it."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from tutorial_lib.classroom.steps import Outcome, Step
from tutorial_lib.errors import CourseError

FORKING = sys.platform == "linux"
START_SECONDS = 300
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "COURSE_DEVICE": "cpu",
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",  # so that a set has the same order in a regrade
    "PYTHONSAFEPATH": "1",  # nothing is imported from the instructor's current folder
    "PYTHONUTF8": "1",
}


@dataclass(frozen=True)
class Limits:
    seconds: float = 30  # for all the checks of one question, and for any other cell
    megabytes: int = 2000
    seed: int = 0


class Closed(Exception):
    """The runner was closed, so what its job did last says nothing about the student."""


class Runner:
    """One worker, which is replaced whenever it dies. Only `close` is for other threads."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.closed, self.lock = limits, False, threading.Lock()
        self.worker: psutil.Popen | None = None
        self.events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.last: dict[str, Any] = {}  # the latest event

    def run(self, steps: Sequence[Step], files: Mapping[str, bytes]) -> list[Outcome]:
        """After a timeout or a crash, start afresh and leave that step out."""
        outcomes: dict[int, Outcome] = {}
        left_out: set[int] = set()
        spent: dict[str, float] = defaultdict(float)  # seconds, by question
        while len(outcomes) < len(steps):
            todo = [(i, step) for i, step in enumerate(steps) if i not in left_out]
            if stop := self._attempt(todo, files, outcomes, spent):
                index, outcome = stop
                for i in _stopped_with(index, outcome, steps, outcomes):
                    outcomes.setdefault(i, outcome)
                    left_out.add(i)
        return [outcomes[index] for index in range(len(steps))]

    def _attempt(
        self,
        todo: list[tuple[int, Step]],
        files: Mapping[str, bytes],
        outcomes: dict[int, Outcome],
        spent: dict[str, float],
    ) -> tuple[int, Outcome] | None:
        """Add to `outcomes` until a step stops the job, and return that step."""
        with self._job(todo, files):
            for index, step in todo:
                counts = step.question and index not in outcomes  # a repeat costs no time
                started = time.monotonic()
                event = self._next(self.limits.seconds - (spent[step.question] if counts else 0))
                if counts:
                    spent[step.question] += time.monotonic() - started
                if event is None:
                    message = f"The time limit of {self.limits.seconds:g} seconds was reached."
                    return index, Outcome("timeout", message, "The time ran out")
                if event.get("step") != index:
                    message = "The code ended or crashed its process."
                    return index, Outcome("crash", message, "The process ended")
                outcomes.setdefault(index, Outcome(**event["outcome"]))
        return None

    @contextlib.contextmanager
    def _job(self, todo: list[tuple[int, Step]], files: Mapping[str, bytes]) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="grading-", ignore_cleanup_errors=True) as folder:
            for name, content in files.items():
                with contextlib.suppress(OSError):  # such as aux.py on Windows
                    (Path(folder) / name).write_bytes(content)
            job = {"folder": folder, "grader": os.getpid(), **asdict(self.limits)}
            pid = self._start(job | {"steps": [(index, asdict(step)) for index, step in todo]})
            try:
                yield
            finally:
                self._finish(pid)

    def _start(self, job: dict[str, Any]) -> int:
        for _ in range(2):  # an idle worker may have died
            with self.lock:
                if self.closed:
                    raise Closed
                worker = self.worker = self.worker or self._new_worker()
            with contextlib.suppress(OSError):
                worker.stdin.write(json.dumps(job).encode("ascii") + b"\n")
                worker.stdin.flush()
            if "started" in (event := self._next(START_SECONDS) or {}):
                return event["started"]
            self._stop_worker()
        raise CourseError("The process for students' code did not start. Run `course doctor`.")

    def _new_worker(self) -> psutil.Popen:
        command = [sys.executable, "-m", "tutorial_lib.classroom.worker", *["--fork"] * FORKING]
        worker = psutil.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ENVIRONMENT,
            start_new_session=True,  # Ctrl-C is for the grader, and must not look like a crash
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.events = queue.SimpleQueue()
        threading.Thread(target=_listen, args=[worker.stdout, self.events], daemon=True).start()
        return worker

    def _next(self, seconds: float) -> dict[str, Any] | None:
        try:
            event = self.events.get(timeout=max(0, seconds))
        except queue.Empty:
            event = None
        if self.closed:
            raise Closed
        self.last = event or {}
        return event

    def _finish(self, pid: int) -> None:
        """Leave nothing of the job running, and the worker either idle or gone."""
        if "ended" not in self.last:
            with contextlib.suppress(psutil.Error):
                _kill_with_children(psutil.Process(pid))
        while "ended" not in self.last and self._next(5) is not None:
            pass
        if not self.last.get("ended"):  # only a worker that lives on names the job that ended
            self._stop_worker()

    def _stop_worker(self) -> None:
        with self.lock:
            worker, self.worker = self.worker, None
        if worker:
            _kill_with_children(worker)
            worker.wait()
            with contextlib.suppress(OSError):
                worker.stdin.close()

    def close(self) -> None:
        self.closed = True
        self._stop_worker()


def _stopped_with(
    index: int, outcome: Outcome, steps: Sequence[Step], outcomes: Mapping[int, Outcome]
) -> list[int]:
    """The step, and after a timeout those that share its limit."""
    step, later = steps[index], range(index, len(steps))
    if outcome.status == "timeout" and step.question:
        return [i for i in later if steps[i].question == step.question]
    slow = [i for i, o in outcomes.items() if o.status == "timeout" and steps[i].kind == "own"]
    if outcome.status == "timeout" and step.kind == "own" and len(slow) >= 2:
        return [i for i in later if steps[i].kind == "own"]  # or there would be no end to it
    return [index]


def _listen(stream: IO[bytes], events: queue.SimpleQueue) -> None:
    with stream:
        for line in stream:
            with contextlib.suppress(ValueError):
                if isinstance(event := json.loads(line), dict):
                    events.put(event)
    events.put({"ended": None})


def _kill_with_children(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                member.kill()
