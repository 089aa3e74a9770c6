"""A graph's facts: a table with a header, three values on each line, or N-Triples."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from tutorial_lib.data.readers.labels import one_spelling
from tutorial_lib.data.readers.messages import option
from tutorial_lib.data.readers.records import each_record, is_json, plain
from tutorial_lib.data.readers.tables import TITLE_LINES, find_header, read_table
from tutorial_lib.data.readers.text import encoding_of, read_text, require_room
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice
from tutorial_lib.text.names import Fact, tidied

OPTIONS = ("source_column", "label_column", "target_column")
UNNAMED = ("source", "label", "target")  # those options' defaults
ENDS = [("head", "tail"), ("subject", "object"), ("source", "target"), ("from", "to")]
RELATIONS = ("relation", "predicate", "relationship", "property", "label", "type", "rel")
HEADERS = [(head, relation, tail) for head, tail in ENDS for relation in RELATIONS]
N_TRIPLE = re.compile(r"(<[^>]*>|_:\S+)\s+(<[^>]*>)\s+(\S.*?)\s*\.")
WAYS = ("N-Triples", "\t", ",", ";", "|", " ")


def read_facts(
    path: Path, encoding: str | None = None, columns: Sequence[str] = UNNAMED
) -> list[Fact]:
    """`columns` are the head's, the relation's and the tail's. Repeated facts are dropped."""
    require_room(path)
    encoding = encoding_of(path, encoding)
    if header := (_usual_header(path, encoding) if tuple(columns) == UNNAMED else columns):
        facts = [Fact(*row) for row in read_table(path, header, encoding, OPTIONS)]
    else:
        facts = _bare_facts(path, read_text(path, encoding))
        first = "".join(f" The first: {' | '.join(fact)[:120]}" for fact in facts[:1])
        notice(f"Read {len(facts):,} facts from {path}, as head, relation and tail.{first}")
    if not facts:
        raise CourseError(f"{path} has no facts.")
    heads, relations, tails = zip(*facts, strict=True)
    tidy = map(Fact, map(tidied, heads), one_spelling(relations, "relation"), map(tidied, tails))
    different = list(dict.fromkeys(tidy))
    if len(different) < len(facts):
        notice(f"{len(facts) - len(different):,} of them are repeats, and count once.")
    return different


def _usual_header(path: Path, encoding: str) -> Sequence[str] | None:
    if is_json(path, encoding):
        _, first = next(each_record(path, encoding), (1, {}))
        return next((names for names in HEADERS if set(names) <= first.keys()), HEADERS[0])
    return next((names for names in HEADERS if find_header(path, names, encoding)), None)


def _bare_facts(path: Path, text: str) -> list[Fact]:
    numbered = enumerate(text.split("\n"), start=1)
    lines = {n: line for n, line in numbered if line.strip() and not line.startswith(("# ", "```"))}
    top = list(lines.values())[:TITLE_LINES]
    way = max(WAYS, key=lambda way: sum(len(_cells(line, way)) == 3 for line in top))
    rows = {n: _cells(line, way) for n, line in lines.items() if line.replace(way, "").strip()}
    for index, (number, cells) in enumerate(rows.items()):
        is_header = index == 0 and len(cells) == 3 and _looks_like_a_header(cells, rows)
        if len(cells) != 3 or is_header:
            raise CourseError(
                f"{path}, line {number}: expected a head, a relation and a tail, separated by tabs "
                f"or commas, but found {lines[number][:80]!r}. Put # and a space before a title. "
                f"Name or number other columns with {', '.join(map(option, OPTIONS))}."
            )
    return [Fact(*cells) for cells in rows.values()]


def _looks_like_a_header(first: list[str], rows: dict[int, list[str]]) -> bool:
    """It calls a column "relation", and no other line has that word there."""
    named = [at for at, cell in enumerate(first) if plain(cell) in RELATIONS[:3]]
    return any(sum(row[at : at + 1] == [first[at]] for row in rows.values()) == 1 for at in named)


def _cells(line: str, way: str) -> list[str]:
    """A line's values, or none if one is empty."""
    if way == "N-Triples":
        return list(found.groups()) if (found := N_TRIPLE.fullmatch(line.strip())) else []
    if way in " \t":  # a quote is text here, unless a pair encloses the whole value
        cells = line.strip().split(None if way == " " else way)
        cells = [c[1:-1].replace('""', '"') if re.fullmatch('".+"', c) else c for c in cells]
    else:
        try:
            cells = next(
                csv.reader([line.strip().rstrip(way)], delimiter=way, skipinitialspace=True)
            )
        except csv.Error:
            return []
    cells = [cell.strip() for cell in cells]
    return cells if all(cells) else []
