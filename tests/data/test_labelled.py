from collections import Counter

import pytest

from tutorial_lib.data import corpora, labelled
from tutorial_lib.data.downloads import available
from tutorial_lib.data.readers import Question
from tutorial_lib.data.splits import identity


def test_die_and_dat_are_found_only_as_whole_words():
    cases = labelled.blanks(["Dat dier, dat die studie-dat nadat"], ["die", "dat"])
    assert cases == [
        ("Dat dier, [MASK] die studie-dat nadat", "dat"),
        ("Dat dier, dat [MASK] studie-dat nadat", "die"),
    ]
    assert [(case.before(2), case.after()) for case in cases] == [
        ("dat dier,", "die"),
        ("dier, dat", "studie"),
    ]


@pytest.mark.parametrize(
    ("read", "text_of", "held_out"),
    [(corpora.dutch, str, 1500), (labelled.sentiment, lambda row: row.text, 1000)],
)
def test_no_held_out_text_is_trained_on(read, text_of, held_out):
    train, dev, test = ({identity(text_of(row)) for row in part} for part in vars(read()).values())
    assert len(dev) == len(test) == held_out and not train & (dev | test) and not dev & test


@pytest.mark.parametrize(
    "read",
    [
        corpora.dutch,
        corpora.french_english,
        labelled.sentiment,
        labelled.entailment,
        lambda: labelled.dutch_tags("entities"),
    ],
)
def test_accents_are_decoded_rightly(read):
    text = str(read())
    assert "é" in text and "Ã©" not in text and "\ufffd" not in text


def test_the_corpora_have_their_published_sizes():
    assert sum(map(len, vars(labelled.sentiment()).values())) == 10_662 - 1  # a held-out twin
    assert Counter(r.label for r in labelled.long_reviews()) == {"negative": 1000, "positive": 1000}
    rte = labelled.entailment()
    assert sum(map(len, vars(rte).values())) == 4167
    assert Counter(row.label for row in rte.test) == {"follows": 410, "does not follow": 390}
    tags = Counter(
        tag for sentence in labelled.dutch_tags("entities").test for tag in sentence.tags
    )
    assert sum(n for tag, n in tags.items() if tag.startswith("B-")) == 3941


@pytest.mark.parametrize("articles", [3, 30])
def test_a_passage_is_never_on_both_sides_of_a_split(articles):
    rows = [Question(f"a{i % articles}", f"p{i % 60}", f"q{i}", ["p"], 0) for i in range(180)]
    parts = vars(labelled.split_by_article(rows)).values()
    assert all(parts) and sorted(sum(parts, [])) == sorted(rows)
    assert sum(len({q.passage for q in part}) for part in parts) == 60
    assert articles == 3 or sum(len({q.article for q in part}) for part in parts) == 30


def test_a_swapped_passage_is_from_the_same_article_and_lacks_the_answer():
    asked = Question("a", "Bees hum.", "What hums?", ["Bees"], 0)
    others = [asked._replace(passage=p, answers=["."]) for p in ("Ask the bees.", "Ants march.")]
    elsewhere = asked._replace(article="b", passage="Far away.")
    swapped = labelled.with_swapped_passages([asked, *others, elsewhere])
    assert swapped == [Question("a", "Ants march.", "What hums?", [], -1)]


def test_something_optional_that_cannot_be_had_costs_one_line(empty_cache, capsys):
    assert not available("xquad")
    assert capsys.readouterr().err.count("\n") == 1
