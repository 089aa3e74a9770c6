"""Reuters' news stories of 1987, with their headlines and topics."""

import re
from functools import cache
from typing import NamedTuple
from xml.sax.saxutils import unescape

from tutorial_lib.data.corpora import SentencePair
from tutorial_lib.data.downloads import fetch
from tutorial_lib.data.splits import Splits, identity, shuffled

HELD_OUT = 500
OPENING_WORDS = 20  # stories that share so many first words are versions of one story
_TICKER = re.compile(r"\s*<[A-Z.]{1,8}>")  # a company's symbol on the stock exchange
_TABLE = re.compile(r"\bvs\b|\S {3,}\S")


class Story(NamedTuple):
    text: str
    headline: str
    topics: list[str]


def _plain(text: str) -> str:
    return " ".join(re.sub("[<>]", "", _TICKER.sub("", text)).split())


def parse_story(raw: str, topics: list[str]) -> Story | None:
    """The paragraphs of prose. None for a table of earnings, or a flash that is all headline."""
    headline, _, body = unescape(raw).partition("\n")
    paragraphs = re.split(r"\n {6}", body.strip())
    prose = [p for p in paragraphs if p.rstrip().endswith((".", '"')) and not _TABLE.search(p)]
    if prose[:1] != paragraphs[:1] or prose[0].isupper() or not headline.strip():
        return None
    return Story(_plain(" ".join(prose)), _plain(headline).lower(), topics)


@cache
def stories() -> Splits[Story]:
    """`test` is from the corpus's own test set, which is of later weeks. No story occurs twice."""
    root, seen = fetch("reuters"), set[bytes]()
    parts: dict[str, list[Story]] = {"test": [], "training": []}
    for line in sorted((root / "cats.txt").read_text(encoding="ascii").splitlines()):
        name, *topics = line.split()
        if story := parse_story((root / name).read_text(encoding="latin-1"), topics):
            opening = " ".join(story.text.split()[:OPENING_WORDS])
            if seen.isdisjoint(marks := {identity(story.headline), identity(opening)}):
                parts[name.partition("/")[0]].append(story)
            seen |= marks
    test, train = (shuffled(part, lambda story: story.headline) for part in parts.values())
    return Splits(train[HELD_OUT:], train[:HELD_OUT], test[:HELD_OUT])


def headlines() -> Splits[SentencePair]:
    """The first 70 words of each story, and its headline."""
    return stories().map(lambda s: SentencePair(" ".join(s.text.split()[:70]), s.headline))
