"""Read users' own files as people really save them, and say what was read."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

MAX_BYTES = 1_000_000_000
TABLES = {".csv", ".tsv", ".jsonl", ".ndjson"}
TITLE_LINES = 10  # how far down a table's header may stand
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which is how it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of a bad byte
Row = tuple[int, list[str]]  # its first line's number, and its values


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with every kind of line ending turned into a newline."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise CourseError(f"{path}: the file is larger than the limit of {MAX_BYTES:,} bytes.")
    return "".join(each_line(path, encoding_of(path, encoding)))


def each_line(path: Path, encoding: str) -> Iterator[str]:
    """The lines with their newlines. Only one is in memory at a time, so any size will do."""
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise CourseError(
                        f"{path}: this is not plain text. Save it as UTF-8 text or CSV, or name "
                        "its encoding with --encoding."
                    )
                if UNDECODED.search(line):
                    raise _not_valid(path, number, encoding)
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise CourseError(f"There is no encoding called {encoding!r}.") from None
    except UnicodeError:  # UTF-16 and UTF-32 fail a little ahead of the line that is being read
        raise _not_valid(path, f"{number + 1} or later", encoding) from None


def _not_valid(path: Path, line: object, encoding: str) -> CourseError:
    return CourseError(
        f"{path}, line {line}: this is not valid {encoding}. Save the file as UTF-8, or name its "
        "encoding with --encoding."
    )


def encoding_of(path: Path, named: str | None = None) -> str:
    """The encoding that the user named, or else the one that the file's bytes suggest."""
    if not path.is_file():
        raise CourseError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}.")
    if named:
        return named
    with path.open("rb") as file:
        for mark, encoding in BYTE_ORDER_MARKS.items():
            if file.peek(4).startswith(mark):
                return encoding
        only_ascii = True
        while raw := file.read(1 << 20) + file.readline():
            # Windows-1252 only if no multi-byte character decodes: otherwise it is damaged UTF-8.
            if b"\0" in raw or not raw.decode("utf-8", errors="ignore").isascii():
                return "utf-8"
            only_ascii &= raw.isascii()
    if only_ascii:
        return "utf-8"
    notice(f"{path} is not UTF-8. Reading it as Windows-1252; --encoding chooses another.")
    return "cp1252"


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Every line, blank ones too, so that results can be matched to the file by line number."""
    text = read_text(path, encoding)
    return [line.strip() for line in text.removesuffix("\n").split("\n")] if text else []


def read_table(path: Path, columns: Sequence[str], encoding: str | None = None) -> list[list[str]]:
    """The named columns of a CSV, TSV or JSON Lines file, from each row that has them all."""
    text = read_text(path, encoding)
    is_json = path.suffix.lower() in {".jsonl", ".ndjson"} or text.lstrip().startswith("{")
    rows = list((_json_rows if is_json else _delimited_rows)(path, text, columns))
    complete = [values for _, values in rows if all(values)]
    report = f"Read {len(complete):,} rows from {path}."
    if skipped := [str(line) for line, values in rows if not all(values)]:
        lines = ", ".join(skipped[:5]) + (", ..." if len(skipped) > 5 else "")
        report += f" Skipped {len(skipped):,} with an empty {' or '.join(columns)} (line {lines})."
    notice(report)
    return complete


def read_sheet(
    path: Path, keys: Sequence[str], encoding: str | None = None
) -> tuple[list[str], list[Row]]:
    """The headings and every row of a CSV or TSV file whose header has one of the `keys`."""
    text = read_text(path, encoding)
    lines = text.split("\n")
    for key in keys:
        if found := _header_with(path, lines, [key]):
            return found[2], list(_rows_under(path, lines, *found))
    raise CourseError(
        f"{path}, line 1: expected a header with a column called {' or '.join(map(repr, keys))}, "
        f"but found {lines[0][:80]!r}."
    )


def _plain(name: str) -> str:
    return name.strip().casefold()


def _json_rows(path: Path, text: str, columns: Sequence[str]) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise CourseError(f"{path}, line {number}: expected one JSON object on each line.")
        fields = {_plain(key): value for key, value in record.items()}
        for column in columns:
            if _plain(column) not in fields or isinstance(fields[_plain(column)], list | dict):
                raise CourseError(f"{path}, line {number}: there is no text under {column!r}.")
        values = [fields[_plain(column)] for column in columns]
        yield number, ["" if value is None else str(value).strip() for value in values]


def _header_with(
    path: Path, lines: list[str], columns: Sequence[str]
) -> tuple[int, str, list[str]] | None:
    """The header's index, the delimiter and the names. The wanted names settle all three."""
    for index, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in "\t,;|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [_plain(cell) for cell in cells]
            if all(_plain(column) in names for column in columns):
                if twice := [column for column in columns if names.count(_plain(column)) > 1]:
                    raise CourseError(f"{path}, line {index + 1}: two columns are {twice[0]!r}.")
                return index, delimiter, [cell.strip() for cell in cells]
    return None


def _delimited_rows(path: Path, text: str, columns: Sequence[str]) -> Iterator[Row]:
    lines = text.split("\n")
    if not (found := _header_with(path, lines, columns)):
        raise CourseError(
            f"{path}, line 1: expected a header with the columns {' and '.join(columns)}, but "
            f"found {lines[0][:80]!r}. Add a header, or name your columns with an option such as "
            "--source-column or --text-column."
        )
    wanted = [list(map(_plain, found[2])).index(_plain(column)) for column in columns]
    return ((n, [cells[i] for i in wanted]) for n, cells in _rows_under(path, lines, *found))


def _rows_under(
    path: Path, lines: list[str], header: int, delimiter: str, names: list[str]
) -> Iterator[Row]:
    body = lines[header + 1 :]
    quoting = _quoting(body, delimiter, len(names))
    source = io.StringIO("\n".join(body))
    reader = csv.reader(
        source, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
    )
    number = header + 2
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(names) :]):
                raise CourseError(
                    f"{path}, line {number}: {len(cells)} cells under {len(names)} headings. "
                    f"Put double quotes around text that contains {delimiter!r}."
                )
            if any(cells):
                yield number, (cells + [""] * len(names))[: len(names)]
            number = header + 2 + reader.line_num
    except csv.Error as error:
        raise CourseError(
            f"{path}, line {number}: {error}. Is a double quote left open or not doubled?"
        ) from None


def _quoting(body: list[str], delimiter: str, width: int) -> Any:
    """Spreadsheets quote the cells of a TSV file. Scripts do not, and their quotes are text."""
    rows = [line.split("\t") for line in body if line.strip()]
    if delimiter != "\t" or any(len(row) != width for row in rows):
        return csv.QUOTE_MINIMAL

    def quoted_properly(cell: str) -> bool:
        return len(cell) > 1 and cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")

    opened = [cell for row in rows for cell in row if cell.startswith('"')]
    return csv.QUOTE_MINIMAL if all(map(quoted_properly, opened)) else csv.QUOTE_NONE
