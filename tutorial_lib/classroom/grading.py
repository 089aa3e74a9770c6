"""Grade a class: in parallel, and remembering each submission's outcomes as soon as it has them."""

import contextlib
import hashlib
import json
import os
import queue
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import filelock
import psutil

from tutorial_lib import __version__
from tutorial_lib.classroom import reports
from tutorial_lib.classroom.assignment import Assignment, assignment_of, read_assignment
from tutorial_lib.classroom.cells import Cell, read_cells
from tutorial_lib.classroom.gradebook import STATE, Gradebook
from tutorial_lib.classroom.matching import Work, match, recognised
from tutorial_lib.classroom.results import Result, result_of
from tutorial_lib.classroom.roster import Roster
from tutorial_lib.classroom.runner import Limits, Runner
from tutorial_lib.classroom.steps import Outcome, Step
from tutorial_lib.classroom.submissions import Submission
from tutorial_lib.errors import CourseError
from tutorial_lib.files import read_json, remove, write_json
from tutorial_lib.lessons.library import notebooks_in
from tutorial_lib.progress import notice, progress


@dataclass(frozen=True)
class Job:
    steps: list[Step]
    modules: Mapping[str, bytes]

    def key(self, limits: Limits) -> str:
        """Changes with anything that could change the outcomes."""
        modules = {name: raw.hex() for name, raw in self.modules.items()}
        parts = [__version__, asdict(limits), list(map(asdict, self.steps)), modules]
        return hashlib.sha256(json.dumps(parts).encode("ascii")).hexdigest()[:32]


@dataclass(frozen=True)
class Graded:
    results: dict[str, Result]
    seed: int
    ran: int  # notebooks, the solution included, that had not been run before


def grade(
    assignment: Assignment,
    submissions: Mapping[str, Submission],
    roster: Roster,
    folder: Path,
    limits: Limits,
    *,
    seed: int | None = None,
    jobs: int | None = None,
    again: bool = False,
    drop_absent: bool = False,
) -> Graded:
    """Without a `seed`, the folder's recorded one is used. `again` forgets earlier outcomes."""
    with _locked(folder):
        gradebook, memory = Gradebook(folder, assignment), folder / STATE / "outcomes"
        gradebook.read()  # a slip in the marks is reported now, and not after the wait
        if not drop_absent:
            gradebook.require_all(submissions)
        limits = replace(limits, seed=gradebook.state["seed"] if seed is None else seed)
        gradebook.state["seed"] = limits.seed
        gradebook.save_state()
        if again:
            remove(memory)

        solution, results = match(assignment, assignment.cells), {}
        works: dict[str, Work] = {}
        for student in dict.fromkeys([*roster.rows, *sorted(submissions)]):
            results[student], work = _prepare(assignment, submissions.get(student))
            works |= {student: work} if work else {}
        todo = {name: Job(work.steps, submissions[name].modules) for name, work in works.items()}
        ours = Job(solution.steps, {})
        outcomes, ran = _run_all([ours, *todo.values()], memory, limits, jobs)

        broken = _broken_checks(result_of(assignment, solution, outcomes[ours.key(limits)]))
        for student, job in todo.items():
            result = result_of(assignment, works[student], outcomes[job.key(limits)], broken)
            results[student] = replace(result, flags=results[student].flags + result.flags)
        gradebook.update(results, roster)
        reports.write_all(assignment, results, folder)
    return Graded(results, limits.seed, ran)


def check_own(path: Path) -> tuple[Assignment, Result]:
    """Run a student's notebook against the checks that it holds, as the grader would run it."""
    if not path.is_file():
        raise CourseError(f"{path}: no such file.")
    cells = read_cells(path.read_bytes(), str(path))
    assignment = _assignment_in(path, cells)
    work = match(assignment, cells)
    modules = {file.name: file.read_bytes() for file in path.parent.glob("*.py")}
    with contextlib.closing(Runner(Limits())) as runner:
        return assignment, result_of(assignment, work, runner.run(work.steps, modules))


def _assignment_in(path: Path, cells: list[Cell]) -> Assignment:
    """The notebook's own questions, without copied cells. If it has lost its metadata, ours."""
    if not any(cell.nbgrader for cell in cells):
        ours = map(read_assignment, notebooks_in("assignments"))
        if found := [assignment for assignment in ours if recognised(assignment, cells)]:
            return max(found, key=lambda assignment: recognised(assignment, cells))
    firsts: dict[object, Cell] = {}
    for index, cell in enumerate(cells):
        firsts.setdefault(cell.name or index, cell)
    return assignment_of(list(firsts.values()), path)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise CourseError(f"{folder} is a file, not a folder.")
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / STATE / "lock", timeout=0):
            yield
    except filelock.Timeout:
        raise CourseError(f"Another `course grade` is writing to {folder}.") from None


def _prepare(assignment: Assignment, submission: Submission | None) -> tuple[Result, Work | None]:
    """What is known before anything runs."""
    if submission is None:
        return Result(flags=[("missing", "No submission.")]), None
    flags = [("review", doubt) for doubt in submission.doubts]
    try:
        if submission.problem:
            raise CourseError(submission.problem)
        return Result(flags=flags), match(assignment, submission.cells)
    except CourseError as error:
        return Result(flags=[("unreadable", str(error)), *flags]), None


def _remembered(file: Path) -> list[Outcome] | None:
    try:
        outcomes = [Outcome(**outcome) for outcome in read_json(file)["outcomes"]]
    except (CourseError, KeyError, TypeError):  # missing or damaged, so it runs again
        return None
    # The instructor may have installed the missing package since.
    return None if any(outcome.status == "import" for outcome in outcomes) else outcomes


def _run_all(
    jobs: list[Job], memory: Path, limits: Limits, workers: int | None
) -> tuple[dict[str, list[Outcome]], int]:
    """Each job's outcomes by its key, and the number of jobs that had to run."""
    by_key = {job.key(limits): job for job in jobs}
    known = {key: _remembered(memory / f"{key}.json") for key in by_key}
    outcomes = {key: found for key, found in known.items() if found is not None}
    todo = [key for key in by_key if key not in outcomes]
    runners = [Runner(limits) for _ in range(workers or _cores())]
    idle: queue.SimpleQueue[Runner] = queue.SimpleQueue()
    for runner in runners:
        idle.put(runner)

    def run(key: str) -> None:
        runner = idle.get()
        try:
            outcomes[key] = runner.run(by_key[key].steps, by_key[key].modules)
        finally:
            idle.put(runner)
        write_json(memory / f"{key}.json", {"outcomes": list(map(asdict, outcomes[key]))})

    with ThreadPoolExecutor(len(runners)) as pool:
        try:
            finished = as_completed([pool.submit(run, key) for key in todo])
            for future in progress(finished, "grading", total=len(by_key), initial=len(outcomes)):
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for runner in runners:
                runner.close()
    return outcomes, len(todo)


def _cores() -> int:
    """Those that this process may use. A cluster's job often has only some of the machine's."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _broken_checks(solution: Result) -> list[str]:
    broken = [check.name for check in solution.checks if check.earned < check.points]
    if broken:
        notice(
            f"Your own solution fails {', '.join(broken)}. Students who fail these too are flagged "
            f"for review. Run your notebook to see why. {solution.notes}".strip()
        )
    return broken
