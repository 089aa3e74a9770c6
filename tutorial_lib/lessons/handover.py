"""Carry the model that lesson 15 pretrains over to lesson 16, through the cache."""

from pathlib import Path
from typing import Any

from tutorial_lib.errors import CourseError
from tutorial_lib.files import cache_folder, remove, scratch_beside
from tutorial_lib.pretrained.folders import CONFIG, load, save
from tutorial_lib.progress import notice
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.scales import current_scale
from tutorial_lib.training.tasks import Request, train


def _kept() -> Path:
    return cache_folder() / "from-lessons" / f"unilm-{current_scale()}"


def keep_for_lesson_16(model: Any, tokenizer: Tokenizer) -> None:
    """It takes the place of the model from an earlier run of the lesson."""
    with scratch_beside(_kept()) as scratch:
        save(model, tokenizer, scratch)
        remove(_kept())
        scratch.rename(_kept())


def model_of_lesson_15() -> tuple[Any, Tokenizer]:
    if (_kept() / CONFIG).is_file():
        try:
            return load(_kept())
        except CourseError:
            notice("The model that lesson 15 saved does not fit the library's UniLM.")
    notice("Pretraining lesson 15's model first. That takes a few minutes, once.")
    with scratch_beside(_kept()) as scratch:
        train("pmlm", Request(scratch))
        keep_for_lesson_16(*load(scratch))
    return load(_kept())
