"""grades.csv, which both the grader and the instructor write in.

The instructor owns the written questions' columns, `adjustment`, `comment` and any column that
they add. Beside the file we keep what we last wrote, to tell their entries from ours.
"""

import csv
import hashlib
import io
import math
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tutorial_lib.classroom.assignment import OUR_COLUMNS, Assignment, Question
from tutorial_lib.classroom.results import Result
from tutorial_lib.classroom.roster import Roster, sole_match
from tutorial_lib.data.readers.tables import read_sheet
from tutorial_lib.errors import CourseError
from tutorial_lib.files import read_json, unused_path, write_json, write_text
from tutorial_lib.progress import notice

FORMAT = 1
STATE = ".grading"
FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")
Rows = dict[str, dict[str, str]]  # by student, and then by column


def shown(points: float | None) -> str:
    return "" if points is None else f"{round(points, 6):.10g}"


class Gradebook:
    def __init__(self, folder: Path, assignment: Assignment) -> None:
        self.file, self.state_file = folder / "grades.csv", folder / STATE / "gradebook.json"
        self.assignment = assignment
        self.questions = [question.name for question in assignment.questions]
        self.state: dict[str, Any] = {"format_version": FORMAT, "questions": self.questions}
        self.state |= {"seed": 0, "rows": {}, "computed": [], "answers": {}}
        if self.state_file.exists():
            self.state |= read_json(self.state_file)
        if self.state["format_version"] > FORMAT:
            raise CourseError(f"{folder} was written by a newer version of the course. Update it.")
        if not set(self.state["questions"]) & set(self.questions):
            raise CourseError(f"{folder} holds another assignment's grades. Choose another --out.")

    def save_state(self) -> None:
        write_json(self.state_file, self.state)

    def read(self) -> Rows:
        """The table as the instructor left it. A row or a column that was deleted comes back."""
        rows = {student: dict(row) for student, row in self.state["rows"].items()}
        if not self.file.exists():
            return rows
        headings, lines = read_sheet(self.file, ["student"])
        names = {name.casefold(): name for name in [*OUR_COLUMNS, *self.questions]}
        headings = [names.get(heading.casefold(), _as_typed(heading)) for heading in headings]
        if not self.state_file.exists() and not set(self.questions) <= set(headings):
            raise CourseError(f"{self.file} is not for this assignment. Choose another --out.")
        seen, by_key = set(), {_key(student): student for student in rows}
        for line, cells in lines:
            row = dict(zip(headings, map(_as_typed, cells), strict=True))
            student = by_key.get(row.get("row key", "")) or row["student"]
            if student in seen:
                raise CourseError(f"{self.file}, line {line}: {student!r} has a second row.")
            if student:
                self._require_numbers(row, f"{self.file}, line {line}")
                rows[student] = rows.get(student, {}) | row | {"student": student}
                seen.add(student)
        return rows

    def require_all(self, submitted: Collection[str]) -> None:
        """Grading one late notebook into a class's folder would take the others' scores away."""
        graded = [s for s, row in self.state["rows"].items() if "missing" not in row["status"]]
        if absent := [s for s in graded if s not in submitted and not sole_match(s, submitted)]:
            raise CourseError(
                f"{self.file} has results for {len(absent)} who have no submission now, such as "
                f"{absent[0]!r}. Give all the submissions together, or add --drop-absent."
            )

    def _require_numbers(self, row: Mapping[str, str], where: str) -> None:
        ranges = {question.name: (0.0, question.points) for question in self.assignment.written}
        for column, (low, high) in (ranges | {"adjustment": (-math.inf, math.inf)}).items():
            mark = _number(row.get(column, ""))
            if mark is not None and not (math.isfinite(mark) and low <= mark <= high):
                wanted = f"a number from 0 to {high:g}" if column in ranges else "a number"
                raise CourseError(f"{where}: {column} is {row[column]!r}, but should be {wanted}.")

    def update(self, results: dict[str, Result], roster: Roster) -> None:
        """Add the instructor's entries to the results, and write the table anew."""
        entered, rows = self._entered(results), {}
        for student, row in entered.items():
            if student not in results and self._has_entries(student, row):
                reason = "No submission now. The row is kept for what was entered in it."
                results[student] = Result(flags=[("missing", reason)])
        for student, result in results.items():
            theirs = entered.get(student, {})
            self._add_entries(student, result, theirs)
            row = self._row(student, result, roster.rows.get(student, {}))
            rows[student] = row | {k: v for k, v in theirs.items() if k not in row}
        self.state["computed"] = [
            *self._computed(),
            *self._listed(next(iter(roster.rows.values()), {})),
        ]
        self._write(rows)

    def _computed(self) -> list[str]:
        return ["score", "status", "notes", *(q.name for q in self.assignment.automatic)]

    def _listed(self, row: Mapping[str, str]) -> dict[str, str]:
        """A row of the roster, under headings that are not ours."""
        taken = {name.casefold() for name in [*OUR_COLUMNS, *self.questions]}
        return {f"roster {k}" if k.casefold() in taken else k: v for k, v in row.items()}

    def _entered(self, students: Collection[str]) -> Rows:
        """The columns that we do not compute. A roster may since have turned 123 into 00123."""
        before = self.read()
        self._keep_overwritten(before)
        computed = {*self.state["computed"], *self._computed(), "student", "row key"}
        new, entered = [student for student in students if student not in before], {}
        for student, row in before.items():
            if student not in students and (renamed := sole_match(student, new)):
                new.remove(renamed)
                self.state["answers"][renamed] = self.state["answers"].pop(student, {})
                student = renamed
            entered[student] = {k: text for k, text in row.items() if k not in computed}
        return entered

    def _has_entries(self, student: str, row: Mapping[str, str]) -> bool:
        blank = self.state["answers"].get(student, {})
        ours = {name for name, answer in blank.items() if not answer["shown"]}
        return any(text and not (column in ours and text == "0") for column, text in row.items())

    def _add_entries(self, student: str, result: Result, row: Mapping[str, str]) -> None:
        result.adjustment = _number(row.get("adjustment", ""))
        result.comment = row.get("comment", "")
        for question in self.assignment.written:
            mark = _number(row.get(question.name, ""))
            result.marks[question.name] = self._mark(student, question, result, mark)

    def _mark(
        self, student: str, question: Question, result: Result, mark: float | None
    ) -> float | None:
        """A blank answer gets 0. A mark stays, with a flag if it was given for another text."""
        cells = result.work.written[question.name] if result.work else None
        if cells is None:
            if result.work and mark is None:
                result.flags.append(("review", f"No answer to {question.name} was found."))
            return mark
        text = "\0".join(cell.source for cell in cells)
        now = hashlib.sha256(text.encode("utf-8")).hexdigest()[:16] if cells else ""
        answers = self.state["answers"].setdefault(student, {})
        last = answers.get(question.name, {"shown": now, "marked": now, "mark": mark})
        marked = last["marked"] if mark == last["mark"] else last["shown"]
        if mark is None or (mark == 0 and not marked):  # that 0 was ours
            mark, marked = None if now else 0.0, now
        if marked != now:
            result.flags.append(("review", f"{question.name} has changed since it was marked."))
        answers[question.name] = {"shown": now, "marked": marked, "mark": mark}
        return mark

    def _row(self, student: str, result: Result, listed: Mapping[str, str]) -> dict[str, str]:
        return {
            "student": student,
            "score": shown(result.score),
            "status": result.status,
            **{q.name: shown(result.points_for(q)) for q in self.assignment.questions},
            "adjustment": shown(result.adjustment),
            "comment": result.comment,
            "notes": result.notes,
            **self._listed(listed),
            "row key": _key(student),
        }

    def _keep_overwritten(self, rows: Rows) -> None:
        """Someone may have corrected an automatic mark in place. That must not vanish unseen."""
        changed = [
            f"{column} for {student}"
            for student, ours in self.state["rows"].items()
            for column in self.state["computed"]
            if not _same(rows[student].get(column, ""), ours.get(column, ""))
        ]
        if changed:
            (kept := unused_path(self.file.with_name("edited"))).mkdir()
            shutil.copy(self.file, kept)
            notice(
                f"{changed[0]} was changed in {self.file}, and is now computed anew. Use "
                f"`adjustment`, `comment` or a column of your own. Your file is in {kept}."
            )

    def _write(self, rows: Rows) -> None:
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        numeric, table = {"score", "adjustment", *self.questions}, io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(map(_as_text, columns))
        for row in rows.values():
            cells = [(column in numeric, row.get(column, "")) for column in columns]
            writer.writerow(text if is_number else _as_text(text) for is_number, text in cells)
        text = table.getvalue()
        try:  # Excel needs the byte-order mark to read names with accents
            write_text(self.file, text if text.isascii() else "\ufeff" + text)
        except PermissionError:
            raise CourseError(f"Close {self.file} and run this again. No work is lost.") from None
        self.state |= {"rows": rows, "questions": self.questions}
        self.save_state()


def _key(student: str) -> str:
    """Finds a row again after a spreadsheet has turned its id into 123, 2.03E+11 or a date."""
    return "k" + hashlib.sha256(student.encode("utf-8")).hexdigest()[:10]


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe leads."""
    return f"'{text}" if text.startswith(FORMULA) else text


def _as_typed(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA) else text


def _same(typed: str, written: str) -> bool:
    return typed == written.strip() or _number(typed) == _number(written)


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if text else None
    except ValueError:
        return math.nan
