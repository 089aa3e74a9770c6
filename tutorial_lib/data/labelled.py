"""The corpora that come with labels: for sentences, for words, for answers and for questions."""

import re
from itertools import islice
from operator import attrgetter
from typing import NamedTuple
from xml.etree import ElementTree

from tutorial_lib.data import splits
from tutorial_lib.data.corpora import SentencePair
from tutorial_lib.data.downloads import fetch
from tutorial_lib.data.readers import LabelledText, Question, TaggedSentence, read_squad
from tutorial_lib.data.splits import SENTENCE_END, Splits, letters, shuffled, split, split_corpus
from tutorial_lib.progress import quiet
from tutorial_lib.text import join_words

MAX_TAGGED_WORDS = 100  # the newspaper's tables of results are "sentences" of many hundreds
POLARITY = {"neg": "negative", "pos": "positive"}
REACH = 7  # words on each side of an answer
HELD_OUT_QUESTIONS = 500
_SPELLED_OUT = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "``": '"', "''": '"'}
_SPELLED_OUT |= {"-lcb-": "(", "-rcb-": ")", "--": "-", "`": "'"}  # braces are for answers


class Blank(NamedTuple):
    text: str  # with one [MASK]
    word: str

    def before(self, words: int = 1) -> str:
        return " ".join(self.text.split("[MASK]")[0].lower().split()[-words:])

    def after(self) -> str:
        return "".join(re.findall(r"\w+", self.text.split("[MASK]")[1].lower())[:1])


def blanks(sentences: list[str], words: list[str]) -> list[Blank]:
    """One question for each use of one of the `words` that does not begin with a capital."""
    return [
        Blank(f"{text[: found.start()]}[MASK]{text[found.end() :]}", found[0])
        for text in sentences
        for found in re.finditer(rf"(?<![\w-])({'|'.join(words)})(?![\w-])", text)
    ]


def sentiment() -> Splits[LabelledText]:
    """10,662 sentences from film reviews, half of them positive. 1,000 are in each held-out set."""
    rows = []
    for ending, label in POLARITY.items():
        file = fetch("sentence_polarity") / f"rt-polarity.{ending}"
        lines = file.read_text(encoding="utf-8").split("\n")
        rows += [LabelledText(join_words(line.split()), label) for line in lines if line.strip()]
    return split_corpus(shuffled(rows, lambda row: row.text), lambda row: row.text, 1000)


def long_reviews() -> list[LabelledText]:
    """2,000 whole film reviews, half of them positive, in a mixed order."""
    rows = [
        LabelledText(join_words(file.read_text(encoding="utf-8").split()), label)
        for folder, label in POLARITY.items()
        for file in sorted((fetch("movie_reviews") / folder).glob("*.txt"))
    ]
    return shuffled(rows, lambda row: row.text)


def entailment() -> Splits[LabelledText]:
    """The first three RTE challenges. The third's own test set is `test`."""

    def read(name: str) -> list[LabelledText]:
        rows = []
        for pair in ElementTree.parse(fetch("rte") / f"{name}.xml").iter("pair"):
            follows = pair.get("entailment", pair.get("value")) in ("YES", "TRUE")
            text, claim = (" ".join(pair.findtext(part, "").split()) for part in "th")
            rows.append(LabelledText(text, "follows" if follows else "does not follow", claim))
        return shuffled(rows)

    earlier = [row for n in "12" for part in ("dev", "test") for row in read(f"rte{n}_{part}")]
    return Splits(shuffled(earlier), read("rte3_dev"), read("rte3_test"))


def dutch_tags(kind: str) -> Splits[TaggedSentence]:
    """CoNLL-2002's three Dutch sets in a mixed order, with "entities" or "parts of speech"."""
    column = {"parts of speech": 1, "entities": 2}[kind]

    def read(name: str) -> list[TaggedSentence]:
        text, sentences = (fetch("conll2002") / name).read_text(encoding="utf-8"), []
        for block in re.split(r"\n\s*\n", text):
            rows = [line.split(" ") for line in block.split("\n")]
            rows = [row for row in rows if len(row) == 3 and row[0] not in ("", "-DOCSTART-")]
            for start in range(0, len(rows), MAX_TAGGED_WORDS):
                part = rows[start : start + MAX_TAGGED_WORDS]
                sentences.append(TaggedSentence([r[0] for r in part], [r[column] for r in part]))
        # By place and not by text, which would bring all the copies of a line together.
        return [sentences[i] for i in shuffled(range(len(sentences)))]

    return Splits(read("ned.train"), read("ned.testa"), read("ned.testb"))


def split_by_article(questions: list[Question], origin: object = "XQuAD") -> Splits[Question]:
    """An article is never divided, and two that share a passage count as one."""
    asked, article = attrgetter("question"), attrgetter("article")

    def passage(question: Question) -> str:
        return splits.wording(question.passage)

    mixed = shuffled(questions, asked)
    enough = len(splits.grouped(mixed, article, passage)) >= splits.MIN_DIFFERENT
    parts = split(mixed, article if enough else passage, 50, f"passages in {origin}", passage)
    return Splits(parts.train, shuffled(parts.dev, asked), shuffled(parts.test, asked))


def xquad() -> Splits[Question]:
    """1,190 English questions on 48 Wikipedia articles, four of them in each held-out set."""
    file = fetch("xquad") / "xquad.en.json"
    with quiet():
        return split_by_article(read_squad(file, "utf-8"))


def with_swapped_passages(questions: list[Question]) -> list[Question]:
    """Unanswerable questions: each gets another passage of its article, without its answer."""
    swapped = []
    for question in questions:
        others = {q.passage for q in questions if q.article == question.article}
        others = {p for p in others if not any(a.lower() in p.lower() for a in question.answers)}
        if others := others - {question.passage}:
            passage = shuffled(sorted(others), lambda p: question.question + p)[0]  # noqa: B023
            swapped.append(question._replace(passage=passage, answers=[], start=-1))
    return swapped


def marked_pair(question: Question) -> SentencePair:
    """The words around the answer in its sentence, with the answer in { braces }."""
    passage = question.passage.translate(str.maketrans("{}", "()"))
    start, end = question.start, question.start + len(question.answers[0])
    breaks = [found.end() for found in SENTENCE_END.finditer(passage)]
    first = max((at for at in breaks if at <= start), default=0)
    last = min((at for at in breaks if at >= end), default=len(passage))
    before, after = passage[first:start].split()[-REACH:], passage[end:last].split()[:REACH]
    source = " ".join([*before, "{", *passage[start:end].split(), "}", *after])
    return SentencePair(source, question.question)


def marked_pairs(questions: Splits[Question]) -> Splits[SentencePair]:
    return Splits(*([marked_pair(q) for q in part if q.answers] for part in questions.parts()))


def _plain_pairs(part: str) -> list[SentencePair]:
    def read(side: str) -> list[str]:
        text = (fetch("squad-questions") / f"{side}-{part}.txt").read_text(encoding="utf-8")
        lines = text.strip().split("\n")
        return [join_words([_SPELLED_OUT.get(w, w) for w in line.split()]) for line in lines]

    pairs = [SentencePair(*pair) for pair in zip(read("src"), read("tgt"), strict=True)]
    return shuffled(pairs, lambda pair: pair.target)


def plain_pairs() -> Splits[SentencePair]:
    """Du et al.'s sentences and questions from SQuAD. We train on their "test" and hold out "dev".

    XQuAD was drawn from the same articles as their "dev", so its sentences are not held out.
    """
    in_xquad = letters(" ".join(sorted({q.passage for part in xquad().parts() for q in part})))
    fresh = (pair for pair in _plain_pairs("dev") if letters(pair.source) not in in_xquad)
    dev = list(islice(fresh, HELD_OUT_QUESTIONS))
    return Splits(_plain_pairs("test"), dev, list(islice(fresh, HELD_OUT_QUESTIONS)))
