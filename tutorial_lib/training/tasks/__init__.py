"""A lesson's training as a command: one small file for each task."""

from pathlib import Path

from tutorial_lib.errors import CourseError
from tutorial_lib.progress import notice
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


CORPORA = {  # what --data may name, besides a file. The first is the default
    "translate": ["comtrans"],
    "mlm": ["europarl_raw"],
    "classify": ["sentence_polarity", "rte", "movie_reviews", "semcor", "wordnet"],
    "tag": ["conll2002"],
    "span": ["xquad"],
    "xlnet": ["europarl_raw"],
    "transe": ["wordnet", "wn18rr"],
    "ernie": ["semcor"],
    "pmlm": ["reuters", "europarl_raw"],
    "seq2seq": ["reuters", "squad-questions", "xquad"],
}


def _settle_corpus(task: str, name: str) -> None:
    """A name of one of the course's corpora always means that corpus."""
    remedy = f"For a file or folder of that name, write ./{name}."
    if name not in CORPORA[task]:
        raise CourseError(f"{task} trains on {' or '.join(CORPORA[task])}, not {name}. {remedy}")
    if Path(name).exists():
        notice(f"Using the course's corpus {name}. {remedy}")


def train(task: str, request: Request) -> Report:
    if task not in TASKS:
        raise CourseError(f"There is no task {task!r}. The tasks are: {', '.join(TASKS)}.")
    if task != "ernie" and (request.graph or request.names):
        raise CourseError(f"--graph and --names are for the task ernie, and not for {task}.")
    if request.data is not None and not request.own:
        _settle_corpus(task, request.data)
    if request.preset:
        require_preset_for(task, request.preset)
        if request.init:
            raise CourseError("--preset sizes a new model, and --init names one. Choose either.")
    return TASKS[task](request)


__all__ = ["TASKS", "Report", "Request", "train"]
