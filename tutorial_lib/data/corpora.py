"""The corpora of plain and of parallel text. NLTK's slower readers are not needed for them."""

import gzip
import re
from typing import NamedTuple

from tutorial_lib.data.downloads import fetch
from tutorial_lib.data.splits import Splits, split_corpus
from tutorial_lib.errors import CourseError
from tutorial_lib.text import join_words


class SentencePair(NamedTuple):
    source: str
    target: str


def longer_side(pair: SentencePair) -> int:
    """The length of the longer side, in words between spaces."""
    return max(len(pair.source.split()), len(pair.target.split()))


def brown() -> list[str]:
    """A million words of American English from 1961, one sentence to a string."""
    files = sorted(fetch("brown").glob("c[a-r][0-9][0-9]"))
    lines = [line.split() for file in files for line in file.read_text("ascii").split("\n")]
    return [join_words([tagged.rpartition("/")[0] for tagged in line]) for line in lines if line]


def europarl_days(language: str) -> list[list[str]]:
    """Debates of the European Parliament in one language: the sentences of each day."""
    root = fetch("europarl_raw")
    languages = sorted(path.name for path in root.iterdir() if path.is_dir())
    if language not in languages:
        raise CourseError(f"Europarl has no {language!r}. It has {', '.join(languages)}.")
    days = [file.read_text("utf-8").split("\n") for file in sorted((root / language).glob("ep-*"))]
    return [[join_words(line.split()) for line in lines if line.strip()] for lines in days]


def europarl(language: str) -> list[str]:
    """The same debates as one list of sentences."""
    return [sentence for day in europarl_days(language) for sentence in day]


def dutch() -> Splits[str]:
    """The Dutch debates, with 1,500 sentences in each held-out set."""
    return split_corpus(europarl("dutch"), str, 1500)


def gutenberg(book: str) -> list[str]:
    """A book's paragraphs, without the line breaks of the printed page."""
    books = {file.stem: file for file in fetch("gutenberg").glob("*.txt")}
    if book not in books:
        raise CourseError(f"There is no book {book!r}. The books are {', '.join(sorted(books))}.")
    paragraphs = re.split(r"\n\s*\n", books[book].read_text(encoding="latin-1"))
    return [" ".join(paragraph.split()) for paragraph in paragraphs if paragraph.strip()]


def french_english() -> Splits[SentencePair]:
    """ComTrans without repeated pairs. The held-out pairs have at most 20 words a side."""
    lines = (fetch("comtrans") / "alignment-en-fr.txt").read_text("latin-1").split("\n")
    texts = [join_words(line.split()) for line in lines]  # English, French, and a line of links
    pairs = list(dict.fromkeys(filter(all, map(SentencePair, texts[1::3], texts[0::3]))))
    return split_corpus(pairs, lambda pair: pair.source, 500, lambda pair: longer_side(pair) <= 20)


def captions() -> Splits[SentencePair]:
    """Multi30k's French and English captions, in its own three parts. The test is that of 2016."""
    folder = fetch("multi30k")

    def lines(name: str) -> list[str]:
        return gzip.decompress((folder / name).read_bytes()).decode("utf-8").splitlines()

    parts = "train", "val", "test_2016_flickr"
    return Splits(*([*map(SentencePair, lines(f"{p}.fr.gz"), lines(f"{p}.en.gz"))] for p in parts))
