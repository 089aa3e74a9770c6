"""A lesson's training as a command: one small file for each task."""

from tutorial_lib.errors import CourseError
from tutorial_lib.training.presets import require_preset_for
from tutorial_lib.training.tasks import (
    classify,
    ernie,
    mlm,
    pmlm,
    seq2seq,
    span,
    tag,
    transe,
    translate,
    xlnet,
)
from tutorial_lib.training.tasks.request import Report, Request

TASKS = {
    "translate": translate.train,
    "mlm": mlm.train,
    "classify": classify.train,
    "tag": tag.train,
    "span": span.train,
    "xlnet": xlnet.train,
    "transe": transe.train,
    "ernie": ernie.train,
    "pmlm": pmlm.train,
    "seq2seq": seq2seq.train,
}


def train(task: str, request: Request) -> Report:
    if task not in TASKS:
        raise CourseError(f"There is no task {task!r}. The tasks are: {', '.join(TASKS)}.")
    if task != "ernie" and (request.graph or request.names):
        raise CourseError(f"--graph and --names are for the task ernie, and not for {task}.")
    if request.preset:
        require_preset_for(task, request.preset)
        if request.init:
            raise CourseError("--preset sizes a new model, and --init names one. Choose either.")
    return TASKS[task](request)


__all__ = ["TASKS", "Report", "Request", "train"]
