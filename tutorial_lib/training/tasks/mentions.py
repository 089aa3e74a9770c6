"""Lesson 14's fine-tuning: what `classify` does when it starts from an ERNIE."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from tutorial_lib.data import mentions
from tutorial_lib.data.readers import read_table
from tutorial_lib.data.splits import Splits, split
from tutorial_lib.errors import CourseError
from tutorial_lib.models.ernie.heads import LabelledMentions, MentionClassifier, probabilities
from tutorial_lib.models.ernie.inputs import Linked, linked_row
from tutorial_lib.models.ernie.typed import parse_marks
from tutorial_lib.pretrained.architectures import encoder_of
from tutorial_lib.progress import notice
from tutorial_lib.text.linking import Marked, spelling
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.baselines import commonest
from tutorial_lib.training.scores import accuracy
from tutorial_lib.training.tasks.ernie import freeze_below_aggregators
from tutorial_lib.training.tasks.finetune import MAX_EPOCHS, MIN_STEPS, label_set
from tutorial_lib.training.tasks.request import Report, Request, open_run, triangle_plan

AROUND = 30  # words of a user's text that are kept on each side of the mentions


def rows_for(model: Any, tokenizer: Tokenizer, texts: Sequence[Marked]) -> list[Linked]:
    return [linked_row(text, tokenizer, model.encoder.linker, model.marks()) for text in texts]


def objective_for(
    model: MentionClassifier, tokenizer: Tokenizer, texts: Sequence[Marked], batch: int, seed: int
) -> LabelledMentions:
    labels = [[model.labels.index(text.label)] for text in texts]
    examples: list = list(zip(rows_for(model, tokenizer, texts), labels, strict=True))
    return LabelledMentions(examples, batch, seed)


def predicted(model: MentionClassifier, tokenizer: Tokenizer, texts: Sequence[Marked]) -> list[str]:
    best = probabilities(model, rows_for(model, tokenizer, texts)).argmax(dim=-1)
    return [model.labels[index] for index in best]


def train(request: Request, start: Any, tokenizer: Tokenizer) -> Report:
    splits, task = _splits(request)
    size = request.size(task)
    own = request.data not in (None, "semcor", "wordnet")
    splits = splits.first(None if own else size.examples, size.held_out)
    labels = label_set([text.label for text in splits.train], request.data)
    count = len(splits.train[0].spans)
    torch.manual_seed(request.seed)
    model = start
    if getattr(start, "mentions", 0) != count or not set(labels) <= set(start.labels):
        model = MentionClassifier(encoder_of(start), labels, count)
    freeze_below_aggregators(model.encoder)
    _require_fit(model, tokenizer, [*splits.train, *splits.test], request)
    run = open_run("classify", request, size, splits)
    if report := run.earlier_report():
        return report

    steps = request.steps_for(size, MAX_EPOCHS * len(splits.train) // size.batch, MIN_STEPS)
    plan = triangle_plan(request, size, steps, size.rate)
    run.train(model, objective_for(model, tokenizer, splits.train, size.batch, plan.seed), plan)
    wanted, usual = [t.label for t in splits.test], commonest(t.label for t in splits.train)
    metrics = {"accuracy": accuracy(predicted(model, tokenizer, splits.test), wanted)}
    return run.finish(
        model, tokenizer, metrics, {"accuracy": accuracy([usual] * len(wanted), wanted)}
    )


def _require_fit(model: Any, tokenizer: Tokenizer, texts: list[Marked], request: Request) -> None:
    limit, linker = model.encoder.config.max_length, model.encoder.linker
    for text, row in zip(texts, rows_for(model, tokenizer, texts), strict=True):
        if len(row.tokens) > limit:
            raise CourseError(
                f"{request.data}: the text about {text.mention(0)[:40]!r} has "
                f"{len(row.tokens):,} tokens around its marks, and the model's limit is {limit}."
            )
    linked = [bool(linker.look_up(t.words[a:b])) for t in texts for a, b in t.spans]
    notice(f"The graph knows {sum(linked):,} of the {len(linked):,} marked mentions.")


def _splits(request: Request) -> tuple[Splits[Marked], str]:
    if request.data in (None, "semcor"):
        return mentions.typed_nouns(), "typing"
    if request.data == "wordnet":
        return mentions.related_nouns()[0], "relations"
    file = Path(str(request.data))
    rows = read_table(file, [request.text_column, request.label_column], request.encoding)
    count, texts = 2 if any("[HD]" in text for text, _ in rows) else 1, []
    for text, label in rows:
        try:
            texts.append(parse_marks(text, count, label).cropped(AROUND))
        except CourseError as error:
            raise CourseError(f"{file}, the text {text[:60]!r}: {error}") from None
    return _by_mention(texts, file), "typing" if count == 1 else "relations"


def _by_mention(texts: list[Marked], file: Path) -> Splits[Marked]:
    """A mention, or a pair, is held out with all its texts, so that remembering it cannot pay."""

    def about(text: Marked) -> str:
        return " and ".join(spelling(text.words[start:end]) for start, end in text.spans)

    return split(texts, about, 1000, f"marked mentions in {file}")
