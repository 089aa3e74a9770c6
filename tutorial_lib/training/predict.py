"""One prediction for each text, from whichever kind of model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tutorial_lib.core.tokens import END
from tutorial_lib.errors import CourseError
from tutorial_lib.models import tagging
from tutorial_lib.models.bert.cloze import fill_mask
from tutorial_lib.models.blanks import fill_blanks, fill_blanks_in_order
from tutorial_lib.models.ernie.typed import likeliest
from tutorial_lib.models.finetuning import outputs_for
from tutorial_lib.models.gpt_inference import continue_all
from tutorial_lib.models.ranking import best_ends
from tutorial_lib.pretrained.architectures import architecture_of
from tutorial_lib.progress import notice, progress
from tutorial_lib.text.names import Fact
from tutorial_lib.training.tasks import classify, seq2seq, span, translate

MAX_SOURCE_PIECES = 256  # beam search without a cache grows with the cube of the length
USUAL_COLUMNS = {
    "Transformer": ["source"],
    "Writer": ["source"],
    "SpanFinder": ["question", "context"],
    "TransE": [],  # its lines have tabs of their own
}
WORD = re.compile(r"\w[\w\u0300-\u036f]*(?:[-'’][\w\u0300-\u036f]+)*|\S")


@dataclass(frozen=True)
class _Predictor:
    model: Any
    tokenizer: Any
    max_new: int
    keep: str | None

    def translation(self, text: str) -> str:
        _require_fit(len(self.tokenizer.encode(text)), MAX_SOURCE_PIECES)
        return translate.translate(self.model, self.tokenizer, text)

    def continuation(self, text: str) -> str:
        prompt, end = self.tokenizer.encode(text), self.tokenizer.ids.get(b"<|endoftext|>", END)
        _require_fit(len(prompt), self.model.config.max_length - 1)
        room = min(self.max_new, self.model.config.max_length - len(prompt))
        [written] = continue_all(self.model, torch.tensor([prompt]), room, end)
        return self.tokenizer.decode(written)

    def blank(self, text: str) -> str:
        return fill_mask(self.model, self.tokenizer, text, top_k=1)[0][0]

    def blanks(self, text: str) -> str:
        return " ".join(fill_blanks(self.model, self.tokenizer, text))

    def blanks_in_order(self, text: str) -> str:
        return " ".join(fill_blanks_in_order(self.model, self.tokenizer, text))

    def writing(self, text: str) -> str:
        return seq2seq.write(self.model, self.tokenizer, [text], self.keep)[0]

    def label(self, text: str) -> str:
        first, tab, second = text.partition("\t")
        texts, limit = (first, second if tab else None), self.model.encoder.config.max_length
        if self.keep is None:
            whole = classify.framed(self.tokenizer, *texts, 10**9, "first")
            _require_fit(len(whole.tokens), limit, "Cut it with --keep first or --keep last.")
        row = classify.framed(self.tokenizer, *texts, limit, self.keep or "first")
        [logits] = outputs_for(self.model, [row])
        return self.model.labels[int(logits.argmax())] if len(logits) > 1 else f"{logits[0]:.4f}"

    def tags(self, text: str) -> str:
        words = WORD.findall(text)
        pieces = sum(map(len, tagging.word_pieces(self.tokenizer, words)))
        _require_fit(pieces, self.model.encoder.config.max_length - 2)
        [tags] = tagging.tag(self.model, self.tokenizer, [words])
        return " ".join(f"{word}/{tag}" for word, tag in zip(words, tags, strict=True))

    def answer(self, text: str) -> str:
        found = re.fullmatch(r"(.+?)\t(.+)", text) or re.fullmatch(r"(.+?\?)(.+)", text)
        if not found:
            raise CourseError("Give a question, then a tab or a question mark, then the passage.")
        return span.said(self.model, span.read(self.model, self.tokenizer, found[1], found[2]))

    def with_entities(self, text: str) -> str:
        return likeliest(self.model, self.tokenizer, text, top_k=1)[0][0]

    def missing_end(self, text: str) -> str:
        parts = [part.strip() for part in text.split("\t" if "\t" in text else "|")]
        if len(parts) != 3 or parts[::2].count("?") != 1:
            raise CourseError("Write HEAD | RELATION | ? or ? | RELATION | TAIL. Tabs do too.")
        return best_ends(self.model, self.tokenizer, Fact(*parts), top_k=1)[0]

    def method(self) -> Callable[[str], str]:
        methods = {
            "Transformer": self.translation,
            "GPT": self.continuation,
            "MaskedLM": self.blank,
            "PermutationLM": self.blanks,
            "PseudoMaskedLM": self.blanks_in_order,
            "Writer": self.writing,
            "SentenceClassifier": self.label,
            "Tagger": self.tags,
            "SpanFinder": self.answer,
            "TransE": self.missing_end,
            "ErniePretrainer": self.with_entities,
            "MentionClassifier": self.with_entities,
        }
        if architecture_of(self.model) not in methods:
            raise CourseError("This encoder has no head. Give it one with `course train --init`.")
        return methods[architecture_of(self.model)]


def _require_fit(
    pieces: int, limit: int, remedy: str = "Split it into sentences, one to a line."
) -> None:
    if pieces > limit:
        raise CourseError(
            f"{pieces:,} pieces is more than this model's limit of {limit:,}. {remedy}"
        )


def _tell_of_cuts(model: Any, tokenizer: Any, read: Sequence[str], written: Sequence[str]) -> None:
    reads, writes = model.source_length, model.target_length
    if count := sum(len(tokenizer.encode(text)) > reads for text in read):
        notice(f"This model reads the {model.keep} {reads} tokens. Texts with more: {count:,}.")
    if count := sum(len(tokenizer.encode(text)) >= writes for text in written):
        notice(f"This model stops after {writes} tokens. Outputs that may be cut off: {count:,}.")


def columns_for(model: Any, text_column: str | None, pair_column: str | None) -> list[str]:
    """The columns of a table that make one input: those named, or those that training reads."""
    usual = USUAL_COLUMNS.get(architecture_of(model), ["text"])
    first = [text_column] if text_column else usual[:1]
    return first + ([pair_column] if pair_column else usual[1:])


def predict(
    model: Any,
    tokenizer: Any,
    inputs: Mapping[str, str],
    max_new: int = 20,
    keep: str | None = None,
) -> list[str]:
    """Whatever the model is for: a translation, a label, an answer. An empty text gives "".

    `inputs` has each text under its place, which an error names.
    """
    predict_one, predictions = _Predictor(model, tokenizer, max_new, keep).method(), []
    for place, text in progress(inputs.items(), "predicting", disable=len(inputs) < 20):
        try:
            predictions.append(predict_one(text) if text.strip() else "")
        except CourseError as error:
            raise CourseError(f"{place}: {error}") from None
    if architecture_of(model) == "Writer":
        _tell_of_cuts(model, tokenizer, [] if keep else list(inputs.values()), predictions)
    return predictions
