"""What `course predict` is asked about. Empty inputs stay, so that the answers line up."""

from collections.abc import Sequence
from pathlib import Path

from tutorial_lib.data.readers.conll import read_conll
from tutorial_lib.data.readers.folders import text_files
from tutorial_lib.data.readers.prose import encodings_of
from tutorial_lib.data.readers.records import is_json
from tutorial_lib.data.readers.squad import read_squad
from tutorial_lib.data.readers.tables import NoSuchColumn, each_row, is_table
from tutorial_lib.data.readers.text import encoding_of, read_lines, read_text, require_room
from tutorial_lib.progress import notice

Inputs = dict[str, str]  # each text under its place, such as "reviews.csv, line 7"
CONLL = {".conll", ".conllu", ".iob", ".iob2", ".bio"}


def read_inputs(
    path: Path, columns: Sequence[str], encoding: str | None, as_table: bool = False
) -> Inputs:
    """A folder's files, a table's rows or a file's lines. Tabs join a row's `columns`."""
    if path.is_dir():
        require_room(path, files := text_files(path))
        texts = map(read_text, files, encodings_of(files, encoding))
        inputs = {str(file): _one_line(text) for file, text in zip(files, texts, strict=True)}
    else:
        require_room(path)
        inputs = _in_file(path, columns, encoding_of(path, encoding), as_table)
    empty = sum(not text for text in inputs.values())
    notice(f"Read {len(inputs):,} inputs from {path}." + f" {empty:,} are empty." * bool(empty))
    return inputs


def _one_line(text: str) -> str:
    return " ".join(text.replace("\t", " ").split("\n")).strip()


def _in_file(path: Path, columns: Sequence[str], encoding: str, as_table: bool) -> Inputs:
    if path.suffix.lower() in CONLL:
        sentences = enumerate(read_conll(path, encoding), start=1)
        return {f"{path}, sentence {n}": " ".join(s.words) for n, s in sentences}
    if not (columns and (as_table or is_table(path, columns[0], encoding))):
        return {f"{path}, line {n}": line for n, line in enumerate(read_lines(path, encoding), 1)}
    try:
        rows = list(
            each_row(path, columns, encoding, ["text_column", "pair_column"][: len(columns)])
        )
    except NoSuchColumn:
        if columns[0] != "question" or not is_json(path, encoding):
            raise
        questions = enumerate(read_squad(path, encoding), start=1)
        return {f"{path}, question {n}": _joined([q.question, q.passage]) for n, q in questions}
    return {f"{path}, line {n}": _joined(cells) for n, cells in rows}


def _joined(cells: Sequence[str]) -> str:
    return "\t".join(map(_one_line, cells)) if all(cells) else ""
