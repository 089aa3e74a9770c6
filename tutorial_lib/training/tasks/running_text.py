"""What the pretraining tasks have in common: plain text, as one long stream of tokens."""

from dataclasses import replace

import torch
from torch import Tensor

from tutorial_lib.data import corpora, own
from tutorial_lib.data.large_text import Text
from tutorial_lib.data.splits import Splits
from tutorial_lib.data.token_files import map_tokens, write_tokens
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import progress
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.loop import Plan
from tutorial_lib.training.scales import Size
from tutorial_lib.training.tasks.request import Request, RunFolder, open_run, triangle_plan

MAX_EPOCHS, MIN_STEPS = 100, 20
CONTINUING_RATE = 1e-4  # the rate for a new model would wreck a trained one


def read(request: Request, size: Size) -> Text:
    if not request.own:
        return Text(corpora.dutch().first(size.examples, size.held_out))
    text = own.large_text(request.own, request.text_column, request.encoding)
    return replace(text, splits=text.splits.first(None, size.held_out))


def open_run_on(text: Text, task: str, request: Request, size: Size) -> RunFolder:
    if size.batch < size.length:
        raise CourseError(f"Here --batch counts tokens, and one window has {size.length}.")
    return open_run(task, request, size, text.splits, text.lines, text=text.digest)


def streams(request: Request, splits: Splits[str], tokenizer: Tokenizer) -> tuple[Tensor, Tensor]:
    """The tokens for training, and for the test."""
    train, test = (
        torch.tensor([index for text in texts for index in tokenizer.encode(text)])
        for texts in (splits.train, splits.test)
    )
    if min(len(train), len(test)) < 2:
        raise CourseError(f"Too little data: {request.data} has hardly any words.")
    return train, test


def mapped_stream(text: Text, sample: Tensor, tokenizer: Tokenizer, run: RunFolder) -> Tensor:
    """All the training tokens, from a file that the whole team shares and a resume finds again."""
    with run.request.team.leader_first():
        if not run.token_file.exists():
            if text.whole is None:
                write_tokens(run.token_file, [sample.tolist()])
            else:
                lines = progress(text.whole(), "tokenizing", total=text.lines, unit="line")
                write_tokens(run.token_file, map(tokenizer.encode, lines))
        return map_tokens(run.token_file)


def pretraining_plan(request: Request, size: Size, tokens: int) -> Plan:
    steps = request.steps_for(size, tokens / size.batch, MAX_EPOCHS, MIN_STEPS)
    return triangle_plan(request, size, steps, CONTINUING_RATE if request.init else size.rate)


def held_out_windows(stream: Tensor, longest: int) -> tuple[Tensor, ...]:
    """Batches that cover the stream. A short one is repeated, to be hidden in several ways."""
    torch.manual_seed(0)  # the same targets for every run
    length = min(longest, len(stream))
    return stream.unfold(0, length, length).repeat(1 + 1000 // len(stream), 1).split(64)
