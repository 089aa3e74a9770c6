import re
from pathlib import Path

import pytest

from tutorial_lib import CourseError
from tutorial_lib.data import corpora
from tutorial_lib.data.corpora import longer_side
from tutorial_lib.data.downloads import EXTRAS, NLTK_CORPORA, available
from tutorial_lib.text.characters import join_words


def letters(pair):
    return re.sub(r"\W", "", pair.source.lower())


def test_no_held_out_source_is_trained_on():
    splits = corpora.french_english()
    train, dev, test = (
        {letters(p) for p in part} for part in (splits.train, splits.dev, splits.test)
    )
    assert len(dev) == len(test) == 500 and len(train) > 30_000
    assert not (train & dev or train & test or dev & test)
    assert max(map(longer_side, splits.dev + splits.test)) == 20


def test_the_captions_have_their_published_sizes_and_french_is_the_source():
    if not available("multi30k"):
        pytest.skip("The optional captions are not here.")
    splits = corpora.captions()
    assert [len(part) for part in splits.parts()] == [29_000, 1014, 1000]
    assert splits.test[0].source.startswith("Un homme") and splits.test[0].target[:5] == "A man"


def test_brown_has_its_published_number_of_sentences():
    assert len(corpora.brown()) == 57_340


def test_punctuation_is_rejoined():
    words = ["l'", "Europe", "(", "oui", ")", ",", "a", "minute", "'", "s", "silence", "."]
    assert join_words(words) == "l'Europe (oui), a minute's silence."


def test_an_unknown_language_or_book_lists_the_known_ones():
    with pytest.raises(CourseError, match="dutch"):
        corpora.europarl("flemish")
    with pytest.raises(CourseError, match="austen-emma"):
        corpora.gutenberg("emma")


@pytest.mark.parametrize("name", [*NLTK_CORPORA, *EXTRAS])
def test_every_corpus_is_credited(name):
    credits = (Path(__file__).parents[2] / "data" / "README.md").read_text(encoding="utf-8")
    assert f"| `{name}` |" in credits
