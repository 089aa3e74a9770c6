"""Three tasks on Dutch newspaper text, the same for every pretrained model of lesson 17."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core.objective import Objective
from tutorial_lib.data import labelled
from tutorial_lib.data.formats import TaggedSentence
from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.models.bert.inputs import Framed
from tutorial_lib.models.contest import Contestant, draw_from, left_to_right
from tutorial_lib.models.finetuning import IGNORE, Example, Labelled, outputs_for
from tutorial_lib.models.heads import Tagger
from tutorial_lib.models.tagging import word_pieces
from tutorial_lib.progress import silenced
from tutorial_lib.text.markers import Tokenizer, markers_of
from tutorial_lib.training import Trainer
from tutorial_lib.training.baselines import by_previous_word, look_up_tags
from tutorial_lib.training.metrics import evaluate, frequency_loss
from tutorial_lib.training.scales import size_of
from tutorial_lib.training.scores import accuracy

TAGS, DIE_DAT, NEXT_TOKEN = "parts of speech", "die/dat", "next token"
PRONOUNS = ["dat", "die"]
Piece = tuple[int, int]  # a token, and its label


class Exam:
    """Each task fine-tunes its own copy of a model. Other `sentences` get no die/dat task."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        length: int,
        scale: str | None = None,
        sentences: Splits[TaggedSentence] | None = None,
    ) -> None:
        self.tokenizer, self.length, self.size = tokenizer, length, size_of("exam", scale)
        self.ids = markers_of(tokenizer).mask, len(tokenizer)
        news, few = sentences or labelled.dutch_tags("parts of speech"), self.size.examples or 0
        self.few, many = news.train[:few], news.train[: 20 * few]
        self.held_out = news.test[: self.size.held_out]
        self.tags = sorted(
            {tag for sentence in news.train + self.held_out for tag in sentence.tags}
        )
        self.tagging = self._tagged(self.few), self._tagged(self.held_out)
        self.choosing = None if sentences else (self._blanked(many), self._blanked(self.held_out))
        self.texts = [
            torch.tensor([row.tokens for row, _ in rows])
            for rows in (self._tagged(many), self.tagging[1])
        ]

    def scores(self, model: Any, seed: int = 0) -> dict[str, float]:
        """Accuracies in percent, and a loss in nats per token."""
        scores = {TAGS: self._accuracy(model, self.tags, *self.tagging, seed)}
        if self.choosing:
            scores[DIE_DAT] = self._accuracy(model, PRONOUNS, *self.choosing, seed)
        return scores | {NEXT_TOKEN: self._next_token_loss(model, seed)}

    def baselines(self) -> dict[str, float]:
        """Looking each word up, going by the previous token, and guessing tokens by frequency."""
        looked_up = look_up_tags(self.few, [sentence.words for sentence in self.held_out])
        wanted = [tag for sentence in self.held_out for tag in sentence.tags]
        scores = {TAGS: accuracy([tag for tags in looked_up for tag in tags], wanted)}
        if self.choosing:
            seen, asked = map(_after_each_token, self.choosing)
            before, pronouns = zip(*asked, strict=True)
            scores[DIE_DAT] = accuracy(by_previous_word(seen, before), pronouns)
        train, test = self.texts
        guessing = frequency_loss(train.flatten(), test[:, 1:], len(self.tokenizer))
        return scores | {NEXT_TOKEN: guessing}

    def _tagged(self, sentences: Sequence[TaggedSentence]) -> list[Example]:
        pieces: list[Piece] = []
        for words, tags in sentences:
            for (first, *rest), tag in zip(word_pieces(self.tokenizer, words), tags, strict=True):
                pieces += [(first, self.tags.index(tag)), *((piece, IGNORE) for piece in rest)]
        return self._windows(pieces)

    def _blanked(self, sentences: Sequence[TaggedSentence]) -> list[Example]:
        """The blank is [UNK], since only some of the models have met [MASK]."""
        pieces: list[Piece] = []
        blank = markers_of(self.tokenizer).unknown
        for word in (word.lower() for sentence in sentences for word in sentence.words):
            if word in PRONOUNS:
                pieces.append((blank, PRONOUNS.index(word)))
            else:
                pieces += [(piece, IGNORE) for piece in self.tokenizer.encode(word)]
        return [window for window in self._windows(pieces) if max(window[1]) != IGNORE]

    def _windows(self, pieces: list[Piece]) -> list[Example]:
        """As in pretraining: running text, of one length, without markers."""
        if len(pieces) < self.length:
            raise CourseError(f"Too little data: {len(pieces)} tagged tokens fill no window.")
        windows = torch.tensor(pieces).unfold(0, self.length, self.length).tolist()
        return [(Framed(tokens, [0] * self.length), labels) for tokens, labels in windows]

    def _fine_tune(self, model: Any, objective: Objective, seed: int) -> None:
        with silenced():
            Trainer(model, objective, self.size.plan(seed)).run()

    def _accuracy(
        self, model: Any, labels: list[str], train: list[Example], test: list[Example], seed: int
    ) -> float:
        torch.manual_seed(seed)
        tagger = Tagger(copy.deepcopy(model.encoder), labels)
        self._fine_tune(tagger, Labelled(train, self.size.batch, seed), seed)
        best = torch.stack(outputs_for(tagger, [row for row, _ in test])).argmax(dim=-1)
        asked = torch.tensor([answers for _, answers in test]) != IGNORE
        return 100 * float((best[asked] == _labels_in(test)).float().mean())

    def _next_token_loss(self, model: Any, seed: int) -> float:
        (train, test), writer = self.texts, copy.deepcopy(model)
        objective = Contestant(left_to_right, train, self.size.batch, self.ids)
        self._fine_tune(writer, objective, seed)
        batches = (left_to_right(draw_from(part, 1, *self.ids)) for part in test.split(64))
        return evaluate(writer, objective, (slots._asdict() for slots in batches))["loss"]


def _after_each_token(examples: Sequence[Example]) -> list[tuple[str, str]]:
    """For each blank, the token before it and the right pronoun."""
    return [
        (str(row.tokens[at - 1]) if at else "", PRONOUNS[label])
        for row, labels in examples
        for at, label in enumerate(labels)
        if label != IGNORE
    ]


def _labels_in(examples: Sequence[Example]) -> Tensor:
    return torch.tensor([label for _, labels in examples for label in labels if label != IGNORE])
