"""Ask a masked language model what belongs in a blank."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from tutorial_lib.core.hooks import device_of, evaluating
from tutorial_lib.errors import CourseError
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.bert.model import MaskedLM
from tutorial_lib.text.markers import BLANK, Tokenizer, markers_of


def around_blank(tokenizer: Tokenizer, text: str) -> tuple[list[int], list[int]]:
    """The ids before and after the blank. The space before it belongs to the missing word."""
    parts = BLANK.split(text)  # at [MASK] or <mask>
    if len(parts) != 2:
        raise CourseError(
            f"The text needs exactly one [MASK] or <mask>, and it has {len(parts) - 1}."
        )
    return tokenizer.encode(parts[0]), tokenizer.encode(parts[1])


def blank_log_probs(
    model: MaskedLM, tokenizer: Tokenizer, before: list[int], after: list[int]
) -> Float[Tensor, " vocab"]:
    markers = markers_of(tokenizer)
    tokens = frame(markers, [*before, markers.mask, *after]).tokens
    if len(tokens) > (limit := model.encoder.config.max_length):
        raise CourseError(f"The text has {len(tokens)} tokens, and the model's limit is {limit}.")
    with evaluating(model):
        states = model.encoder(torch.tensor([tokens], device=device_of(model)))
        return model.logits(states[0, 1 + len(before)]).log_softmax(dim=-1).cpu()


def fill_mask(
    model: MaskedLM, tokenizer: Tokenizer, text: str, top_k: int = 10
) -> list[tuple[str, float]]:
    """The likeliest pieces for the one [MASK] or <mask> in a text, with their probabilities."""
    if not hasattr(model, "transform"):
        raise CourseError(f"A {type(model).__name__} has no head for masked words.")
    probs = blank_log_probs(model, tokenizer, *around_blank(tokenizer, text)).exp()
    best = probs[: len(tokenizer)].topk(min(top_k, len(tokenizer))).indices.tolist()
    return [(tokenizer.decode([index]).strip(), float(probs[index])) for index in best]


def choose_word(
    model: MaskedLM, tokenizer: Tokenizer, text: str, options: Sequence[str], reach: int
) -> str:
    """The likeliest of some one-piece words, given `reach` pieces on each side of the blank."""
    before, after = around_blank(tokenizer, text)
    log_probs = blank_log_probs(model, tokenizer, before[-reach:], after[:reach])
    ids = {word: tokenizer.encode(f" {word}") for word in options}
    if long := [word for word in options if len(ids[word]) != 1]:
        raise CourseError(f"{long[0]!r} is not a single piece of this vocabulary.")
    return max(options, key=lambda word: float(log_probs[ids[word][0]]))


def word_chance(model: MaskedLM, tokenizer: Tokenizer, text: str, word: str) -> tuple[float, int]:
    """A word's probability in the blank, and the rank of that among all single pieces."""
    before, after = around_blank(tokenizer, text)
    pieces, markers = tokenizer.encode(f" {word}" if before else word), markers_of(tokenizer)
    if not word.strip() or not pieces or markers.unknown in pieces:
        raise CourseError(f"This vocabulary cannot spell {word!r}.")
    log_prob = 0.0
    for done, piece in enumerate(pieces):  # the chain rule: one blank for each piece, left to right
        blanks = [markers.mask] * (len(pieces) - done - 1)
        log_prob += float(
            blank_log_probs(model, tokenizer, before + pieces[:done], blanks + after)[piece]
        )
    better = blank_log_probs(model, tokenizer, before, after) > log_prob
    return math.exp(log_prob), 1 + int(better.sum())
