"""Give ERNIE a typed text, such as: She played the [ENT] sackbut [ENT] badly."""

from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core import beside, evaluating
from tutorial_lib.errors import CourseError
from tutorial_lib.models.ernie.model import (
    Linked,
    align,
    bracketed,
    collate_linked,
    frame_linked,
    linked_inputs,
    mentions_in,
)
from tutorial_lib.models.finetuning import subwords_of
from tutorial_lib.text.linking import Mention, parse_marks
from tutorial_lib.text.markers import BLANKS, Tokenizer, markers_of


def typed_row(model: Any, tokenizer: Tokenizer, text: str) -> tuple[Linked, dict[int, str]]:
    """The input of an ERNIE, with or without a head, and each mention's words by its position."""
    encoder = getattr(model, "encoder", model)
    special = markers_of(tokenizer)
    parsed = parse_marks(text, getattr(model, "mentions", 0))
    spelled = zip(parsed.words, subwords_of(tokenizer, parsed.words), strict=True)
    subwords = [[special.mask] if word in BLANKS else ids for word, ids in spelled]
    mentions = sorted(mentions_in(parsed, encoder.linker))
    marks = model.marks() if parsed.spans else None

    def row_of(mentions: list[Mention]) -> Linked:
        return frame_linked(special, bracketed(align(subwords, mentions), parsed.spans, marks))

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
    """A score for each label, or else for each subword that could fill the row's one blank."""
    inputs = inputs_for(model, row)
    if hasattr(model, "mentions"):
        return model(*inputs)[0]
    blank = inputs[0] == markers_of(tokenizer).mask
    if blank.sum() != 1:
        raise CourseError(f"The text needs exactly one [MASK] or <mask>, and it has {blank.sum()}.")
    return model.logits(model.encoder(*inputs)[blank][0])[: len(tokenizer)]


def likeliest(model: Any, tokenizer: Tokenizer, text: str, top_k: int) -> list[tuple[str, float]]:
    """The best labels, or the best subwords for the blank, with their probabilities."""
    with evaluating(model):
        logits = logits_for(model, tokenizer, typed_row(model, tokenizer, text)[0])
    best = torch.softmax(logits.float(), dim=-1).topk(min(top_k, len(logits)))
    labels = getattr(model, "labels", None)
    names = [labels[i] if labels else tokenizer.decode([i]).strip() for i in best.indices.tolist()]
    return list(zip(names, best.values.tolist(), strict=True))
