import pytest

from tutorial_lib.data import labelled, reuters
from tutorial_lib.data.downloads import available
from tutorial_lib.data.readers import Question
from tutorial_lib.data.splits import identity

STORY = """ACME &lt;ACM> BUYS MILL
  Acme Inc &lt;ACM.N> said it
  bought &lt;Old Mill &amp; Co>.
      Shr 10 cts vs 8 cts.
      It gave no price.
"""


def test_a_story_keeps_its_prose_and_loses_its_tables_and_tickers():
    text = "Acme Inc said it bought Old Mill & Co. It gave no price."
    assert reuters.parse_story(STORY, ["acq"]) == (text, "acme buys mill", ["acq"])


@pytest.mark.parametrize(
    "raw",
    [
        "ACME 4TH QTR\n  Shr 10 cts vs 8 cts\n      Net 5 vs 4\n",
        "UP.\n\n  UP.\n",
        "UP\n",
        "\n  Up.",
    ],
)
def test_tables_and_flashes_are_no_stories(raw):
    assert reuters.parse_story(raw, []) is None


def test_no_story_occurs_twice():
    splits = reuters.stories()
    every = [*splits.train, *splits.dev, *splits.test]
    assert (len(splits.dev), len(splits.test)) == (500, 500) and len(splits.train) > 4000
    assert len({identity(s.headline) for s in every}) == len(every)
    assert len({identity(s.text) for s in every}) == len(every)


def test_the_answer_is_marked_where_it_stands_in_its_sentence():
    passage = "Rome fell. Then {old} Rome rose again. Nobody saw it."
    question = Question("", passage, "What rose?", ["Rome"], passage.rindex("Rome"))
    source, target = labelled.marked_pair(question)
    assert (source, target) == ("Then (old) { Rome } rose again.", "What rose?")


def test_no_held_out_question_is_trained_on():
    if not (available("xquad") and available("squad-questions")):
        pytest.skip("The optional SQuAD files are not here.")
    plain, marked = labelled.plain_pairs(), labelled.marked_pairs(labelled.xquad())
    trained = {identity(pair.target) for pair in [*plain.train, *marked.train]}
    assert len(plain.train) == 11_877 and len(plain.test) == 500
    assert not trained & {identity(pair.target) for pair in [*plain.test, *marked.test]}
    assert not any("-lrb-" in pair.source or "{" in pair.source for pair in plain.train)
