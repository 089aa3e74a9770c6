"""Lesson 04's training, on French and English or on a user's own pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.checkpoints import State, detached_copy, flatten, unflatten
from tutorial_lib.core import Objective
from tutorial_lib.data import corpora, own
from tutorial_lib.data.corpora import SentencePair, longer_side
from tutorial_lib.data.splits import Splits
from tutorial_lib.families.transformer import Translator
from tutorial_lib.models import TransformerConfig
from tutorial_lib.models.transformer import Transformer, Translation, labels_of, teacher_forcing
from tutorial_lib.progress import progress
from tutorial_lib.recipes.findings import bleu, bleu_by_sentence, worst
from tutorial_lib.recipes.runner import Preset, Recipe, Report, Request, load_a
from tutorial_lib.text import BPE
from tutorial_lib.training import Callback, Size, Sizes, Trainer, evaluate, frequency_loss
from tutorial_lib.training.schedules import warm_up_and_decay

SMOOTHING = 0.1
MAX_BYTES = 1000  # on either side of a user's pair: this task is for sentences
SIZES = Sizes(
    quick=Size(150, 5e-3, 30, batch_tokens=500, d_model=64, layers=1, vocab_size=1000, length=20,
               examples=2000, held_out=40),
    laptop=Size(2800, 4e-3, 250, batch_tokens=1000, d_model=128, weight_decay=0.1, vocab_size=4000,
                length=25),
)  # fmt: skip
CAPTIONS = SIZES._replace(laptop=replace(SIZES.laptop, steps=1600))  # they are learned sooner
BASE = Size(100_000, 7e-4, 4000, 0, 5000, 512, 6, 8, dropout=0.1, vocab_size=37_000, length=100)


def average_weights(snapshots: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The mean of each weight over several snapshots of one model."""
    return {name: torch.stack([s[name] for s in snapshots]).mean(dim=0) for name in snapshots[0]}


class Snapshots(Callback):
    """Keeps `count` copies of the weights, evenly spaced over the last `share` of a run."""

    def __init__(self, count: int = 10, share: float = 0.2) -> None:
        self.count, self.share = count, share
        self.kept: list[State] = []

    def after_step(self, trainer: Trainer) -> None:
        every = max(1, int(trainer.plan.steps * self.share / self.count))
        if (trainer.plan.steps - trainer.step) % every == 0:  # all along, in case of an early stop
            self.kept = [*self.kept, detached_copy(trainer.model.state_dict())][-self.count :]

    def on_stop(self, trainer: Trainer) -> None:
        self.kept = self.kept or [detached_copy(trainer.model.state_dict())]

    def state_dict(self) -> State:
        return flatten(dict(enumerate(self.kept)))

    def load_state_dict(self, state: State) -> None:
        groups = unflatten(state)
        self.kept = [groups[index] for index in sorted(groups, key=int)]


class Translate(Recipe):
    task, corpora, sizes = "translate", ["comtrans", "multi30k"], SIZES
    presets = {"transformer-base": Preset(BASE, 25_000)}
    most_epochs, fewest_steps = 100, 300
    plan_options = {"schedule": lambda peak, warmup, _: warm_up_and_decay(peak, warmup)}

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.sizes = CAPTIONS if request.data == "multi30k" else SIZES

    def read(self) -> Splits[SentencePair]:
        request, size = self.request, self.size
        if request.own:
            columns = request.source_column, request.target_column
            splits = own.pairs(request.own, *columns, request.encoding, MAX_BYTES)
        else:
            splits = corpora.captions() if request.data == "multi30k" else corpora.french_english()
            short = [pair for pair in splits.train if longer_side(pair) <= size.length]
            splits = replace(splits, train=short)
        return splits.first(size.examples, size.held_out)

    def build(self) -> None:
        if self.request.init:
            self.model, self.tokenizer = load_a("Transformer", self.request.init)
        else:
            self.tokenizer = BPE.train(chain(*self.splits.train), self.size.vocab_size)
            self.model = Transformer(self.size.config(TransformerConfig, len(self.tokenizer)))

    def objective(self, folder: Path) -> tuple[Objective, float]:
        self.ids: Any = self.splits.map(lambda pair: tuple(map(self.tokenizer.encode, pair)))
        self.snapshots = Snapshots()
        self.callbacks = [self.snapshots]
        tokens, seed = self.size.batch_tokens, self.request.seed
        objective = Translation(self.ids.train, tokens, SMOOTHING, seed)
        return objective, len(objective.batches)

    def score(self) -> Report:
        self.model.load_state_dict(average_weights(self.snapshots.kept))
        testing = Translation(self.ids.test, self.size.batch_tokens, smoothing=0.0)
        metrics = evaluate(self.model, testing, map(teacher_forcing, testing.batches))
        seen, wanted = labels_of(self.ids.train), labels_of(self.ids.test)
        guessing = frequency_loss(seen, wanted, len(self.tokenizer))
        sources, references = zip(*self.splits.test, strict=True)
        translator = Translator(self.model, self.tokenizer)
        outputs = [translator.translate(text) for text in progress(sources, "translating")]
        scores, sureness = bleu_by_sentence(outputs, references)
        return Report(
            metrics | {"bleu": bleu(outputs, references)},
            {"loss": guessing, "bleu": bleu(sources, references)},
            {"bleu": sureness},
            mistakes=worst(scores, sources, references, outputs),
        )
