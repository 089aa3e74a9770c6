"""CSV, TSV and JSON Lines. A column is asked for by its heading, or without a header by number."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from tutorial_lib.data.readers.messages import option, some_of
from tutorial_lib.data.readers.records import as_cell, each_record, is_json, plain
from tutorial_lib.data.readers.text import FENCE, MAX_BYTES, each_line, encoding_of, require_room
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

TITLE_LINES = 20  # how far down a table's header may stand
DELIMITERS = "\t,;|"
Row = tuple[int, list[str]]  # its first line's number, and its values


class NoSuchColumn(CourseError):
    """The table may be sound, but it lacks a column that was asked for."""


class Layout(NamedTuple):
    above: int  # how many lines stand above the first row
    delimiter: str
    headings: list[str]


def read_table(
    path: Path, columns: Sequence[str], encoding: str | None = None, options: Sequence[str] = ()
) -> list[list[str]]:
    """Those columns of each row that has them all. `options` are the settings that name them."""
    return [values for _, values in numbered_rows(path, columns, encoding, options)]


def numbered_rows(
    path: Path, columns: Sequence[str], encoding: str | None, options: Sequence[str] = ()
) -> list[Row]:
    require_room(path)
    rows = list(each_row(path, columns, encoding_of(path, encoding), options))
    complete = [row for row in rows if all(row[1])]
    report = f"Read {len(complete):,} rows from {path}."
    if skipped := [line for line, values in rows if not all(values)]:
        empty = " or ".join(columns)
        report += f" Skipped {len(skipped):,} with an empty {empty} (line {some_of(skipped)})."
    notice(report)
    return complete


def each_row(
    path: Path, columns: Sequence[str], encoding: str, options: Sequence[str] = ()
) -> Iterator[Row]:
    """Those columns of every row, even where they are empty, one row at a time."""
    try:
        yield from (_json_rows if is_json(path, encoding) else _cells)(path, columns, encoding)
    except NoSuchColumn as error:
        settings = " and ".join(map(option, options))
        remedy = f" Name yours with {settings}, or number them from 1 if there is no header."
        raise NoSuchColumn(f"{error}{remedy if options else ''}") from None


def is_table(path: Path, column: str, encoding: str) -> bool:
    """By its name or its start: Excel saves tables as .txt too."""
    if path.suffix.lower() in (".csv", ".tsv") or column.isdecimal() or is_json(path, encoding):
        return True
    found = find_header(path, [column], encoding)
    return bool(found and len(found.headings) > 1 and (found.delimiter == "\t" or found.above == 1))


def read_sheet(
    path: Path, keys: Sequence[str], encoding: str | None = None
) -> tuple[list[str], list[Row]]:
    """The headings and every row of a table that has one of the `keys` as a heading."""
    require_room(path)
    encoding = encoding_of(path, encoding)
    if is_json(path, encoding):
        records = list(each_record(path, encoding))
        headings = list(dict.fromkeys(key for _, record in records for key in record))
        if set(map(plain, keys)) & set(headings):
            return headings, [(n, [as_cell(r.get(h)) for h in headings]) for n, r in records]
    for key in keys:
        if found := find_header(path, [key], encoding):
            return found.headings, list(_rows_under(path, encoding, found))
    raise _no_header(path, encoding, f"a column called {some_of(list(map(repr, keys)), 3)}")


def _json_rows(path: Path, columns: Sequence[str], encoding: str) -> Iterator[Row]:
    """A key may be left out where it is empty, but some object has to have it."""
    lacking = set(map(plain, columns))
    keys: dict[str, None] = {}  # in their order, for the message
    for number, record in each_record(path, encoding):
        values = [record.get(plain(column)) for column in columns]
        for column, value in zip(columns, values, strict=True):
            if isinstance(value, list | dict):
                raise CourseError(f"{path}, line {number}: there is no text under {column!r}.")
        if lacking := lacking - record.keys():
            keys |= dict.fromkeys(islice(record, 20))
        yield number, list(map(as_cell, values))
    if lacking:
        found = some_of(list(keys), 20) or "none"
        raise NoSuchColumn(f"{path}, line 1: expected the key {min(lacking)!r}, but found {found}.")


def _cells(path: Path, columns: Sequence[str], encoding: str) -> Iterator[Row]:
    if found := find_header(path, columns, encoding):
        wanted = [list(map(plain, found.headings)).index(plain(column)) for column in columns]
    elif all(column.isdecimal() and int(column) for column in columns):
        wanted = [int(column) - 1 for column in columns]
        found = _without_header(path, encoding, max(wanted) + 1)
    else:
        raise _no_header(path, encoding, f"the columns {' and '.join(columns)}")
    return ((n, [cells[at] for at in wanted]) for n, cells in _rows_under(path, encoding, found))


def _top(path: Path, encoding: str) -> list[str]:
    return [line[:100_000].rstrip("\n") for line in islice(each_line(path, encoding), TITLE_LINES)]


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _no_header(path: Path, encoding: str, wanted: str) -> NoSuchColumn:
    lines = enumerate(_top(path, encoding), start=1)
    number, line = max(
        lines, key=lambda item: any(d in item[1] for d in DELIMITERS), default=(1, "")
    )
    return NoSuchColumn(
        f"{path}, line {number}: expected a header with {wanted}, but found {line[:80]!r}."
    )


def find_header(path: Path, columns: Sequence[str], encoding: str) -> Layout | None:
    """The wanted headings settle both where the header is and what separates its cells."""
    if any(column.isdecimal() for column in columns):  # a number in a row is no heading
        return None
    for number, line in enumerate(_top(path, encoding), start=1):
        for delimiter in DELIMITERS:
            names = list(map(plain, headings := _split(line, delimiter)))
            if all(plain(column) in names for column in columns):
                if twice := [column for column in columns if names.count(plain(column)) > 1]:
                    raise CourseError(
                        f"{path}, line {number}: two columns are {twice[0]!r}. Rename one."
                    )
                return Layout(number, delimiter, headings)
    return None


def _without_header(path: Path, encoding: str, needed: int) -> Layout:
    """The delimiter is the first that gives each of the top rows the same number of cells."""
    lines = list(islice(each_line(path, encoding), 5 * TITLE_LINES))
    for delimiter in DELIMITERS:
        quoting = _quoting(iter(lines), delimiter, None)
        rows = [r for r in csv.reader(lines, delimiter=delimiter, quoting=quoting) if any(r)]
        widths = {len(row) for row in rows[: TITLE_LINES if len(lines) > TITLE_LINES else None]}
        if len(widths) == 1 and max(widths) >= max(2, needed):
            notice(f"{path} is read without a header, so line 1 is data too.")
            return Layout(0, delimiter, [""] * max(widths))
    raise CourseError(
        f"{path}, line 1: to be read by number, every row needs the same {max(2, needed)} or more "
        "cells, separated by tabs, commas, semicolons or bars."
    )


def _rows_under(path: Path, encoding: str, layout: Layout) -> Iterator[Row]:
    above, delimiter, headings = layout
    width, names = len(headings), list(map(plain, headings))
    csv.field_size_limit(MAX_BYTES)  # its own limit is shorter than a long article
    quoting = _quoting(islice(each_line(path, encoding), above, None), delimiter, width)
    body = islice(each_line(path, encoding), above, None)
    lines = _tight_after_quotes(body, delimiter)
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    number = above + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[width:]):
                raise CourseError(
                    f"{path}, line {number}: {len(cells)} cells under {width} headings. "
                    f"Put double quotes around text that contains {delimiter!r}."
                )
            cells = (cells + [""] * width)[:width]
            if any(cells) and width > 1 and list(map(plain, cells)) == names:
                notice(f"{path}, line {number}: skipped, since it repeats the header.")
            elif any(cells) and not FENCE.fullmatch("".join(cells)):
                yield number, cells
            number = above + 1 + reader.line_num
    except csv.Error as error:
        raise CourseError(
            f"{path}, line {number}: {error}. Is a double quote left open or not doubled?"
        ) from None


def _tight_after_quotes(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    """Drop stray spaces after a quoted cell, at which a strict reader would stop."""
    stray, quotes = re.compile(rf'"( +(?={re.escape(delimiter)}|$))?'), count(1)
    for line in lines:
        yield stray.sub(lambda found: found[0] if next(quotes) % 2 else '"', line)


def _quoting(lines: Iterator[str], delimiter: str, width: int | None) -> Any:
    """Spreadsheets quote the cells of a TSV file. Scripts do not, and their quotes are text."""
    if delimiter != "\t":
        return csv.QUOTE_MINIMAL
    stray_quote = False
    for row in (line.rstrip("\n").split("\t") for line in lines if line.strip()):
        if len(row) != (width := width or len(row)):  # so a quoted cell may hold a tab or a newline
            return csv.QUOTE_MINIMAL
        stray_quote |= any(cell.startswith('"') and not _quoted_whole(cell) for cell in row)
    return csv.QUOTE_NONE if stray_quote else csv.QUOTE_MINIMAL


def _quoted_whole(cell: str) -> bool:
    cell = cell.rstrip(" ")
    return len(cell) > 1 and cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
