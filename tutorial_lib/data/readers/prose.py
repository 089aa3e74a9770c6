"""Running text, from a file, a table's column or a folder of either."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tutorial_lib.data.readers.folders import text_files
from tutorial_lib.data.readers.messages import option
from tutorial_lib.data.readers.tables import each_row, is_table
from tutorial_lib.data.readers.text import each_line, encoding_of
from tutorial_lib.progress import notice, silenced

LONGEST = 5000  # characters. A whole book on one line could be neither sampled nor held out
STRETCH = re.compile(rf"\S.{{0,{LONGEST - 1}}}(?<=\S)(?=\s|$)|\S{{1,{LONGEST}}}", re.DOTALL)


class Prose:
    """Each pass gives the same lines or cells, one at a time, and the first says what it read."""

    def __init__(self, path: Path, column: str = "text", encoding: str | None = None) -> None:
        self.path, self.column, self.files = path, column, text_files(path)
        self._named, self._told = encoding, False

    @cached_property
    def encodings(self) -> list[str]:
        return encodings_of(self.files, self._named)

    def __iter__(self) -> Iterator[str]:
        return (text for _, text in self.by_file())

    def by_file(self) -> Iterator[tuple[Path, str]]:
        count = empty = cut = 0
        for file, encoding in zip(self.files, self.encodings, strict=True):
            for text in self._texts_in(file, encoding):
                count, empty = count + bool(text), empty + (not text)
                cut += len(text) > LONGEST
                yield from ((file, stretch) for stretch in STRETCH.findall(text))
        if not self._told:
            self._tell(count, empty, cut)

    def _texts_in(self, file: Path, encoding: str) -> Iterator[str]:
        if is_table(file, self.column, encoding):
            return (text for _, (text,) in each_row(file, [self.column], encoding, ["text_column"]))
        return filter(None, map(str.strip, each_line(file, encoding)))

    def _tell(self, count: int, empty: int, cut: int) -> None:
        files = f"{len(self.files):,} files in " if self.path.is_dir() else ""
        report = f"Read {count:,} lines of text from {files}{self.path}."
        if empty:
            report += f" Skipped {empty:,} rows with an empty {self.column}."
        if cut:
            report += f" {cut:,} have over {LONGEST:,} characters, and count as several each."
        notice(report)
        self._told = True


def encodings_of(files: list[Path], named: str | None) -> list[str]:
    """Each file's own, with one notice for a whole folder."""
    with silenced(len(files) > 1):
        found = [encoding_of(file, named) for file in files]
    if len(files) > 1 and not named and (old := found.count("cp1252")):
        notice(
            f"{old:,} files, such as {files[found.index('cp1252')]}, are not UTF-8. Reading them "
            f"as Windows-1252; {option('encoding')} names another."
        )
    return found
