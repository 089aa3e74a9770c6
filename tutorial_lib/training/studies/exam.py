"""Three tasks on Dutch newspaper text, the same for every pretrained model of lesson 17."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core.objective import Objective
from tutorial_lib.data import labelled
from tutorial_lib.data.formats import TaggedSentence
from tutorial_lib.models.bert.inputs import Framed
from tutorial_lib.models.contest import Contestant, draw_from, left_to_right
from tutorial_lib.models.finetuning import IGNORE, Example, Labelled, outputs_for
from tutorial_lib.models.heads import Tagger
from tutorial_lib.models.tagging import word_pieces
from tutorial_lib.progress import silenced
from tutorial_lib.text.markers import Tokenizer, markers_of
from tutorial_lib.training import Plan, Trainer
from tutorial_lib.training.baselines import look_up_tags
from tutorial_lib.training.metrics import evaluate, frequency_loss
from tutorial_lib.training.scales import size_of
from tutorial_lib.training.schedules import triangle
from tutorial_lib.training.scores import accuracy

TAGS, DIE_DAT, NEXT_TOKEN = "parts of speech", "die/dat", "next token"
PRONOUNS = ["dat", "die"]
Piece = tuple[int, int]  # a token, and its label


class Exam:
    """Each task fine-tunes its own copy of a model. `part` is "dev" while making choices."""

    def __init__(
        self, tokenizer: Tokenizer, length: int, scale: str | None = None, part: str = "test"
    ) -> None:
        self.tokenizer, self.length, self.size = tokenizer, length, size_of("exam", scale)
        self.ids = markers_of(tokenizer).mask, len(tokenizer)
        news, few = labelled.dutch_tags("parts of speech"), self.size.examples or 0
        self.few, many = news.train[:few], news.train[: 20 * few]
        self.held_out = getattr(news, part)[: self.size.held_out]
        self.tags = sorted(
            {tag for sentence in news.train + self.held_out for tag in sentence.tags}
        )
        self.tagging = self._tagged(self.few), self._tagged(self.held_out)
        self.choosing = self._blanked(many), self._blanked(self.held_out)
        self.texts = [
            torch.tensor([row.tokens for row, _ in rows])
            for rows in (self._tagged(many), self.tagging[1])
        ]

    def scores(self, model: Any, seed: int = 0) -> dict[str, float]:
        """Two accuracies in percent, and a loss in nats per token."""
        return {
            TAGS: self._accuracy(model, self.tags, *self.tagging, seed),
            DIE_DAT: self._accuracy(model, PRONOUNS, *self.choosing, seed),
            NEXT_TOKEN: self._next_token_loss(model, seed),
        }

    def baselines(self) -> dict[str, float]:
        """Looking each word up, always the commoner pronoun, and guessing tokens by frequency."""
        looked_up = look_up_tags(self.few, [sentence.words for sentence in self.held_out])
        wanted = [tag for sentence in self.held_out for tag in sentence.tags]
        seen, asked = (Counter(_labels_in(rows).tolist()) for rows in self.choosing)
        train, test = self.texts
        return {
            TAGS: accuracy([tag for tags in looked_up for tag in tags], wanted),
            DIE_DAT: 100 * asked[seen.most_common(1)[0][0]] / asked.total(),
            NEXT_TOKEN: frequency_loss(train.flatten(), test[:, 1:], len(self.tokenizer)),
        }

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
        windows = torch.tensor(pieces).unfold(0, self.length, self.length).tolist()
        return [(Framed(tokens, [0] * self.length), labels) for tokens, labels in windows]

    def _fine_tune(self, model: Any, objective: Objective, seed: int) -> None:
        size = self.size
        plan = Plan(size.steps, triangle(size.rate, size.warmup, size.steps), seed=seed)
        with silenced():
            Trainer(model, objective, plan).run()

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


def _labels_in(examples: Sequence[Example]) -> Tensor:
    return torch.tensor([label for _, labels in examples for label in labels if label != IGNORE])
