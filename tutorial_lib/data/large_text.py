"""Split a text file of any size, holding only a sample of its lines in memory."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tutorial_lib.data.readers import each_line, encoding_of
from tutorial_lib.data.splits import MIN_DIFFERENT, Splits, identity, split

SAMPLE_CHARACTERS = 5_000_000  # enough to grow a vocabulary from


@dataclass(frozen=True)
class Text:
    """If there is a `whole`, it reads all the training lines, and `splits.train` is a sample."""

    splits: Splits[str]
    whole: Callable[[], Iterator[str]] | None = None
    lines: int = 0  # how many `whole` gives
    digest: str = ""  # of the file


def _rank(line: str) -> int:
    return int.from_bytes(identity(line))


def lowest_ranked(lines: Iterable[str], characters: int) -> tuple[list[str], Counter[int], int]:
    """The different lines that `split` would put first, how often each rank came, and the total.

    A rank is a hash of the line, so these are a fair sample of the whole.
    """
    kept: list[tuple[int, str]] = []  # a heap, with the highest rank on top
    counts: Counter[int] = Counter()
    ceiling, total = 2**256, 0
    for line in lines:
        total += 1
        if (rank := _rank(line)) >= ceiling:
            continue
        counts[rank] += 1
        if counts[rank] == 1:
            heapq.heappush(kept, (-rank, line))
            characters -= len(line)
        while characters < 0 and len(kept) > MIN_DIFFERENT:
            negated, dropped = heapq.heappop(kept)
            ceiling, characters = -negated, characters + len(dropped)
            del counts[ceiling]
    return [line for _, line in sorted(kept, reverse=True)], counts, total


def read_large_text(path: Path, encoding: str | None, most_held_out: int) -> Text:
    chosen = encoding_of(path, encoding)

    def lines() -> Iterator[str]:
        return filter(None, map(str.strip, each_line(path, chosen)))

    sample, counts, total = lowest_ranked(lines(), SAMPLE_CHARACTERS)
    splits = split(sample, str, most_held_out, f"lines in {path}")
    held_out = {_rank(line) for line in [*splits.dev, *splits.test]}

    def whole() -> Iterator[str]:
        return (line for line in lines() if _rank(line) not in held_out)

    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return Text(splits, whole, total - sum(counts[rank] for rank in held_out), digest)
