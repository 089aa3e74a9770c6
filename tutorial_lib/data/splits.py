"""Split a corpus three ways, by its text alone."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tutorial_lib.errors import CourseError

MIN_DIFFERENT = 20
Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Splits(Generic[Item]):
    """Learn from `train`, make every choice on `dev`, and only report on `test`."""

    train: list[Item]
    dev: list[Item]
    test: list[Item]

    def first(self, examples: int | None, held_out: int | None) -> "Splits[Item]":
        """At most so many for training, and for each held-out set. None is all."""
        return Splits(self.train[:examples], self.dev[:held_out], self.test[:held_out])

    def map(self, convert: Callable[[Item], Other]) -> "Splits[Other]":
        return Splits(*(list(map(convert, part)) for part in (self.train, self.dev, self.test)))


def letters(text: str) -> str:
    """The text without its case, spacing and punctuation."""
    return re.sub(r"\W+", "", text.casefold())


def identity(text: str) -> bytes:
    """The same for texts that differ only in case, spacing or punctuation."""
    return hashlib.sha256((letters(text) or text).encode("utf-8")).digest()


def shuffled(items: Sequence[Item], text_of: Callable[[Item], str] = str) -> list[Item]:
    """In an order that looks random, and is the same on every machine and for every seed."""
    return sorted(items, key=lambda item: identity(text_of(item)))


def require_enough(count: int, what: str) -> None:
    if count < MIN_DIFFERENT:
        raise CourseError(
            f"Too little data: {count} different {what}. Training and holding some out needs at "
            f"least {MIN_DIFFERENT}, and learning much needs hundreds or thousands."
        )


def split(
    items: Sequence[Item],
    text_of: Callable[[Item], str],
    most: int,
    what: str,
    eligible: Callable[[Item], bool] = lambda item: True,
) -> Splits[Item]:
    """Hold out a tenth of the different texts, or `most`, for each of `dev` and `test`.

    A held-out text never occurs in `train`, even in another case or with other punctuation.
    `train` keeps its order. `what` names the items in an error.
    """
    different = {identity(text_of(item)): item for item in items if eligible(item)}
    require_enough(len(different), what)
    order, count = sorted(different), min(most, len(different) // 10)
    test, dev = order[:count], order[count : 2 * count]
    held_out = {*test, *dev}
    train = [item for item in items if identity(text_of(item)) not in held_out]
    return Splits(train, [different[key] for key in dev], [different[key] for key in test])
