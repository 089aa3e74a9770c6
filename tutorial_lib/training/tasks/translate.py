"""Lesson 04's training, on French and English or on a user's own pairs."""

from collections.abc import Sequence
from pathlib import Path

import torch

from tutorial_lib.core.tokens import END
from tutorial_lib.data import corpora
from tutorial_lib.data.parallel import SentencePair, split_pairs, words_in
from tutorial_lib.data.readers import read_table
from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.models.transformer.model import Transformer, TransformerConfig
from tutorial_lib.models.transformer.objective import (
    IdPair,
    Translation,
    teacher_forcing,
    token_batches,
)
from tutorial_lib.models.transformer.translate import beam_translate
from tutorial_lib.pretrained.folders import load
from tutorial_lib.progress import notice, progress
from tutorial_lib.text.bpe import BPE
from tutorial_lib.training.averaging import Snapshots, average_weights
from tutorial_lib.training.loop import Plan
from tutorial_lib.training.metrics import bleu, evaluate, frequency_loss
from tutorial_lib.training.scales import Size
from tutorial_lib.training.schedules import warm_up_and_decay
from tutorial_lib.training.tasks.request import Report, Request, open_run

SMOOTHING = 0.1
ALPHA = 1.2  # as lesson 04 finds: with the paper's 0.6, a small model writes too little
MAX_BYTES = 1000  # on either side of a user's pair: this task is for sentences
MAX_EPOCHS = 100  # a small file is memorised long before the scale's steps are used up


def train(request: Request) -> Report:
    size = request.size("translate")
    splits = _splits(request, size)
    model, tokenizer = _starting_point(request, size, splits.train)
    run = open_run("translate", request, size, splits)
    if report := run.earlier_report():
        return report

    train_ids, test_ids = _encoded(splits.train, tokenizer), _encoded(splits.test, tokenizer)
    objective = Translation(train_ids, size.batch, SMOOTHING, request.seed)
    steps = request.steps_for(size, MAX_EPOCHS * len(objective.batches), 3 * MAX_EPOCHS)
    rate = warm_up_and_decay(request.rate or size.rate, min(size.warmup, max(1, steps // 4)))
    plan = Plan(steps, rate, weight_decay=size.weight_decay, seed=request.seed)
    snapshots = Snapshots()
    run.train(model, objective, plan, callbacks=[snapshots])
    model.load_state_dict(average_weights(snapshots.kept))

    sources, references = [p.source for p in splits.test], [p.target for p in splits.test]
    batches = map(teacher_forcing, token_batches(test_ids, size.batch))
    metrics = evaluate(model, Translation(test_ids, size.batch, smoothing=0.0), batches)
    outputs = [translate(model, tokenizer, text) for text in progress(sources, "translating")]
    metrics["bleu"] = bleu(outputs, references)
    by_frequency = frequency_loss(_labels(train_ids), _labels(test_ids), len(tokenizer))
    baselines = {"loss": by_frequency, "bleu": bleu(sources, references)}
    return run.finish(model, tokenizer, metrics, baselines)


def translate(model: Transformer, tokenizer: BPE, text: str) -> str:
    return tokenizer.decode(beam_translate(model, tokenizer.encode(text), alpha=ALPHA))


def _splits(request: Request, size: Size) -> Splits:
    if request.data in (None, "comtrans"):
        splits = corpora.french_english()
        short = [pair for pair in splits.train if words_in(pair) <= size.length]
        train = short[: size.examples]
    else:
        splits = split_pairs(_own_pairs(Path(str(request.data)), request))
        train = splits.train
    return Splits(train, splits.dev, splits.test[: size.held_out])


def _own_pairs(file: Path, request: Request) -> list[SentencePair]:
    rows = read_table(file, [request.source_column, request.target_column], request.encoding)
    pairs = [SentencePair(*row) for row in rows if max(len(t.encode()) for t in row) <= MAX_BYTES]
    if too_long := len(rows) - len(pairs):
        notice(f"Skipped {too_long:,} rows with a side of more than {MAX_BYTES:,} bytes.")
    return pairs


def _starting_point(
    request: Request, size: Size, pairs: Sequence[SentencePair]
) -> tuple[Transformer, BPE]:
    if request.init:
        model, tokenizer = load(request.init)
        if not isinstance(model, Transformer):
            raise CourseError(
                f"{request.init} is a {type(model).__name__}, not a translation model."
            )
        return model, tokenizer
    tokenizer = BPE.train((text for pair in pairs for text in pair), size.vocab_size)
    torch.manual_seed(request.seed)
    config = TransformerConfig(
        len(tokenizer), size.d_model, size.heads, size.d_ff, size.layers, size.dropout
    )
    return Transformer(config), tokenizer


def _encoded(pairs: Sequence[SentencePair], tokenizer: BPE) -> list[IdPair]:
    return [(tokenizer.encode(source), tokenizer.encode(target)) for source, target in pairs]


def _labels(pairs: Sequence[IdPair]) -> torch.Tensor:
    return torch.tensor([token for _, target in pairs for token in [*target, END]])
