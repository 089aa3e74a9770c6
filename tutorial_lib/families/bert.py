"""BERT, and the heads that it shares with XLNet and UniLMv2."""

import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tutorial_lib.errors import CourseError
from tutorial_lib.families.adapter import (
    Adapter,
    Encoder,
    Family,
    Input,
    Prediction,
    Reading,
    only_blank,
    register,
)
from tutorial_lib.families.bert_weights import load_bert
from tutorial_lib.models import Bert, BertConfig, MaskedLM, SentenceClassifier, Tagger, outputs_for
from tutorial_lib.models.bert.inputs import Framed, frame, truncate, truncate_pair
from tutorial_lib.models.finetuning import Answer, SpanFinder, answer, subwords_of, word_logits
from tutorial_lib.text import markers_of
from tutorial_lib.text.characters import WORD_OR_SYMBOL

READING_LENGTH = 384  # of a window when answering a question, as in BERT's paper


class BareBert(Encoder):
    module = Bert


class MaskFiller(Encoder):
    module: Any = MaskedLM
    head, fills_blanks = "masked_word", True

    def logits(self, reading: Reading) -> Tensor:
        return self.model.logits(self.body(*self.inputs(reading))[0, only_blank(reading)])

    def predict(self, text: str) -> str:
        return Prediction.best_of(self.likeliest(text, 5))


class Classifier(Encoder):
    module, head = SentenceClassifier, "sentence"
    remedy, can_cut = "Cut it with --keep first or --keep last.", True

    def logits(self, reading: Reading) -> Tensor:
        return self.model(*self.inputs(reading))[0]

    def accepted(self, given: Input) -> Input:
        texts = given.split("\t", 1) if isinstance(given, str) else given
        if len(texts) != 2:
            return [str(super().accepted(given))]
        return [str(Adapter.accepted(self, text)) for text in texts]

    def row(self, length: int, text: str, second: str | None = None) -> Framed:
        """One text or two, cut to `length` tokens in all."""
        special, keep = markers_of(self.tokenizer), self.keep or "first"
        ids = self.tokenizer.encode(text)
        if second is None:
            return frame(special, truncate(ids, length - 2, keep))
        others = self.tokenizer.encode(second)
        a, b = truncate_pair(ids, others, length - len(frame(special, [], []).tokens))
        return frame(special, truncate(ids, len(a), keep), truncate(others, len(b), keep))

    def predict(self, texts: Sequence[str]) -> str:
        row = self.row(self.limit if self.keep else 10**9, *texts)
        self.require_fit(len(row.tokens))
        logits = outputs_for(self.model, [row])[0].float()
        if len(logits) == 1:
            return f"{logits[0]:.4f}"
        apart = getattr(self.model, "multi_label", False)
        probabilities = logits.sigmoid() if apart else logits.softmax(dim=-1)
        return Prediction.best_of(zip(self.model.labels, probabilities.tolist(), strict=True))


class WordTagger(Encoder):
    module, head, by_word = Tagger, "token", True

    def accepted(self, given: Input) -> Input:
        if isinstance(given, str):
            return WORD_OR_SYMBOL.findall(str(super().accepted(given)))
        return [str(Adapter.accepted(self, word)) for word in given]

    def predict(self, words: list[str]) -> str:
        self.require_fit(sum(map(len, subwords_of(self.tokenizer, words))), self.limit - 2)
        rows = word_logits(self.model, self.tokenizer, [words])[0].float().softmax(dim=-1).tolist()
        tags = [Prediction.best_of(zip(self.model.labels, row, strict=True)) for row in rows]
        prediction = Prediction(" ".join(map("{}/{}".format, words, tags)))
        prediction.words, prediction.tags = words, tags
        prediction.probabilities = [found.probabilities for found in tags]
        return prediction


class Answerer(Encoder):
    module, head = SpanFinder, "span"
    columns = ["question", "context"]

    def accepted(self, given: Input) -> Input:
        """A passage may have any length."""
        if not isinstance(given, str):
            return given if len(given) == 2 else super().accepted(given)
        found = re.match(r"(?s)([^\t]+)\t(.+)", given) or re.match(r"(?s)(.+?[?？؟])(.+)", given)
        if not found:
            raise CourseError("Give a question, then a tab or a question mark, then the passage.")
        return found.groups()

    def best_answer(self, question: str, passage: str) -> Answer:
        length = min(READING_LENGTH, self.limit)
        return answer(self.model, self.tokenizer, question, passage, length)

    def predict(self, texts: Sequence[str]) -> str:
        text, margin = self.best_answer(*texts)
        return text if self.model.threshold is None or margin > self.model.threshold else ""


TASK_HEADS = [Classifier, WordTagger, Answerer]
BERT_TYPES = {
    "bert": ("WordPiece", "Bert|DistilBert"),
    "distilbert": ("WordPiece", "Bert|DistilBert"),
    "roberta": ("BPE", "Roberta"),
    "xlm-roberta": ("Unigram", "XLMRoberta"),
}
BERT_HEADS: list[type[Adapter]] = [MaskFiller, *TASK_HEADS]
register(Family(BareBert, BertConfig, BERT_HEADS, BERT_TYPES, load_bert))
