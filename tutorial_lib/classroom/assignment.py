"""An assignment: a notebook in nbgrader's format, and the questions that its cells make up."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tutorial_lib.classroom.cells import Cell, read_cells
from tutorial_lib.errors import CourseError
from tutorial_lib.lessons.library import notebooks_in

# The columns of grades.csv that are no questions.
OUR_COLUMNS = ("student", "score", "status", "adjustment", "comment", "notes", "row key")


@dataclass(frozen=True)
class Question:
    name: str
    cells: tuple[int, ...]  # its checks, or its one written cell
    points: float
    is_written: bool


@dataclass(frozen=True)
class Assignment:
    name: str
    cells: list[Cell]
    questions: list[Question]

    @property
    def automatic(self) -> list[Question]:
        return [question for question in self.questions if not question.is_written]

    @property
    def written(self) -> list[Question]:
        return [question for question in self.questions if question.is_written]

    @property
    def points(self) -> float:
        return sum(question.points for question in self.questions)


def instructor_file(name: str) -> Path:
    """The notebook at that path, or ours with that number ("3", "a3") or name ("bert")."""
    if Path(name).is_file():
        return Path(name)
    if name.endswith(".ipynb") or Path(name).name != name:
        raise CourseError(f"{name}: no such file.")
    ours = instructor_files()
    for path in ours:
        if name.lower() in (path.stem, path.stem[1], *path.stem.split("_", 1)):
            return path
    known = ", ".join(path.stem for path in ours)
    raise CourseError(f"There is no assignment {name!r}. Give a path, or one of {known}.")


def instructor_files() -> list[Path]:
    if not (files := notebooks_in("instructor")):
        raise CourseError(
            "The instructors' notebooks are not in the installed package. Give the path of one "
            "from notebooks/instructor in a clone."
        )
    return files


def read_assignment(path: Path) -> Assignment:
    return assignment_of(read_cells(path.read_bytes(), str(path)), path)


def assignment_of(cells: list[Cell], path: Path) -> Assignment:
    for name, count in Counter(cell.name for cell in cells if cell.name).items():
        if count > 1:
            raise CourseError(f"{path}: {count} cells have the nbgrader id {name!r}.")
    members: dict[str, list[int]] = {}
    answer = ""  # a check belongs to the nearest answer above it
    for index, cell in enumerate(cells):
        if cell.role == "answer":
            answer = cell.name
        elif cell.role in ("check", "written"):
            _require_gradable(cell, f"{path}, cell {index + 1}")
            answer = answer if cell.role == "check" else ""
            members.setdefault(answer or cell.name, []).append(index)
    if not members:
        raise CourseError(f"{path} has no cell with points. Is it in nbgrader's format?")
    if taken := [name for name in members if name.casefold() in OUR_COLUMNS]:
        raise CourseError(f"{path}: grades.csv needs the name {taken[0]!r}. Rename that cell.")
    questions = [
        Question(name, tuple(at), sum(cells[i].points for i in at), cells[at[0]].role == "written")
        for name, at in members.items()
    ]
    return Assignment(path.stem, cells, questions)


def read_solutions(path: Path) -> Assignment:
    """An instructor's notebook. A released one would grade without its hidden checks."""
    assignment = read_assignment(path)
    answers = [cell for cell in assignment.cells if cell.nbgrader.get("solution")]
    if answers and all("checksum" in cell.nbgrader for cell in answers):
        raise CourseError(f"{path} is a student's version. Give the instructor's notebook.")
    return assignment


def _require_gradable(cell: Cell, where: str) -> None:
    points = cell.nbgrader.get("points")
    if not cell.name or not isinstance(points, int | float) or not 0 <= points < math.inf:
        raise CourseError(f"{where}: a graded cell needs an nbgrader id and a number of points.")
    if cell.role == "check" and cell.skipped:
        raise CourseError(f"{where}: nbgrader would give a skipped check its points unearned.")
