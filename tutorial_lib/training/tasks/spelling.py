"""What a vocabulary loses of a user's text, and what can be given back."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import fmean

from tutorial_lib.data.parallel import join_words
from tutorial_lib.progress import notice
from tutorial_lib.text.characters import ACCENTS, IDEOGRAPHS
from tutorial_lib.text.markers import Tokenizer, markers_of
from tutorial_lib.text.wordpiece import WordPiece

SAMPLE, TOLERATED = 300, 0.01
REMEDY = "--init bert-base-multilingual-cased spells most languages."
_NO_SPACE = (
    r"(?<=\d[.:]) (?=\d)",  # 7.8
    r"(?<!\d{4},)(?<=\d,) (?=\d{3}\b)",  # 1,200, but not 1987, 500
    r"(?<=\b[a-z]\.) (?=[a-z]\.)",  # u.s.
    f"(?<=[{IDEOGRAPHS}]) | (?=[{IDEOGRAPHS}])",
)


def tell_of_unknowns(tokenizer: Tokenizer, texts: Sequence[str], what: str) -> None:
    unknown = markers_of(tokenizer).unknown
    lost = [index == unknown for text in texts[:SAMPLE] for index in tokenizer.encode(text)]
    if lost and fmean(lost) > TOLERATED:
        notice(f"This vocabulary cannot spell {fmean(lost):.0%} of the {what}' tokens. {REMEDY}")


def tell_of_accents(tokenizer: Tokenizer, targets: Sequence[str]) -> None:
    marked = [re.search(f"[{ACCENTS}]", unicodedata.normalize("NFD", text)) for text in targets]
    if getattr(tokenizer, "lowercase", False) and (share := fmean(map(bool, marked))) > TOLERATED:
        notice(f"{share:.0%} of the targets have accents, which this vocabulary drops. {REMEDY}")


def as_text(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
    """Decode. WordPiece forgets where the spaces were, so we guess: 7.8, and not 7 . 8."""
    text = tokenizer.decode(index for index in ids if index < len(tokenizer)).strip()
    if not isinstance(tokenizer, WordPiece):
        return text
    text = re.sub("|".join(_NO_SPACE), "", join_words(text.split()))
    text = re.sub(r"(?<=\w) ([-/]|'(?= (?:re|m|ll|ve|d)\b)) (?=\w)", r"\1", text)
    return unicodedata.normalize("NFC", text)
