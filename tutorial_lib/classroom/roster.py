"""The class list. Students are matched by id, which is text, and never by name."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tutorial_lib.data.readers.records import plain
from tutorial_lib.data.readers.tables import NoSuchColumn, read_sheet
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

ID_COLUMNS = (
    *("student id", "id", "id number", "identifier", "username", "sis user id"),
    *("sis login id", "orgdefinedid", "student"),
)


def loosely(student: str) -> str:
    """An id as it is after a spreadsheet has dropped its zeros, or someone has retyped it."""
    return unicodedata.normalize("NFC", student).casefold().lstrip("0")


def sole_match(student: str, known: Iterable[str]) -> str | None:
    known = list(known)
    close = [student] if student in known else [k for k in known if loosely(k) == loosely(student)]
    return close[0] if len(close) == 1 else None


@dataclass(frozen=True)
class Roster:
    rows: dict[str, dict[str, str]] = field(default_factory=dict)  # the other columns, by id

    def identify(self, name: str) -> tuple[str, str]:
        """The student that a submission's name stands for, and any doubt about that."""
        if not self.rows:
            return name, ""
        if student := sole_match(name, self.rows):
            return student, ""
        inside = [word for word in re.split(r"[\W_]+", name) if word in self.rows]
        if len(set(inside)) == 1:
            return inside[0], f"Taken from {name}, because that name holds the id."
        return name, "Not on the roster."


def read_roster(
    path: Path, submitted: Collection[str], id_column: str | None, encoding: str | None
) -> Roster:
    """An export has several columns of ids. The one that most submissions are named by is used."""
    keys = [plain(id_column)] if id_column else list(ID_COLUMNS)
    try:
        headings, rows = read_sheet(path, keys, encoding)
    except NoSuchColumn as error:
        raise CourseError(f"{error} Name the column of ids with --id-column.") from None
    folded, wanted = list(map(plain, headings)), set(map(loosely, submitted))
    column = max(
        (folded.index(key) for key in keys if key in folded),
        key=lambda at: sum(loosely(_id(cells[at])) in wanted for _, cells in rows),
    )
    used = {at for at, heading in enumerate(headings) if heading or any(c[at] for _, c in rows)}
    others = _unique(
        {at: heading for at, heading in enumerate(headings) if at in used and at != column}
    )
    students: dict[str, dict[str, str]] = {}
    for line, cells in rows:
        if not (student := _id(cells[column])):
            notice(f"{path}, line {line}: skipped, since it has no {headings[column]}.")
        elif student in students:
            raise CourseError(f"{path}, line {line}: the id {student!r} is there twice.")
        else:
            students[student] = {heading: cells[at] for at, heading in others.items()}
    if not students:
        raise CourseError(f"{path} lists no students.")
    notice(f"Read {len(students):,} students from {path}, by the column {headings[column]!r}.")
    return Roster(students)


def _id(cell: str) -> str:
    return " ".join(cell.removeprefix("Participant ").split())  # as in Moodle's worksheet


def _unique(headings: dict[int, str]) -> dict[int, str]:
    """A heading that is empty or repeated gets its column's number."""
    names = list(headings.values())
    return {
        at: name if name and names.count(name) == 1 else f"{name} column {at + 1}".strip()
        for at, name in headings.items()
    }
