"""From a file's bytes to its lines. Every other reader begins here."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from tutorial_lib.data.readers.messages import option
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

MAX_BYTES = 1_000_000_000  # of data that is held in memory
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which is how it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
NOT_TEXT = {  # by how such a file begins
    b"PK\x03\x04": "a zip, Excel or Word file",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"\x1f\x8b": "a gzip file",
    b"%PDF-": "a PDF",
    b"PAR1\x15": "a Parquet file",
    b"{\\rtf": "an RTF file",
}
FENCE = re.compile(r"```\w*\s*")  # around a table that was pasted from a web page
UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of a bad byte


def require_room(origin: Path, files: Iterable[Path] | None = None) -> None:
    """Refuse by size, before anything is read."""
    size = sum(file.stat().st_size for file in files or [origin] if file.is_file())
    if size > MAX_BYTES:
        raise CourseError(
            f"{origin} has {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. Use a "
            "part of it. Only `course train mlm`, `xlnet` and `pmlm` read text of any size."
        )


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with every kind of line ending turned into a newline."""
    require_room(path)
    return "".join(each_line(path, encoding_of(path, encoding)))


def each_line(path: Path, encoding: str) -> Iterator[str]:
    """The lines with their newlines. Only one is in memory at a time, so any size will do."""
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise CourseError(
                        f"{path}, line {number}: this is not plain text. Save it as UTF-8 text or "
                        f"CSV, or name its encoding with {option('encoding')}."
                    )
                if UNDECODED.search(line):
                    raise _not_valid(path, number, encoding)
                # Joined files have a byte-order mark each, and macOS may keep accents apart.
                yield unicodedata.normalize("NFC", line.lstrip("\ufeff"))
    except LookupError:
        raise CourseError(f"There is no encoding called {encoding!r}.") from None
    except UnicodeError:  # UTF-16 and UTF-32 fail a little ahead of the line that is being read
        raise _not_valid(path, f"{number + 1} or later", encoding) from None


def _not_valid(path: Path, line: object, encoding: str) -> CourseError:
    return CourseError(
        f"{path}, line {line}: this is not valid {encoding}. Save the file as UTF-8, or name its "
        f"encoding with {option('encoding')}."
    )


def encoding_of(path: Path, named: str | None = None) -> str:
    """The encoding that the user named, or else the one that the file's bytes suggest."""
    if not path.is_file():
        raise CourseError(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}.")
    with path.open("rb") as file:
        for start, kind in NOT_TEXT.items():
            if file.peek(8).startswith(start):
                raise CourseError(
                    f"{path}: this is {kind}, not plain text. Unpack it, or save it as text or CSV."
                )
        if named:
            return named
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
    notice(f"{path} is not UTF-8. Reading it as Windows-1252; {option('encoding')} names another.")
    return "cp1252"


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Every line, blank ones too, so that results can be matched to the file by line number."""
    text = read_text(path, encoding)
    return [line.strip() for line in text.removesuffix("\n").split("\n")] if text else []
