"""Lesson 15's pretraining, on news stories or on a user's own text."""

import random
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core.hooks import device_of, evaluating
from tutorial_lib.data import reuters
from tutorial_lib.data.large_text import Text
from tutorial_lib.data.splits import Splits
from tutorial_lib.models.bert.model import BertConfig
from tutorial_lib.models.bert.objective import start_from_frequencies
from tutorial_lib.models.unilm.inputs import lay_out
from tutorial_lib.models.unilm.objective import (
    PseudoMasked,
    hidden_pair,
    in_spans,
    new_model,
    slot_losses,
)
from tutorial_lib.pretrained.architectures import with_head
from tutorial_lib.pretrained.folders import load
from tutorial_lib.text.markers import Tokenizer, markers_of
from tutorial_lib.text.vocabulary import train_wordpiece
from tutorial_lib.training.devices import to_device
from tutorial_lib.training.metrics import frequency_loss
from tutorial_lib.training.scales import Size
from tutorial_lib.training.tasks import running_text
from tutorial_lib.training.tasks.request import Report, Request
from tutorial_lib.training.tasks.spelling import tell_of_unknowns

POSITIONS = 256  # more than a window has, to leave room for a source and its target later
KEYS = {"[M]": "loss", "[P]": "pseudo_loss"}
Scores = dict[str, float]


def train(request: Request) -> Report:
    size = request.size("pmlm")
    splits = (text := _text(request, size)).splits
    loaded, tokenizer = load(request.init) if request.init else (None, _vocabulary(splits, size))
    sample, held_out = running_text.streams(request, splits, tokenizer)
    model = _starting_point(request, size, loaded, len(tokenizer), sample)
    tell_of_unknowns(tokenizer, splits.train, "texts")
    run = running_text.open_run_on(text, "pmlm", request, size)
    if report := run.earlier_report():
        return report

    stream = running_text.mapped_stream(text, sample, tokenizer, run)
    length = min(size.length - 3, model.encoder.config.max_length - 4, len(stream))
    objective = PseudoMasked(stream, tokenizer, size.batch // size.length, length)
    run.train(model, objective, running_text.pretraining_plan(request, size, len(stream)))
    return run.finish(model, tokenizer, *_scores(model, tokenizer, sample, held_out, length))


def _vocabulary(splits: Splits[str], size: Size) -> Tokenizer:
    return train_wordpiece(splits.train, size.vocab_size)


def _starting_point(request: Request, size: Size, loaded: Any, pieces: int, stream: Tensor) -> Any:
    torch.manual_seed(request.seed)
    if loaded is None:
        positions = max(POSITIONS, size.length)
        return new_model(size.config(BertConfig, pieces, max_length=positions), stream)
    model = with_head(loaded, "pseudo_masked", None, str(request.init))
    if not hasattr(loaded, "transform"):
        start_from_frequencies(model, stream)
    return model


def _text(request: Request, size: Size) -> Text:
    if request.data not in (None, "reuters"):
        sentences = size.examples and 10 * size.examples  # the scale counts whole stories
        return running_text.read(request, replace(size, examples=sentences))
    stories = reuters.stories().first(size.examples, size.held_out)
    return Text(stories.map(lambda story: story.text))


def _scores(
    model: Any, tokenizer: Tokenizer, stream: Tensor, held_out: Tensor, length: int
) -> tuple[Scores, Scores]:
    """Both losses, on single tokens and on spans, with no answer left in plain sight."""
    markers, rng = markers_of(tokenizer), random.Random(0)
    batches = [
        lay_out([hidden_pair(window, markers, rng) for window in part.tolist()], markers.mask)
        for part in running_text.held_out_windows(held_out, length)
    ]
    with evaluating(model):
        found = [slot_losses(model, to_device(batch, device_of(model))) for batch in batches]
    spans = torch.cat([in_spans(batch) for batch in batches])
    labels, metrics, baselines = torch.cat([batch["labels"] for batch in batches]), {}, {}
    for prefix, chosen in (("", ~spans), ("span_", spans)):
        for kind, key in KEYS.items() if chosen.any() else ():
            losses = torch.cat([of_batch[kind] for of_batch in found]).cpu()
            metrics[prefix + key] = float(losses[chosen].mean())
            baselines[prefix + key] = frequency_loss(stream, labels[chosen], len(tokenizer))
    return metrics, baselines
