"""Lesson 17: four ways to pretrain one encoder, their exam and study, and the exercises."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Int
from torch import Tensor, nn

from tutorial_lib.checks import add_exercise
from tutorial_lib.core import Batch, Loss, Objective, causal_mask, states_at, step_mask
from tutorial_lib.data import corpora, labelled
from tutorial_lib.data.readers import TaggedSentence
from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.lessons import stream_and_windows
from tutorial_lib.lessons.scaling_up import step_flops
from tutorial_lib.models import BertConfig, Framed, PseudoMaskedLM, corrupt, new_model, outputs_for
from tutorial_lib.models.finetuning import IGNORE, Example, Labelled, Tagger, subwords_of
from tutorial_lib.models.xlnet.streams import context_first, for_each_row, stream_mask
from tutorial_lib.progress import quiet
from tutorial_lib.recipes import look_up_tags
from tutorial_lib.text import Tokenizer, markers_of, train_wordpiece
from tutorial_lib.training import Size, Sizes, Trainer, accuracy, evaluate, frequency_loss

SIZES = Sizes(  # `steps` of masked tokens are the budget. Other objectives get as many FLOPs
    quick=Size(24, 3e-3, 4, batch_tokens=256, d_model=64, vocab_size=400, length=32, examples=1000,
               muon=True),
    laptop=Size(600, 6e-3, 50, batch_tokens=1024, d_model=128, vocab_size=2000, length=32,
                muon=True),
)  # fmt: skip
EXAM = Sizes(  # `examples` are tagged sentences
    quick=Size(4, 1e-3, 1, batch=8, examples=40, held_out=100),
    laptop=Size(120, 2e-3, 12, batch=16, examples=500, held_out=4000),
)  # fmt: skip

TAGS, NEXT_TOKEN, GAP = "parts of speech", "next token", "gap"
GAP_IN_PASSES, GAP_LENGTH = "gap, in a pass for each token", 3
LabelledToken = tuple[int, int]  # a token, and its label


class Draw(NamedTuple):
    """All that chance decides about a batch."""

    text: Int[Tensor, "batch length"]
    targets: Int[Tensor, "batch target"]  # positions, block by block
    steps: Int[Tensor, "batch target"]  # each target's block, counted from 1
    disguises: Int[Tensor, "batch target"]  # what BERT's 80/10/10 rule shows in their place
    mask_id: int


class Slots(NamedTuple):
    """What the encoder reads, and which of its outputs have to name which tokens."""

    tokens: Int[Tensor, "batch slot"]
    positions: Int[Tensor, "batch slot"]
    mask: Bool[Tensor, "... query key"]
    read_at: Int[Tensor, "batch prediction"]
    labels: Int[Tensor, "batch prediction"]


def draw_from(text: Int[Tensor, "batch length"], count: int, mask_id: int, vocab_size: int) -> Draw:
    """Cut each row into blocks of two tokens on average, and hide blocks until `count` is met."""
    rows, length = text.shape
    block = (torch.rand(rows, length) < 0.5).cumsum(dim=1)
    turn = torch.rand(rows, length + 1).gather(1, block)  # the same for all tokens of a block
    turn, targets = (part[:, :count] for part in turn.sort(stable=True))
    steps = 1 + (turn.diff(prepend=turn[:, :1]) > 0).cumsum(dim=1)
    truth, luck = text.gather(1, targets), torch.rand(rows, count)
    others = torch.randint_like(truth, vocab_size)
    disguises = corrupt(truth, torch.tensor(True), luck, mask_id, others)
    return Draw(text, targets, steps, disguises, mask_id)


def new_entrant(config: BertConfig, stream: Int[Tensor, " token"]) -> PseudoMaskedLM:
    """`new_model`, less its head's habit of repeating the input, which only masking rewards."""
    model = new_model(config, stream)
    model.transform.reset_parameters()
    return model


def counting(tokens: Int[Tensor, "batch length"]) -> Int[Tensor, "batch length"]:
    """0, 1, 2, ... in every row."""
    return torch.arange(tokens.shape[1]).expand_as(tokens)


def left_to_right(draw: Draw) -> Slots:
    text, at = draw.text, counting(draw.text)
    return Slots(text, at, causal_mask(text.shape[1]), at[:, :-1], text[:, 1:])


def masked(draw: Draw) -> Slots:
    text, length = draw.text, draw.text.shape[1]
    shown = text.scatter(1, draw.targets, draw.disguises)
    everything = torch.ones(length, length, dtype=torch.bool)
    return Slots(shown, counting(text), everything, draw.targets, text.gather(1, draw.targets))


def permutation(draw: Draw) -> Slots:
    """The content stream is the text. The query stream is one blank slot for each target."""
    text, length = draw.text, draw.text.shape[1]
    order = draw.targets.gather(1, torch.rand(draw.targets.shape).argsort())
    tokens = torch.cat([text, torch.full_like(order, draw.mask_id)], dim=1)
    mask = stream_mask(context_first(order, length), order)
    mask = nn.functional.pad(mask, (0, order.shape[1]))  # nobody reads the query stream
    positions = for_each_row(counting(text), order)
    return Slots(tokens, positions, mask, length + counting(order), text.gather(1, order))


def pseudo_masked(draw: Draw) -> Slots:
    """The masked text, then a [P] for each target, and then the original tokens."""
    bert, targets = masked(draw), draw.targets
    tokens = torch.cat([bert.tokens, torch.full_like(targets, draw.mask_id), bert.labels], dim=1)
    positions = torch.cat([bert.positions, targets, targets], dim=1)
    steps = torch.cat([torch.zeros_like(draw.text), draw.steps, draw.steps], dim=1)
    pseudo = draw.text.shape[1] + counting(targets)
    is_pseudo = torch.zeros_like(tokens, dtype=torch.bool).scatter(1, pseudo, True)
    read_at = torch.cat([targets, pseudo], dim=1)
    return Slots(tokens, positions, step_mask(steps, is_pseudo), read_at, bert.labels.repeat(1, 2))


def at_own_slot(draw: Draw) -> Slots:
    """Left to right, but each token is named by a blank slot at its own position, as a [P] is."""
    text, at = draw.text, counting(draw.text)
    tokens = torch.cat([text, torch.full_like(text[:, 1:], draw.mask_id)], dim=1)
    positions = torch.cat([at, at[:, 1:]], dim=1)
    is_pseudo = counting(tokens) >= text.shape[1]
    read_at = counting(tokens)[:, text.shape[1] :]
    return Slots(tokens, positions, step_mask(positions, is_pseudo), read_at, text[:, 1:])


def gap_slots(name: str, draw: Draw) -> Slots:
    """A contestant's own layout, with one prediction for each target of the draw."""
    slots, count = LAYOUTS.get(name, masked)(draw), draw.targets.shape[1]
    if name == "left to right":
        return slots._replace(read_at=draw.targets - 1, labels=draw.text.gather(1, draw.targets))
    return slots._replace(read_at=slots.read_at[:, -count:], labels=slots.labels[:, -count:])


class Contestant(Objective):
    """Random windows, laid out by `lay_out`. Up to step `widening`, a slot sees only nearby."""

    def __init__(
        self,
        lay_out: Callable[[Draw], Slots],
        windows: Int[Tensor, "window length"],
        rows: int,
        ids: tuple[int, int],  # of [MASK], and the size of the vocabulary
        widening: int = 0,
    ) -> None:
        self.lay_out, self.windows, self.rows = lay_out, windows, rows
        self.ids, self.widening = ids, widening

    def batch(self, step: int) -> Batch:
        text = self.windows[torch.randint(len(self.windows), (self.rows,))]
        slots = self.lay_out(draw_from(text, text.shape[1] // 6, *self.ids))
        if step < self.widening:
            distance = (slots.positions[:, :, None] - slots.positions[:, None, :]).abs()
            slots = slots._replace(mask=slots.mask & (distance <= 1 + 6 * step // self.widening))
        return slots._asdict()

    def losses(self, model: PseudoMaskedLM, batch: Batch) -> dict[str, Loss]:
        tokens, positions, mask, read_at, labels = Slots(**batch)
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        states = states_at(model.encoder, rows, read_at, tokens, None, mask, positions)
        logits, labels = model.logits(states).flatten(0, 1), labels.flatten()
        total = nn.functional.cross_entropy(logits, labels, reduction="sum")
        return {"loss": Loss(total, len(labels))}


class Exam:
    """Tagging and writing each fine-tune a copy of a model. The gaps are put to it as it is."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        stream: Int[Tensor, " token"],  # what pretraining reads
        unseen: Int[Tensor, "window length"],  # and more of its kind, for the gaps
        scale: str | None = None,
        sentences: Splits[TaggedSentence] | None = None,
    ) -> None:
        self.tokenizer, self.stream, self.unseen = tokenizer, stream, unseen
        self.length, self.size = unseen.shape[1], EXAM.current(scale)
        self.ids = markers_of(tokenizer).mask, len(tokenizer)
        news, few = sentences or labelled.dutch_tags("parts of speech"), self.size.examples or 0
        self.few, many = news.train[:few], news.train[: 20 * few]
        self.held_out = news.test[: self.size.held_out]
        self.tags = sorted(
            {tag for sentence in news.train + self.held_out for tag in sentence.tags}
        )
        self.tagging = self._tagged(self.few), self._tagged(self.held_out)
        self.texts = [
            torch.tensor([row.tokens for row, _ in rows])
            for rows in (self._tagged(many), self.tagging[1])
        ]

    def scores(self, model: Any, name: str, seed: int = 0) -> dict[str, float]:
        """An accuracy in percent, and losses in nats per token. `name` is the contestant's."""
        writing = left_to_right if name in ("left to right", NONE) else at_own_slot
        scores = {
            TAGS: self._accuracy(model, seed),
            NEXT_TOKEN: self.next_token_loss(model, writing, seed),
            GAP: self._loss(model, self.unseen, lambda text: gap_slots(name, self._gap(text))),
        }
        if name == "masked":
            passes = (partial(self._one_pass, known) for known in range(GAP_LENGTH))
            scores[GAP_IN_PASSES] = fmean(self._loss(model, self.unseen, one) for one in passes)
        return scores

    def baselines(self) -> dict[str, float]:
        """Looking each word up, and guessing tokens by frequency."""
        looked_up = look_up_tags(self.few, [sentence.words for sentence in self.held_out])
        wanted = [tag for sentence in self.held_out for tag in sentence.tags]
        train, test = self.texts
        in_gaps = self.unseen.gather(1, self._gap(self.unseen).targets)
        return {
            TAGS: accuracy([tag for tags in looked_up for tag in tags], wanted),
            NEXT_TOKEN: frequency_loss(train.flatten(), test[:, 1:], self.ids[1]),
            GAP: frequency_loss(self.stream, in_gaps, self.ids[1]),
        }

    def next_token_loss(self, model: Any, lay_out: Callable, seed: int = 0) -> float:
        writer = copy.deepcopy(model)
        self._fine_tune(writer, Contestant(lay_out, self.texts[0], self.size.batch, self.ids), seed)
        return self._loss(writer, self.texts[1], lambda text: lay_out(self._gap(text)))

    def _gap(self, text: Tensor, known: int = 0) -> Draw:
        """The tokens in the middle of each window, one to a step, less the first `known`."""
        steps = 1 + counting(text)[:, known:GAP_LENGTH]
        blanks = torch.full_like(steps, self.ids[0])
        return Draw(text, self.length // 2 + steps, steps, blanks, self.ids[0])

    def _one_pass(self, known: int, text: Tensor) -> Slots:
        slots = masked(self._gap(text, known))
        return slots._replace(read_at=slots.read_at[:, :1], labels=slots.labels[:, :1])

    def _loss(self, model: Any, windows: Tensor, slots_of: Callable[[Tensor], Slots]) -> float:
        torch.manual_seed(0)  # the same orders of targets for every model
        batches = (slots_of(part)._asdict() for part in windows.split(64))
        return evaluate(model, Contestant(masked, windows, 0, self.ids), batches)["loss"]

    def _tagged(self, sentences: Sequence[TaggedSentence]) -> list[Example]:
        subwords: list[LabelledToken] = []
        for words, tags in sentences:
            for (first, *rest), tag in zip(subwords_of(self.tokenizer, words), tags, strict=True):
                subwords += [
                    (first, self.tags.index(tag)),
                    *((subword, IGNORE) for subword in rest),
                ]
        return self._windows(subwords)

    def _windows(self, subwords: list[LabelledToken]) -> list[Example]:
        """As in pretraining: running text, of one length, without special tokens."""
        if len(subwords) < self.length:
            raise CourseError(f"Too little data: {len(subwords)} tagged tokens fill no window.")
        windows = torch.tensor(subwords).unfold(0, self.length, self.length).tolist()
        return [(Framed(tokens, [0] * self.length), labels) for tokens, labels in windows]

    def _fine_tune(self, model: Any, objective: Objective, seed: int) -> None:
        with quiet():
            Trainer(model, objective, self.size.plan(seed)).run()

    def _accuracy(self, model: Any, seed: int) -> float:
        torch.manual_seed(seed)
        (train, test), tagger = self.tagging, Tagger(copy.deepcopy(model.encoder), self.tags)
        self._fine_tune(tagger, Labelled(train, self.size.batch, seed), seed)
        best = torch.stack(outputs_for(tagger, [row for row, _ in test])).argmax(dim=-1)
        wanted = torch.tensor([answers for _, answers in test])
        return 100 * float((best == wanted)[wanted != IGNORE].float().mean())


LAYOUTS = {
    "left to right": left_to_right,
    "masked": masked,
    "permutation": permutation,
    "pseudo-masked": pseudo_masked,
}
NONE = "none"
NO_BIAS = ", no bias"  # ends the name of a model that has no bias for distance


class ObjectivesStudy:
    name = "objectives"
    tables = {
        "long_contest": Sizes(*(replace(s, steps=3 * s.steps) for s in SIZES if s)),
        "exam": EXAM,
    }

    def __init__(self, scale: str | None = None) -> None:
        self.sizes = {name: sizes.current(scale) for name, sizes in self.tables.items()}
        self.size = size = self.sizes["long_contest"]
        text = corpora.dutch().first(size.examples, size.examples)
        tokenizer = train_wordpiece(text.train, size.vocab_size)
        self.stream, unseen = stream_and_windows(text, tokenizer, size.length)
        self.config = size.config(BertConfig, len(tokenizer), max_length=size.length)
        self.exam = Exam(tokenizer, self.stream, unseen, scale)

    def parts(self, seed: int) -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
        for name in [*LAYOUTS, NONE]:
            yield name, partial(self.pretrain_and_examine, name, True, seed)
        for name in ["masked", NONE]:
            yield name + NO_BIAS, partial(self.pretrain_and_examine, name, False, seed)

    def pretrain_and_examine(self, name: str, relative: bool, seed: int) -> dict[str, float]:
        torch.manual_seed(seed)
        model = new_entrant(self.config, self.stream)
        if not relative:
            model.encoder.relative.table.requires_grad_(False).zero_()
        if name != NONE:
            self._pretrain(model, name, self.size, seed)
        return self.exam.scores(model, name, seed)

    def _pretrain(self, model: Any, name: str, size: Size, seed: int) -> None:
        """The budget is the arithmetic of `size.steps` steps on masked tokens."""
        budget = size.steps * step_flops(model, self._objective("masked", size))
        size = replace(size, steps=budget // step_flops(model, self._objective(name, size)))
        Trainer(model, self._objective(name, size), size.plan(seed), name=name).run()

    def _objective(self, name: str, size: Size) -> Objective:
        windows, rows = self.stream.unfold(0, size.length, 1), size.batch_tokens // size.length
        return Contestant(LAYOUTS[name], windows, rows, self.exam.ids, size.steps // 2)


def gap_over_seeds(a: list[float], b: list[float]) -> tuple[float, float]:
    """The mean of a - b over three seeds, and its margin of error."""
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    return fmean(gaps), 4.30 * stdev(gaps) / math.sqrt(3)


def equal_steps(costs: dict[str, int], yardstick: str, steps: int) -> dict[str, int]:
    """How many steps each can take with the FLOPs of the yardstick's `steps`."""
    return {name: steps * costs[yardstick] // cost for name, cost in costs.items()}


def _layout_sizes(n: int, t: int) -> dict[str, tuple[int, int]]:
    return dict(zip(LAYOUTS, [(n, n - 1), (n, t), (n + t, t), (n + 2 * t, 2 * t)], strict=True))


exercise = add_exercise("layout_sizes", _layout_sizes, lambda: [(5, 3), (32, 5)])
exercise.mistakes = {
    "From left to right, the last position has nothing to name.": ("n - 1", "n"),
    "The query stream adds a slot for each target.": ("n + t", "n"),
    "UniLMv2 adds two slots for each target: a [P], and the original.": ("n + 2 * t", "n + t"),
    "UniLMv2 names each target twice, at its [M] and at its [P].": (", 2 * t", ", t"),
}

exercise = add_exercise(
    "equal_steps",
    equal_steps,
    lambda: [({"a": 2, "b": 4}, "a", 10), ({"a": 3, "b": 5, "c": 9}, "b", 1000)],
)
exercise.mistakes = {
    "That gives the dearer objective more steps. It should get fewer.": (
        "costs[yardstick] // cost", "cost // costs[yardstick]"),
    "Round down, so that nobody goes over the budget.": (
        "steps * costs[yardstick] // cost", "round(steps * costs[yardstick] / cost)"),
    "Those are not whole numbers of steps.": ("//", "/"),
}  # fmt: skip

exercise = add_exercise(
    "gap_over_seeds",
    gap_over_seeds,
    lambda: [([5.0, 7.0, 9.0], [4.0, 5.0, 6.0]), ([80.1, 83.0, 81.2], [80.9, 83.5, 82.4])],
)
exercise.mistakes = {
    "1.96 is for many cases. With three, it takes 4.30.": ("4.30", "1.96"),
    "Divide the standard deviation by the root of n.": (" / math.sqrt(3)", ""),
    "Use the standard deviation of a sample, which divides by n - 1, as `stdev` does.": (
        "stdev(gaps)", "stdev(gaps) * math.sqrt(2 / 3)"),
    "That is b - a.": ("x - y", "y - x"),
}  # fmt: skip
