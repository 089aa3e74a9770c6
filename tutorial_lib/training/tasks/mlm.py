"""Lesson 06's pretraining, on Dutch debates or on a user's own text."""

import torch

from tutorial_lib.models.bert.model import Bert, BertConfig, MaskedLM
from tutorial_lib.models.bert.objective import MaskedWords, WideningView
from tutorial_lib.pretrained.folders import load
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.text.vocabulary import train_wordpiece
from tutorial_lib.training.metrics import evaluate, frequency_loss
from tutorial_lib.training.scales import Size
from tutorial_lib.training.tasks import running_text
from tutorial_lib.training.tasks.request import Report, Request

SHARE = 0.15


def train(request: Request) -> Report:
    size = request.size("mlm")
    text = running_text.read(request, size)
    model, tokenizer = _starting_point(request, size, text.splits.train)
    sample, held_out = running_text.streams(request, text.splits, tokenizer)
    run = running_text.open_run_on(text, "mlm", request, size)
    if report := run.earlier_report():
        return report

    stream = running_text.mapped_stream(text, sample, tokenizer, run)
    longest = min(min(size.length, model.encoder.config.max_length) - 2, len(stream))
    fresh = MaskedWords(stream, tokenizer, size.batch, longest, SHARE)
    plan = running_text.pretraining_plan(request, size, len(stream))
    widening = WideningView(fresh, max(1, plan.steps // 12) * request.batches_per_step())
    run.train(model, fresh if request.init or request.preset else widening, plan)

    testing = MaskedWords(held_out, tokenizer, size.batch, longest, SHARE)
    batches = [testing.hide(part) for part in running_text.held_out_windows(held_out, longest)]
    labels = torch.cat([batch["labels"] for batch in batches])
    baselines = {"loss": frequency_loss(sample, labels, len(tokenizer))}
    return run.finish(model, tokenizer, evaluate(model, testing, batches), baselines)


def _starting_point(request: Request, size: Size, texts: list[str]) -> tuple[MaskedLM, Tokenizer]:
    torch.manual_seed(request.seed)
    if request.init:
        return load(request.init, head="masked_word")
    tokenizer = train_wordpiece(texts, size.vocab_size)
    return MaskedLM(
        Bert(size.config(BertConfig, len(tokenizer), max_length=size.length))
    ), tokenizer
