"""The names in a knowledge graph, and their ids. They are to facts what a tokenizer is to text."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from tutorial_lib.errors import CourseError


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str


class Names:
    """Entities and relations are numbered apart, each from 0."""

    def __init__(self, entities: Iterable[str], relations: Iterable[str]) -> None:
        self.entities, self.relations = list(entities), list(relations)
        self._entity_ids = {name: i for i, name in enumerate(self.entities)}
        self._relation_ids = {name: i for i, name in enumerate(self.relations)}

    @classmethod
    def of(cls, facts: Sequence[Fact]) -> "Names":
        entities = {name for head, _, tail in facts for name in (head, tail)}
        return cls(sorted(entities), sorted({fact.relation for fact in facts}))

    def entity(self, name: str) -> int:
        return id_of(name, self._entity_ids, "entity")

    def relation(self, name: str) -> int:
        return id_of(name, self._relation_ids, "relation")

    def encode(self, facts: Iterable[Fact]) -> Int[Tensor, "fact 3"]:
        rows = [(self.entity(h), self.relation(r), self.entity(t)) for h, r, t in facts]
        return torch.tensor(rows, dtype=torch.long).view(-1, 3)


def id_of(name: str, ids: dict[str, int], what: str) -> int:
    if name not in ids:
        close = get_close_matches(name, [known for known in ids if known[:1] == name[:1]])
        hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
        raise CourseError(f"The graph has no {what} called {name[:80]!r}.{hint}")
    return ids[name]


def tidied(name: str) -> str:
    """Names that look the same should be one entity, whatever their spaces and accents are."""
    return " ".join(unicodedata.normalize("NFC", name).split())
