"""Read a folder or a zip file of submissions, and tell whose each one is.

Nothing is unpacked to disk, and all is read before any student's code runs.
"""

import io
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from tutorial_lib.classroom.assignment import Assignment
from tutorial_lib.classroom.cells import Cell, encodable, read_cells
from tutorial_lib.classroom.matching import recognised
from tutorial_lib.classroom.roster import Roster, sole_match
from tutorial_lib.errors import CourseError

MAX_BYTES = 50_000_000
MAX_FILES = 50  # notebooks, and likewise Python files, from one student
CLUTTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "index.html"}
BLACKBOARD = re.compile(r"(.+)_attempt_\d{4}(?:-\d\d){5}.*")  # after the title and the user's name
LMS_NAMES = [
    re.compile(r".+_(\d+)_assignsubmission_.*"),  # Moodle
    re.compile(r"(\d+)-\d+ - .+"),  # Brightspace
    re.compile(r"[^_]+_(?:LATE_|late_)?(\d{3,})_\d{3,}_.+"),  # Canvas
]


class File(NamedTuple):
    path: PurePosixPath
    open: Callable[[], IO[bytes]]

    def read(self) -> bytes:
        try:
            with self.open() as stream:
                raw = stream.read(MAX_BYTES + 1)
        except Exception as error:  # each way of damaging or locking a zip file has its own
            raise CourseError(f"{self.path} cannot be read: {error}") from None
        if len(raw) > MAX_BYTES:
            raise CourseError(f"{self.path} is larger than the limit of {MAX_BYTES:,} bytes.")
        return raw


@dataclass
class Submission:
    cells: list[Cell] = field(default_factory=list)
    modules: dict[str, bytes] = field(default_factory=dict)  # Python files beside the notebook
    doubts: list[str] = field(default_factory=list)
    problem: str = ""  # why it cannot be graded


def read_submissions(
    source: Path,
    assignment: Assignment,
    roster: Roster,
    ignored: Sequence[Path] = (),
    student: str | None = None,
) -> dict[str, Submission]:
    """With `student`, all that is there is that one student's."""
    files = list(_files_in(source, ignored))
    if student and files:
        return {student: _read(files, assignment)}
    if not any(_holds_work(file) for file in files):
        raise CourseError(f"{source} has no notebooks.")
    files = _without_wrapper(files, source, roster)
    owned: defaultdict[str, list[File]] = defaultdict(list)
    doubts: defaultdict[str, list[str]] = defaultdict(list)
    for file, named in zip(files, _owners([file.path for file in files]), strict=True):
        student, doubt = roster.identify(named)
        owned[student].append(file)
        doubts[student] += [doubt] if doubt and doubt not in doubts[student] else []
    submissions = {student: _read(theirs, assignment) for student, theirs in owned.items()}
    for student, submission in submissions.items():
        submission.doubts += doubts[student]
    return submissions


def names_in(source: Path) -> set[str]:
    """Every name that could be a student's id, to choose the roster's column by."""
    paths = [file.path for file in _files_in(source, ())]
    return {*_owners(paths), *_owners([PurePosixPath(*p.parts[1:]) for p in paths])}


def _owners(paths: Sequence[PurePosixPath]) -> list[str]:
    names = [path.parts[0] if len(path.parts) > 1 else path.stem for path in paths]
    # Blackboard's title and a user's name may both hold a _, but all the files share the title.
    titled = [found[1] for name in names if (found := BLACKBOARD.fullmatch(name))]
    title = os.path.commonprefix(titled).rpartition("_")[0] + "_"

    def owner(name: str) -> str:
        if found := BLACKBOARD.fullmatch(name):
            return found[1].removeprefix(title)
        return next((found[1] for lms in LMS_NAMES if (found := lms.fullmatch(name))), name)

    return [" ".join(owner(name).split()) or "unnamed" for name in names]


def _holds_work(file: File) -> bool:
    return file.path.suffix.lower() in (".ipynb", ".zip")


def _files_in(source: Path, ignored: Sequence[Path]) -> Iterator[File]:
    if source.is_dir():
        skip = {path.resolve() for path in ignored} - {source.resolve(), *source.resolve().parents}
        paths = [p for p in sorted(source.rglob("*")) if p.is_file()]
        paths = [p for p in paths if skip.isdisjoint([p.resolve(), *p.resolve().parents])]
        found = [(p.relative_to(source).as_posix(), partial(p.open, "rb")) for p in paths]
        return _tidied(found)
    if not source.is_file():
        raise CourseError(f"{source}: no such file or folder.")
    if source.suffix.lower() == ".ipynb":
        return _tidied([(source.name, partial(source.open, "rb"))])
    return _unzipped(source, str(source))


def _unzipped(source: Path | IO[bytes], name: str) -> Iterator[File]:
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise CourseError(f"{name} is not a whole zip file.") from None
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    return _tidied([(m.filename, partial(archive.open, m)) for m in members if not m.is_dir()])


def _tidied(files: Sequence[tuple[str, Callable]]) -> Iterator[File]:
    for name, opener in files:
        parts = [part for part in re.split(r"[/\\]", encodable(name)) if part.strip(".")]
        if parts and not any(part.startswith(".") or part in CLUTTER for part in parts):
            yield File(PurePosixPath(*parts), opener)


def _without_wrapper(files: list[File], source: Path, roster: Roster) -> list[File]:
    """A zipped folder puts everything into one folder, which is no student's."""
    work = [file.path for file in files if _holds_work(file)]
    top = work[0].parts[0]
    if not all(path.parts[0] == top and len(path.parts) > 1 for path in work):
        return files
    [outer], [inner] = _owners(work[:1]), _owners([work[0].relative_to(top)])
    if outer != top or sole_match(top, roster.rows):
        return files
    if len(work) > 1 or top == source.stem or sole_match(inner, roster.rows):
        inside = [file for file in files if file.path.parts[0] == top]
        unwrapped = [File(file.path.relative_to(top), file.open) for file in inside]
        return unwrapped + [file for file in files if file.path.parts[0] != top]
    return files


def _read(files: list[File], assignment: Assignment) -> Submission:
    """Of several notebooks, the one that is most like the assignment, and then the fullest."""
    notebooks, problems = {}, []
    for file in [file for file in files if file.path.suffix.lower() == ".zip"]:
        try:
            inside = _unzipped(io.BytesIO(file.read()), str(file.path))
            files = [*files, *(File(file.path / inner.path, inner.open) for inner in inside)]
        except CourseError as error:
            problems.append(str(error))
    for file in [file for file in files if file.path.suffix.lower() == ".ipynb"][:MAX_FILES]:
        try:
            notebooks[file.path] = read_cells(file.read(), str(file.path))
        except CourseError as error:
            problems.append(str(error))
    if not notebooks:
        return Submission(problem=" ".join(problems) or f"{files[0].path} is not a notebook.")
    likeness = {path: recognised(assignment, cells) for path, cells in notebooks.items()}
    length = {path: sum(len(cell.source) for cell in cells) for path, cells in notebooks.items()}
    chosen = max(notebooks, key=lambda path: (likeness[path], length[path], path))
    if (versions := sum(map(bool, likeness.values()))) > 1:
        problems.append(f"Of {versions} notebooks, {chosen} was graded.")
    modules = {}
    beside = [file for file in files if file.path.parent == chosen.parent]
    for file in [f for f in beside if re.fullmatch(r"\w{1,80}\.py", f.path.name)][:MAX_FILES]:
        try:
            modules[file.path.name] = file.read()
        except CourseError as error:
            problems.append(str(error))
    return Submission(notebooks[chosen], modules, problems)
