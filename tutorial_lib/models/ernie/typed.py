"""A typed text with marks in it, such as: She played the [ENT] sackbut [ENT] badly."""

import re
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core.hooks import beside, evaluating
from tutorial_lib.errors import CourseError
from tutorial_lib.models.ernie.inputs import (
    Linked,
    align,
    bracketed,
    collate_linked,
    framed,
    linked_inputs,
    mentions_in,
)
from tutorial_lib.models.ernie.model import MARKS
from tutorial_lib.models.tagging import word_pieces
from tutorial_lib.text.linking import Marked, Mention, words_in
from tutorial_lib.text.markers import BLANKS, Tokenizer, markers_of

_SPECIAL = re.compile("({})".format("|".join(map(re.escape, MARKS + BLANKS))))
HOW_TO_MARK = {
    0: "This model takes no marks.",
    1: "Put [ENT] before and after one mention.",
    2: "Put [HD] before and after the head, and [TL] before and after the tail.",
}


def parse_marks(text: str, mentions: int, label: str = "") -> Marked:
    """The words without the marks, and the spans that the marks enclosed."""
    words: list[str] = []
    places: dict[str, list[int]] = {mark: [] for mark in MARKS}
    for part in _SPECIAL.split(text):
        if part in MARKS:
            places[part].append(len(words))
        else:
            words += [part] if part in BLANKS else words_in(part)
    wanted = [(), MARKS[:1], MARKS[1:]][mentions]
    if any(len(found) != 2 * (mark in wanted) for mark, found in places.items()):
        raise CourseError(HOW_TO_MARK[mentions])
    spans = [(places[mark][0], places[mark][1]) for mark in wanted]
    if any(start == end for start, end in spans):
        raise CourseError("There is no word between two of the marks.")
    if mentions == 2 and min(spans)[1] > max(spans)[0]:
        raise CourseError("The head and the tail overlap.")
    return Marked(words, spans, label)


def typed_row(model: Any, tokenizer: Tokenizer, text: str) -> tuple[Linked, dict[int, str]]:
    """The input of an ERNIE, with or without a head, and each mention's words by its position."""
    encoder, markers = getattr(model, "encoder", model), markers_of(tokenizer)
    parsed = parse_marks(text, getattr(model, "mentions", 0))
    pieces = word_pieces(tokenizer, parsed.words)
    pieces = [
        [markers.mask] if w in BLANKS else p for w, p in zip(parsed.words, pieces, strict=True)
    ]
    mentions = sorted(mentions_in(parsed, encoder.linker))
    marks = model.marks() if parsed.spans else None

    def row_of(mentions: list[Mention]) -> Linked:
        return framed(markers, bracketed(align(pieces, mentions), parsed.spans, marks))

    row = row_of(mentions)
    if len(row.tokens) > (limit := encoder.config.max_length):
        raise CourseError(f"The text has {len(row.tokens):,} tokens, and the limit is {limit}.")
    everywhere = row_of([m._replace(entity=1) for m in mentions])  # a marked one may have none
    places = [at for at, entity in enumerate(everywhere.entities) if entity]
    words = [" ".join(parsed.words[start:end]) for start, end, _ in mentions]
    return row, dict(zip(places, words, strict=True))


def inputs_for(model: Any, row: Linked) -> tuple[Tensor, ...]:
    """Only a classifier of mentions takes the roles."""
    inputs = linked_inputs(collate_linked([row]))[: 5 if hasattr(model, "mentions") else 4]
    return tuple(beside(model, tensor) for tensor in inputs)


def logits_for(model: Any, tokenizer: Tokenizer, row: Linked) -> Tensor:
    """A score for each label, or else for each piece that could fill the row's one blank."""
    inputs = inputs_for(model, row)
    if hasattr(model, "mentions"):
        return model(*inputs)[0]
    blank = inputs[0] == markers_of(tokenizer).mask
    if blank.sum() != 1:
        raise CourseError(f"The text needs exactly one [MASK] or <mask>, and it has {blank.sum()}.")
    return model.logits(model.encoder(*inputs)[blank][0])[: len(tokenizer)]


def likeliest(model: Any, tokenizer: Tokenizer, text: str, top_k: int) -> list[tuple[str, float]]:
    """The best labels, or the best pieces for the blank, with their probabilities."""
    with evaluating(model):
        logits = logits_for(model, tokenizer, typed_row(model, tokenizer, text)[0])
    best = torch.softmax(logits.float(), dim=-1).topk(min(top_k, len(logits)))
    labels = getattr(model, "labels", None)
    names = [labels[i] if labels else tokenizer.decode([i]).strip() for i in best.indices.tolist()]
    return list(zip(names, best.values.tolist(), strict=True))
