"""Sentences and the questions that people asked about them, from SQuAD."""

from collections.abc import Sequence
from itertools import islice

from tutorial_lib.data import labelled
from tutorial_lib.data.documents import SENTENCE_END
from tutorial_lib.data.fetch import fetch
from tutorial_lib.data.formats import Question
from tutorial_lib.data.parallel import SentencePair, join_words
from tutorial_lib.data.splits import Splits, letters, shuffled

REACH = 7  # words on each side of an answer
HELD_OUT = 500
_SPELLED_OUT = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "``": '"', "''": '"'}
_SPELLED_OUT |= {"-lcb-": "(", "-rcb-": ")", "--": "-", "`": "'"}  # braces are for answers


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


def unmarked(source: str) -> str:
    return " ".join(word for word in source.split() if word not in ("{", "}"))


def marked_pairs(splits: Splits[Question]) -> Splits[SentencePair]:
    def pairs(questions: Sequence[Question]) -> list[SentencePair]:
        return [marked_pair(question) for question in questions if question.answers]

    return Splits(pairs(splits.train), pairs(splits.dev), pairs(splits.test))


def _plain_pairs(part: str) -> list[SentencePair]:
    def read(side: str) -> list[str]:
        text = (fetch("squad-questions") / f"{side}-{part}.txt").read_text(encoding="utf-8")
        lines = text.strip().split("\n")
        return [join_words([_SPELLED_OUT.get(w, w) for w in line.split()]) for line in lines]

    pairs = [SentencePair(*pair) for pair in zip(read("src"), read("tgt"), strict=True)]
    return shuffled(pairs, lambda pair: pair.target)


def plain_pairs() -> Splits[SentencePair]:
    """Du et al.'s pairs, which have no answers. We train on their "test" and hold out "dev".

    XQuAD was drawn from the same articles as their "dev", so its sentences are not held out.
    """
    xquad = labelled.xquad()
    passages = {q.passage for q in [*xquad.train, *xquad.dev, *xquad.test]}
    in_xquad = letters(" ".join(sorted(passages)))
    fresh = (pair for pair in _plain_pairs("dev") if letters(pair.source) not in in_xquad)
    held_out = list(islice(fresh, 2 * HELD_OUT))
    return Splits(_plain_pairs("test"), held_out[:HELD_OUT], held_out[HELD_OUT:])
