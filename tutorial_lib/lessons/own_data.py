"""What the cells headed "On your own data" need, besides the readers in `data.own`."""

from dataclasses import replace

import torch
from torch import Tensor

from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.plan import Plan
from tutorial_lib.training.scales import Size

FEWEST_STEPS, MOST_WINDOWS = 40, 500


def stream_and_windows(
    text: Splits[str], tokenizer: Tokenizer, length: int, end: str = ""
) -> tuple[Tensor, Tensor]:
    """The training tokens in one row, and held-out windows of `length`. `end` follows each line."""
    train, test = (
        torch.tensor([index for line in part for index in tokenizer.encode(line + end)])
        for part in (text.train, text.test + text.dev)
    )
    if min(len(train), len(test)) < length:
        raise CourseError(
            f"Too little data: {len(train):,} tokens for training and {len(test):,} held out, "
            f"where one window has {length}. Learning much needs a hundred thousand or more."
        )
    return train, test.unfold(0, length, length)[:MOST_WINDOWS]


def plan_to_suit(size: Size, batches: float, most_epochs: int) -> Plan:
    """The lesson's number of steps, or fewer if they would go round your `batches` too often."""
    steps = min(size.steps, max(FEWEST_STEPS, int(most_epochs * batches)))
    more = " `course train` takes --steps to read it all." if steps < batches else ""
    notice(f"{steps:,} steps, which is {steps / batches:.1f} epochs of your data.{more}")
    return replace(size, steps=steps, warmup=max(1, min(size.warmup, steps // 4))).plan()
