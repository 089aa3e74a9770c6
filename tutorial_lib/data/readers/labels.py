"""Labels and relations, which people type by hand and so spell in several ways."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from tutorial_lib.progress import notice
from tutorial_lib.text.names import tidied


def _loosely(label: str) -> str:
    return tidied(unicodedata.normalize("NFKC", label)).casefold().removesuffix(".")


def one_spelling(labels: Iterable[str], noun: str) -> list[str]:
    """Labels that differ only in case, spacing or a full stop become the commonest of them."""
    typed = [tidied(label) for label in labels]
    commonest: dict[str, str] = {}
    usual = {}
    for label, _ in Counter(typed).most_common():
        usual[label] = commonest.setdefault(_loosely(label), label)
        if usual[label] != label:
            notice(f"The {noun} {label!r} counts as {usual[label]!r}.")
    return [usual[label] for label in typed]
