"""Wording that the readers share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tutorial_lib.progress import in_notebook, notice

SHOWN = 5


def option(name: str) -> str:
    """A setting as the user would type it: a keyword in a notebook, and a flag in a terminal."""
    return f"{name}=" if in_notebook() else "--" + name.replace("_", "-")


def some_of(items: Sequence[object], most: int = SHOWN) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")


def tell_of_labels(labels: Iterable[str], what: str) -> None:
    """A wrong column or a misspelt label shows here at once."""
    counts = [f"{label[:30]!r} {count:,}" for label, count in Counter(labels).most_common()]
    notice(f"{len(counts):,} {what}: {some_of(counts, 12)}.")
