"""Lesson 08: the sizes of its comparisons, and the checks."""

from typing import Any

from torch import Tensor

from tutorial_lib.checks import add_part
from tutorial_lib.lessons.masked_language_model import TINY, encoder_cases
from tutorial_lib.models import Bert, SentenceClassifier
from tutorial_lib.models.bert.inputs import truncate, truncate_pair
from tutorial_lib.pretrained.hub import MINILM
from tutorial_lib.training import Size, Sizes

EXPERIMENTS = Sizes(
    quick=Size(4, 1e-4, 1, batch=8, model=MINILM, layers=1, examples=32, held_out=16),
    laptop=Size(100, 1e-4, 10, batch=16, model=MINILM, layers=6, examples=1024, held_out=400),
)  # fmt: skip


def _both_activations(model: Any, *inputs: Tensor | None) -> tuple:
    """The same layers, also in a head that was built with "relu"."""
    twin = type(model)(model.encoder, model.labels, activation="relu").train(model.training)
    twin.pool, twin.output = model.pool, model.output
    any_vectors = model.encoder(*inputs)[0]
    return model(*inputs), model.logits(any_vectors), twin(*inputs), twin.labels, twin.activation


def _pair_cases() -> list[tuple]:
    sizes = (7, 2, 6), (2, 7, 6), (6, 8, 6), (2, 3, 9), (5, 5, 7), (4, 9, 5), (0, 5, 3)
    return [(list(range(10, 10 + a)), list(range(20, 20 + b)), room) for a, b, room in sizes]


part = add_part(
    SentenceClassifier,
    encoder_cases,
    build=lambda: (Bert(TINY), ["no", "maybe", "yes"]),
    use=_both_activations,
    needs=["labels", "activation"],
)
ACTIVATION = "getattr(torch, self.activation)"
part.mistakes = {
    "The activation is missing. Two linear layers in a row are no better than one.": (
        ACTIVATION, ""),
    "The activation is always tanh. Use the one that is named.": (ACTIVATION, "torch.tanh"),
    "That is the first text of the batch. You want the first position of every text.": (
        "[:, 0]", "[0]"),
    "That reads the last position, which may be padding. [CLS] comes first.": ("0]", "-1]"),
    "Averaging is a fair idea, but BERT's head reads [CLS] alone.": ("[:, 0]", ".mean(1)"),
    "Pass the segments and the mask on to the encoder.": ("(tokens, segments, mask)", "(tokens)"),
}  # fmt: skip

part = add_part(
    truncate,
    lambda: [([10, 11, 12, 13, 14], n, keep) for n in (2, 7, 0) for keep in ("first", "last")],
)
part.mistakes = {
    "These are the first ids, whatever `keep` says.": ('if keep == "first"', "if True"),
    "A text that is short enough stays whole. A negative start counts from the end.": (
        "max(0, len(ids) - length)", "len(ids) - length"),
    "-0 is 0, so with a length of 0 this keeps everything.": (
        "max(0, len(ids) - length)", "-length"),
}  # fmt: skip

part = add_part(truncate_pair, _pair_cases)
ROOM = "max(length - len(b), (length + 1) // 2)"
part.mistakes = {
    "What a short text does not need of its half goes to the other.": (ROOM, "(length + 1) // 2"),
    "The first text takes all the room. Shorten whichever is longer.": (ROOM, "length"),
    "When the two are equally long, the second loses an id.": ("(length + 1)", "length"),
}
