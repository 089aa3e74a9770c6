"""Lesson 17's contest: four objectives and none, on equal data and equal arithmetic."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from tutorial_lib.core.objective import Objective
from tutorial_lib.data import corpora
from tutorial_lib.models import contest
from tutorial_lib.models.bert.model import BertConfig
from tutorial_lib.text.vocabulary import train_wordpiece
from tutorial_lib.training import Trainer
from tutorial_lib.training.measuring import step_flops
from tutorial_lib.training.scales import Size, size_of
from tutorial_lib.training.studies.exam import Exam

LAYOUTS = {
    "left to right": contest.left_to_right,
    "masked": contest.masked,
    "permutation": contest.permutation,
    "pseudo-masked": contest.pseudo_masked,
}
NONE = "none"
NO_BIAS = ", no bias"  # ends the name of a model that has no bias for distance


class ObjectivesStudy:
    def __init__(self, scale: str | None = None) -> None:
        self.sizes = {name: size_of(name, scale) for name in ("long_contest", "exam")}
        self.size = size = self.sizes["long_contest"]
        texts = corpora.dutch().train[: size.examples]
        tokenizer = train_wordpiece(texts, size.vocab_size)
        self.stream = torch.tensor([index for text in texts for index in tokenizer.encode(text)])
        self.config = size.config(BertConfig, len(tokenizer), max_length=size.length)
        self.exam = Exam(tokenizer, size.length, scale)

    def parts(self, seed: int) -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
        for name in [*LAYOUTS, NONE]:
            yield name, partial(self.pretrain_and_examine, name, True, seed)
            yield name + NO_BIAS, partial(self.pretrain_and_examine, name, False, seed)

    def pretrain_and_examine(self, name: str, relative: bool, seed: int) -> dict[str, float]:
        torch.manual_seed(seed)
        model = contest.new_entrant(self.config, self.stream)
        if not relative:
            model.encoder.relative.table.requires_grad_(False).zero_()
        if name != NONE:
            self._pretrain(model, name, self.size, seed)
        return self.exam.scores(model, seed)

    def _pretrain(self, model: Any, name: str, size: Size, seed: int) -> None:
        """The budget is the arithmetic of `size.steps` steps on masked words."""
        budget = size.steps * step_flops(model, self._objective("masked", size))
        size = replace(size, steps=budget // step_flops(model, self._objective(name, size)))
        Trainer(model, self._objective(name, size), size.plan(seed), name=name).run()

    def _objective(self, name: str, size: Size) -> Objective:
        windows, rows = self.stream.unfold(0, size.length, 1), size.batch // size.length
        return contest.Contestant(LAYOUTS[name], windows, rows, self.exam.ids, size.steps // 2)
