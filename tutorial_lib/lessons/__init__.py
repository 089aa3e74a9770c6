"""What every lesson calls. Each lesson's own sizes, figures and exercises are in its module."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.checks import check
from tutorial_lib.files import unused_path
from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.devices import keep_freed_memory
from tutorial_lib.pauses import keep_interrupted_training
from tutorial_lib.pretrained.hub import CONFIG, LESSON_FILES, model_file
from tutorial_lib.progress import in_notebook, notice
from tutorial_lib.recipes.pretraining import stream_of
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training import Plan, Size, current_scale, pick_device

RECORD_KEY = "course_metrics"

FEWEST_STEPS, MOST_WINDOWS = 40, 500
SIZE_NAMES = "layers", "aggregators", "d_model", "heads", "d_ff", "vocab_size", "d_entity"


def begin(seed: int = 0) -> None:
    """Seed torch, make tensors print briefly, and say where and at what scale the lesson runs."""
    keep_freed_memory()
    keep_interrupted_training()
    torch.manual_seed(seed)
    torch.set_printoptions(precision=2, sci_mode=False, linewidth=100)
    print(f"Running at {current_scale()} scale on {pick_device()}.")
    if current_scale() == "quick":
        print("Quick scale only tries the code. Its models learn too little to match the text.")


def print_sizes(model: Any) -> None:
    """Say how large a model is, where a lesson builds it."""
    config = getattr(model, "config", None) or model.encoder.config
    named = {name: getattr(config, name) for name in SIZE_NAMES if hasattr(config, name)}
    total = sum(p.numel() for p in model.parameters())
    learning = sum(p.numel() for p in model.parameters() if p.requires_grad)
    share = "" if learning == total else f", of which {learning:,} train"
    sizes = ", ".join(f"{name} {size:,}" for name, size in named.items())
    print(f"{type(model).__name__} has {total:,} parameters{share}:\n  {sizes}.")


def record(**metrics: float) -> None:
    """Show a lesson's results, and keep them in the output's metadata for the tests to read."""
    values = {name: float(value) for name, value in metrics.items()}
    rounded = {name.replace("_", " "): float(f"{value:.4g}") for name, value in values.items()}
    lines = [f"  {name}: {value:,g}" for name, value in rounded.items()]
    text = "\n".join([f"Results at {current_scale()} scale", *lines])
    if not in_notebook():
        print(text)
        return
    from IPython.display import display

    kept = {RECORD_KEY: {"scale": current_scale(), "metrics": values}}
    display({"text/plain": text}, metadata=kept, raw=True)


def stream_and_windows(
    text: Splits[str], tokenizer: Tokenizer, length: int, end: str = ""
) -> tuple[Tensor, Tensor]:
    """The training tokens in one row, and held-out windows of `length`. `end` follows each line."""
    train = stream_of((line + end for line in text.train), tokenizer)
    test = stream_of((line + end for line in text.test + text.dev), tokenizer)
    if min(len(train), len(test)) < length:
        raise CourseError(
            f"Too little data: {len(train):,} tokens for training and {len(test):,} held out, "
            f"where one window has {length}. Learning much needs a hundred thousand or more."
        )
    return train, test.unfold(0, length, length)[:MOST_WINDOWS]


def plan_to_suit(size: Size, batches: float, most_epochs: int) -> Plan:
    """The lesson's number of steps, or fewer if they would go round your `batches` too often."""
    size = size.for_epochs(batches, most_epochs, FEWEST_STEPS)
    more = " `course train` takes --steps to read it all." if size.steps < batches else ""
    notice(f"{size.steps:,} steps, which is {size.steps / batches:.1f} epochs of your data.{more}")
    return size.plan()


def model_folder(name: str) -> Path:
    """Where a published model's files are, so that transformers can load it offline and quietly."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # it would list the heads that go unused
    return [model_file(name, file) for file in LESSON_FILES.get(name, [CONFIG])][0].parent


def reference_model(name: str, kind: str, **options: Any) -> Any:
    """A published model as transformers builds it, in float32 and with dropout off."""
    import transformers

    auto = getattr(transformers, f"AutoModelFor{kind}")
    return auto.from_pretrained(model_folder(name), **options).float().eval()
