"""Graphs as lists of facts: WordNet's, WN18RR's or a user's own."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tutorial_lib.data import wordnet
from tutorial_lib.data.fetch import fetch
from tutorial_lib.data.readers.triples import UNNAMED, read_facts
from tutorial_lib.data.splits import Splits, require_enough
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice
from tutorial_lib.text.names import Fact

PARTS = (("train",), ("valid", "dev", "validation"), ("test",))


def split_facts(facts: list[Fact], most: int, origin: object) -> Splits[Fact]:
    """Hold out up to a tenth, or `most`, for each of `dev` and `test`.

    A held-out fact is the only one between its two entities, so no reversed copy gives it away.
    Both keep some other fact, without which they would have nothing to learn a vector from.
    """
    require_enough(len(facts), f"facts in {origin}")
    links = Counter(name for head, _, tail in facts for name in (head, tail))
    between = Counter(frozenset((head, tail)) for head, _, tail in facts)
    held_out: list[Fact] = []
    for fact in sorted(facts, key=lambda f: hashlib.sha256("\t".join(f).encode()).digest()):
        ends = frozenset((fact.head, fact.tail))
        if len(ends) == 2 and between[ends] == 1 and min(links[name] for name in ends) > 1:
            held_out.append(fact)
            links.subtract(ends)
            if len(held_out) == 2 * min(most, len(facts) // 10):
                break
    if not held_out:
        raise CourseError(
            f"No fact in {origin} can be held out: each is an entity's only one, or shares both "
            "entities with another. Give a folder with train, valid and test files."
        )
    chosen = set(held_out)
    return Splits([f for f in facts if f not in chosen], held_out[1::2], held_out[::2])


def _in_folder(folder: Path, encoding: str | None, columns: Sequence[str]) -> Splits[Fact]:
    parts = []
    for stems in PARTS:
        files = sorted(file for file in folder.iterdir() if file.stem.casefold() in stems)
        if len(files) > 1 or not (files or "valid" in stems):
            found = " and ".join(file.name for file in files) or "none"
            raise CourseError(f"{folder} needs one file such as {stems[0]}.txt, and has {found}.")
        parts.append(read_facts(files[0], encoding, columns) if files else [])
    train, dev, test = parts
    held_out = {*dev, *test}
    kept = [fact for fact in train if fact not in held_out]
    if len(kept) < len(train):
        notice(f"{len(train) - len(kept):,} training facts are also held out, and are not used.")
    if not kept:
        raise CourseError(f"{folder}: train needs facts of its own.")
    return Splits(kept, dev, test)


def graph(
    data: str | None = None, encoding: str | None = None, columns: Sequence[str] = UNNAMED
) -> Splits[Fact]:
    """WordNet, which is the default, or "wn18rr", or a file of facts, or a folder of three."""
    if data in (None, "wordnet"):
        return split_facts(wordnet.nouns().facts, 1000, "WordNet")
    return graph_in(_path_of(str(data)), encoding, columns)


def graph_in(path: Path, encoding: str | None, columns: Sequence[str]) -> Splits[Fact]:
    if path.is_dir():
        return _in_folder(path, encoding, columns)
    return split_facts(read_facts(path, encoding, columns), 3000, path)


def graph_facts(
    data: str, encoding: str | None = None, columns: Sequence[str] = UNNAMED
) -> list[Fact]:
    """All the facts of a file, or a folder's training facts."""
    if (path := _path_of(data)).is_dir():
        return _in_folder(path, encoding, columns).train
    return read_facts(path, encoding, columns)


def _path_of(data: str) -> Path:
    return fetch(data) if data == "wn18rr" else Path(data)
