"""Words with a tag each: CoNLL's columns, CoNLL-U, or JSON Lines with two lists."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tutorial_lib.data.formats import TaggedSentence
from tutorial_lib.data.readers.messages import option, some_of, tell_of_labels
from tutorial_lib.data.readers.records import Record, as_cell, each_record, is_json, plain
from tutorial_lib.data.readers.tables import TITLE_LINES, Row
from tutorial_lib.data.readers.text import encoding_of, read_text, require_room
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice

WORDS = ("word", "words", "token", "tokens", "form", "text")
TAGS = ("label", "labels", "tag", "tags", "ner", "ner tag", "ner tags", "upos", "pos", "pos tags")
CONLLU_WIDTH, CONLLU_TAG = 10, 3
ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")


def read_conll(
    path: Path, encoding: str | None = None, word: str = "text", tag: str = "label"
) -> list[TaggedSentence]:
    """`word` and `tag` are headings, keys, or numbers from 1. The usual places need neither."""
    require_room(path)
    encoding = encoding_of(path, encoding)
    names = (WORDS if word == "text" else [plain(word)], TAGS if tag == "label" else [plain(tag)])
    if is_json(path, encoding):
        sentences = [_from_lists(path, *found, names) for found in each_record(path, encoding)]
    else:
        sentences = _from_columns(path, read_text(path, encoding).split("\n"), names)
    if not (sentences := [sentence for sentence in sentences if sentence.words]):
        raise CourseError(f"{path} has no tagged words.")
    words = sum(len(sentence.words) for sentence in sentences)
    notice(f"Read {words:,} words in {len(sentences):,} sentences from {path}.")
    tell_of_labels((tag for sentence in sentences for tag in sentence.tags), "tags")
    return sentences


def _remedy() -> str:
    return f"{option('text_column')} and {option('label_column')} choose the word and its tag."


def _from_lists(
    path: Path, number: int, record: Record, names: Sequence[Sequence[str]]
) -> TaggedSentence:
    lists = ([record[k] for k in keys if isinstance(record.get(k), list)] for keys in names)
    words, tags = (list(map(as_cell, found[0])) if found else None for found in lists)
    if words is None or tags is None or len(words) != len(tags) or not all([*words, *tags]):
        raise CourseError(
            f"{path}, line {number}: expected two lists of one length, such as tokens and tags, "
            f"with nothing empty in them. The keys are {some_of(list(record), 9)}. {_remedy()}"
        )
    return TaggedSentence(words, tags)


def _from_columns(
    path: Path, lines: list[str], names: Sequence[Sequence[str]]
) -> list[TaggedSentence]:
    rows = _rows(lines)
    widths = Counter(len(cells) for _, cells in rows if cells and not cells[0].startswith("#"))
    width = max(widths, key=widths.__getitem__, default=2)
    rows, headings = _below_the_top(path, _without_comments(rows, width), width, names)
    for number, cells in rows:
        if cells and (len(cells) != width or width < 2):
            raise CourseError(
                f"{path}, line {number}: expected {max(2, width)} columns, with a word and its "
                f"tag, but found {lines[number - 1][:80]!r}."
            )
    blocks = [list(group) for filled, group in groupby(rows, lambda r: bool(r[1])) if filled]
    if width == CONLLU_WIDTH:  # 1-2 is a contraction of the next two words, and 8.1 is unspoken
        blocks = [[r for r in b if not re.fullmatch(r"\d+[-.]\d+", r[1][0])] for b in blocks]
    word, tag = _places(path, blocks, headings, width, names)
    for number, cells in (row for block in blocks for row in block):
        if not (cells[word] and cells[tag]):
            raise CourseError(f"{path}, line {number}: the word or its tag is empty.")
    return [TaggedSentence(*([c[at] for _, c in block] for at in (word, tag))) for block in blocks]


def _rows(lines: list[str]) -> list[Row]:
    """Each line's cells. A line between sentences has none."""
    delimiter = max("\t,; ", key=lambda d: sum(_divides(d, line) for line in lines[:1000]))
    rows = [(number, _cells(line, delimiter)) for number, line in enumerate(lines, start=1)]
    rows = [(n, [] if cells[:1] == ["-DOCSTART-"] else cells) for n, cells in rows]
    if not any(cells for _, cells in rows[1::2]):  # an empty line follows every line
        return rows[::2]
    return rows


def _divides(delimiter: str, line: str) -> bool:
    return sum(bool(part.strip()) for part in line.split(delimiter)) > 1 and line[0] != "#"


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter in ",;":
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
        return cells if any(cells) else []
    tabs = "\t" in line.strip()
    cells = [cell.strip() for cell in line.split("\t" if tabs else " ") if cell.strip()]
    quoted = (re.fullmatch(r'"((?:[^"]|"")+)"', cell) if tabs else None for cell in cells)
    return [q[1].replace('""', '"') if q else cell for q, cell in zip(quoted, cells, strict=True)]


def _without_comments(rows: list[Row], width: int) -> list[Row]:
    """A comment stands above a sentence. But # is a word too, if its tag is one that recurs."""
    tags = {cells[-1] for _, cells in rows if cells and not cells[0].startswith("#")}
    kept: list[Row] = []
    for number, cells in rows:
        opens = cells and cells[0].startswith("#") and not (kept and kept[-1][1])
        if not (opens and (len(cells) != width or cells[-1] not in tags)):
            kept.append((number, cells))
    return kept


def _below_the_top(
    path: Path, rows: list[Row], width: int, names: Sequence[Sequence[str]]
) -> tuple[list[Row], list[str]]:
    """The rows without a title or a header, and the headings if there were any."""
    for index, (_, cells) in enumerate(rows[:TITLE_LINES]):
        headings = list(map(plain, cells))
        known = [set(usual) | set(asked) for usual, asked in zip((WORDS, TAGS), names, strict=True)]
        if len(cells) == width and all(wanted & set(headings) for wanted in known):
            return rows[index + 1 :], headings
    filled = [row for row in rows if row[1]]
    odd = [n for n, cells in filled if len(cells) != width or not ENTITY_TAG.fullmatch(cells[-1])]
    if 0 < len(odd) <= 3 < len(filled) / 3 and odd == [n for n, _ in filled[: len(odd)]]:
        notice(f"{path}, line {some_of(odd)}: skipped as a title, since it has no tag.")
        return [row for row in rows if row[0] > odd[-1]], []
    return rows, []


def _places(
    path: Path,
    blocks: list[list[Row]],
    headings: list[str],
    width: int,
    names: Sequence[Sequence[str]],
) -> list[int]:
    """The word's column and the tag's. A first column that counts the words is neither."""
    counted = width > 2 and all(cells[0].isdecimal() for block in blocks for _, cells in block)
    usual = int(counted), CONLLU_TAG if counted and width == CONLLU_WIDTH else width - 1
    places = []
    for asked, default in zip(names, usual, strict=True):
        if heading := next((name for name in asked if name in headings), None):
            places.append(headings.index(heading))
        elif asked in (WORDS, TAGS):
            places.append(default)
        elif asked[0].isdecimal() and 1 <= int(asked[0]) <= width:
            places.append(int(asked[0]) - 1)
        else:
            raise CourseError(f"{path}: none of its {width} columns is {asked[0]!r}. {_remedy()}")
    if width > 2 or places != [0, 1]:
        notice(f"Words are in column {places[0] + 1} and tags in {places[1] + 1}. {_remedy()}")
    return places
