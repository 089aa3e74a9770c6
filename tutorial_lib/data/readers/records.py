"""JSON objects: one on each line, or all in one list."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tutorial_lib.data.readers.text import each_line, read_text
from tutorial_lib.errors import CourseError

Record = dict[str, Any]
OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
REMARK = re.compile(r"\s*((#|//|```).*)?\s*")  # a comment, a code fence or nothing
BETWEEN = re.compile(r"([\s,\[\]]|(#|//|```).*)*")
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def plain(name: str) -> str:
    """A heading or a key, whatever its case, and with spaces, hyphens and underscores alike."""
    return " ".join(re.sub("[_-]", " ", name).casefold().split())


def is_json(path: Path, encoding: str) -> bool:
    start = ""
    for line in each_line(path, encoding):
        if len(start := start + line.strip()[:80]) > 3:
            break
    return bool(OPENING.match(start)) or path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def each_record(path: Path, encoding: str) -> Iterator[tuple[int, Record]]:
    """Each object with its line. JSON Lines are read one at a time, so any size will do."""
    numbered = enumerate(each_line(path, encoding), start=1)
    lines = ((number, line) for number, line in numbered if not REMARK.fullmatch(line))
    for index, (number, line) in enumerate(lines):
        try:
            value = json.loads(line.strip().removesuffix(","), object_hook=_tidied)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            if index:
                raise _not_an_object(path, number)
            yield from _spread_over_lines(path, read_text(path, encoding))
            return
        yield number, value


def _spread_over_lines(path: Path, text: str) -> Iterator[tuple[int, Record]]:
    decoder, end, start, number = json.JSONDecoder(object_hook=_tidied), 0, 0, 1
    while (gap := BETWEEN.match(text, end)) and gap.end() < len(text):
        number, start = number + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise CourseError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg})."
            ) from None
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise _not_an_object(path, number)
        yield number, value
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise CourseError(f"{path}, line {number}: the list is never closed. Is the file cut off?")


def _not_an_object(path: Path, number: int) -> CourseError:
    return CourseError(f"{path}, line {number}: expected one JSON object on each line.")


def _tidied(record: Record) -> Record:
    return {plain(key): _whole_characters(value) for key, value in record.items()}


def _whole_characters(value: Any) -> Any:
    """An export that cuts an emoji in two leaves an escape which no encoding can hold."""
    if isinstance(value, list):
        return [_whole_characters(item) for item in value]
    if isinstance(value, str):
        return unicodedata.normalize("NFC", HALF_A_CHARACTER.sub("\ufffd", value))
    return value


def as_cell(value: Any) -> str:
    """A JSON value as a table would have it. A label of 1.0 is the label 1."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or value != value:  # pandas writes NaN for an empty cell
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)
