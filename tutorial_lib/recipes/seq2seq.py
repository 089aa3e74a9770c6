"""Lesson 16's fine-tuning, on stories and headlines or on a user's own pairs."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

from tutorial_lib.core import Objective
from tutorial_lib.data import labelled, own, reuters
from tutorial_lib.data.corpora import SentencePair
from tutorial_lib.data.splits import Splits
from tutorial_lib.families import adapter_for, with_head
from tutorial_lib.families.bert import MaskFiller
from tutorial_lib.families.unilm import AT_ONCE, TargetWriter
from tutorial_lib.models import BertConfig, IdPair, labels_of, start_from_frequencies
from tutorial_lib.models.bert.inputs import truncate
from tutorial_lib.models.unilm.seq2seq import Writer, Writing, freeze_bottom
from tutorial_lib.pretrained.hub import MINILM
from tutorial_lib.progress import notice
from tutorial_lib.recipes.findings import best_lead, bootstrap, lead, rouge, worst
from tutorial_lib.recipes.finetuning import (
    encoder_for,
    set_dropout,
    tell_of_accents,
    tell_of_unknowns,
)
from tutorial_lib.recipes.runner import Recipe, Report
from tutorial_lib.text import SpecialTokens, Tokenizer, markers_of
from tutorial_lib.training import Size, Sizes, evaluate, frequency_loss

SMOOTHING, SOURCE_BONUSES = 0.1, (0.0, 1.5)
HEADLINE = 20  # tokens
OWN_SOURCES, LONGEST_TARGET = 4, 64  # a user's sources may be four times as long as the lesson's
SIZES = Sizes(  # `length` is the source's
    quick=Size(4, 7e-4, 1, batch=4, model=MINILM, frozen=5, length=16, examples=100, held_out=6),
    laptop=Size(400, 1e-3, 40, batch=12, model=MINILM, frozen=2, length=28),
)  # fmt: skip


def encoded(
    pairs: Sequence[SentencePair],
    tokenizer: Tokenizer,
    source_length: int,
    target_length: int,
    keep: str = "first",
) -> list[IdPair]:
    sources = (truncate(tokenizer.encode(pair.source), source_length, keep) for pair in pairs)
    targets = (tokenizer.encode(pair.target)[:target_length] for pair in pairs)
    return list(zip(sources, targets, strict=True))


def held_out_loss(model: Any, pairs: Sequence[IdPair], special: SpecialTokens) -> float:
    testing = Writing(pairs, special, AT_ONCE, smoothing=0.0)
    return evaluate(model, testing, map(testing.batch, range(len(testing.batches))))["loss"]


def _rarely_repeated(pairs: Sequence[IdPair]) -> int:
    """The shortest run of tokens that hardly any target has twice, and so is safe to block."""

    def repeats(target: list[int], n: int) -> bool:
        runs = [tuple(target[at : at + n]) for at in range(len(target) - n + 1)]
        return len(set(runs)) < len(runs)

    return next(n for n in count(2) if fmean(repeats(target, n) for _, target in pairs) < 0.03)


class Seq2Seq(Recipe):
    task, sizes = "seq2seq", SIZES
    corpora = ["reuters", "squad-questions", "xquad"]
    most_epochs, fewest_steps = 10, 100
    d_model = 384

    def read(self) -> Splits[SentencePair]:
        request = self.request
        if request.own:
            columns = request.source_column, request.target_column
            splits = own.pairs(request.own, *columns, request.encoding)
        elif request.data == "xquad":
            splits = labelled.marked_pairs(labelled.xquad())
        else:
            is_squad = request.data == "squad-questions"
            splits = labelled.plain_pairs() if is_squad else reuters.headlines()
        return splits.first(self.size.examples, self.size.held_out)

    def lengths(self, config: BertConfig, longest_target: int) -> tuple[int, int]:
        """The most tokens of a source and of a target. The special tokens need positions too."""
        source, target = self.size.length, HEADLINE
        if self.request.data not in (None, "reuters"):
            source, target = OWN_SOURCES * source, LONGEST_TARGET
        room = config.max_length - 4
        target = min(target, room // 2, longest_target + longest_target // 2 + 1)
        return min(source, room - target), target

    def build(self) -> None:
        """A model whose limits suit the texts."""
        request, (sources, targets) = self.request, zip(*self.splits.train, strict=True)
        name, loaded, tokenizer = encoder_for(request, self.size, sources, targets)
        start = with_head(loaded, "pseudo_masked", None, name)
        lengths = self.lengths(start.encoder.config, max(len(tokenizer.encode(t)) for t in targets))
        self.pairs = encoded(self.splits.train, tokenizer, *lengths, request.keep)
        sides = {"sources": sources, "targets": targets}
        for (what, texts), length in zip(sides.items(), lengths, strict=True):
            tell_of_unknowns(tokenizer, texts, what)
            if cut := sum(len(tokenizer.encode(text)) > length for text in texts):
                notice(f"{cut:,} {what} are cut to {length} tokens.")
        tell_of_accents(tokenizer, targets)

        self.tokenizer, self.special = tokenizer, markers_of(tokenizer)
        no_repeat = _rarely_repeated(self.pairs)
        self.model = Writer(start.encoder, *lengths, no_repeat, keep=request.keep)
        self.model.load_state_dict(start.state_dict())
        if not isinstance(adapter_for(loaded), MaskFiller):
            start_from_frequencies(self.model, labels_of(self.pairs, self.special.sep))
        set_dropout(self.model, self.size.dropout)
        freeze_bottom(start.encoder, 0 if request.init else self.size.frozen)
        # A model from `course train pmlm` has never used its later positions.
        start.encoder.embedding.positions.requires_grad_(bool(request.init))
        self.d_model = start.encoder.config.d_model

    def rate(self) -> float:
        """The scale's rate suits its own model, of width 384. A wider one needs gentler steps."""
        return self.size.rate * min(2, (384 / self.d_model) ** 2)

    def objective(self, folder: Path) -> tuple[Objective, float]:
        objective = Writing(self.pairs, self.special, self.size.batch, SMOOTHING, self.request.seed)
        return objective, len(objective.batches)

    def score(self) -> Report:
        model, writer = self.model, TargetWriter(self.model, self.tokenizer)

        def on_validation(bonus: float) -> float:
            model.source_bonus = bonus
            sources, references = zip(*self.splits.dev, strict=True)
            return fmean(rouge(writer.write(sources), references))

        model.source_bonus = max(SOURCE_BONUSES, key=on_validation)  # a translation wants 0
        sources, references = zip(*self.splits.test, strict=True)
        scores = rouge(outputs := writer.write(sources), references)
        leading = rouge(lead(sources, best_lead(self.splits.dev)), references)
        limits = model.source_length, model.target_length
        tests = encoded(self.splits.test, self.tokenizer, *limits, model.keep)
        seen, wanted = (labels_of(pairs, self.special.sep) for pairs in (self.pairs, tests))
        return Report(
            {"loss": held_out_loss(model, tests, self.special), "rouge1": fmean(scores)},
            {"loss": frequency_loss(seen, wanted, len(self.tokenizer)), "rouge1": fmean(leading)},
            {"rouge1": bootstrap(scores)},
            mistakes=worst(scores, sources, references, outputs),
        )
