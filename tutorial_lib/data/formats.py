"""What one example of labelled data is: a text, a tagged sentence or a question."""

from typing import NamedTuple


class LabelledText(NamedTuple):
    text: str
    label: str
    second: str | None = None  # the other text of a pair

    def both_texts(self) -> str:
        return f"{self.text} {self.second or ''}"


class TaggedSentence(NamedTuple):
    words: list[str]
    tags: list[str]


class Question(NamedTuple):
    article: str
    passage: str
    question: str
    answers: list[str]  # all that count as right; none if the passage has no answer
    start: int  # where the first of them stands in the passage
