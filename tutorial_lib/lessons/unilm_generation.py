"""Lesson 16: its sizes, the model of lesson 15, and the checks."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_exercise, add_part, floats
from tutorial_lib.core import Batch
from tutorial_lib.core.attention import attention
from tutorial_lib.core.decoding import would_repeat
from tutorial_lib.errors import CourseError
from tutorial_lib.files import scratch_beside
from tutorial_lib.lessons.unilm_pseudo_masks import keep_for_lesson_16, kept_model, without_padding
from tutorial_lib.models.unilm.seq2seq import pair_row
from tutorial_lib.models.unilm.writing import RealTokenCache, framed_sources, with_pseudo_mask
from tutorial_lib.pretrained.folders import load
from tutorial_lib.pretrained.hub import CONFIG
from tutorial_lib.progress import notice
from tutorial_lib.recipes import recipe_for, train
from tutorial_lib.text import SpecialTokens, Tokenizer
from tutorial_lib.training import Size, Sizes

OWN_WRITER = Sizes(  # `examples` and `held_out` are generated sentences
    quick=Size(6, 3e-3, 1, batch=4, examples=20, held_out=3, muon=True),
    laptop=Size(300, 3e-3, 20, batch=16, examples=1500, held_out=100, muon=True),
)  # fmt: skip
QUESTIONS = Sizes(
    quick=Size(2, 4e-4, 1, batch=4, frozen=5, length=16, examples=20, held_out=3),
    laptop=Size(150, 6e-4, 15, batch=8, frozen=3, length=28, held_out=100),
)  # fmt: skip


def model_of_lesson_15() -> tuple[Any, Tokenizer]:
    """The learner's own, or else one that is trained here and kept apart from theirs."""
    for folder in (kept_model(), kept_model("stand-in")):
        if (folder / CONFIG).is_file():
            try:
                return load(folder)
            except CourseError as error:
                notice(f"{error} Until then, the library's UniLMv2 stands in for it.")
    notice("Pretraining lesson 15's model first. That takes a few minutes, once.")
    with scratch_beside(kept_model()) as scratch:
        train(recipe_for("pmlm"), scratch)
        keep_for_lesson_16(*load(scratch), "stand-in")
    return load(kept_model("stand-in"))


def _shared(output: list[str], reference: list[str]) -> int:
    return (Counter(output) & Counter(reference)).total()


def _rouge_cases() -> list[tuple]:
    pairs = [
        ("bank cuts rates", "bank raises its rates"),
        ("rates rates rates", "bank raises rates"),
        ("oil up and oil down", "oil is oil"),
        ("gold", "wheat"),
    ]
    return [(output.split(), reference.split()) for output, reference in pairs]


BERT = SpecialTokens(cls=1, sep=2, mask=3, unknown=4, has_segments=True)
ROBERTA = SpecialTokens(cls=0, sep=2, mask=19, unknown=3, has_segments=False)


def _by_name(answer: Callable, *case: Any) -> tuple:
    text, slots = answer(*case)
    return text.tokens, text.segments, [(slot.kind, slot.position, slot.step) for slot in slots]


def _decoding_cases() -> list[tuple]:
    one, two = (framed_sources(BERT, ids, torch.device("cpu")) for ids in ([[7]], [[7, 8, 9], [5]]))
    written = torch.tensor([[8, 9], [6, 3]])  # a model may even write the id of [MASK]
    return [
        (BERT, one, written[:1]),
        (BERT, two, written),
        (BERT, two, written[:, :0]),
        (BERT, one, written),
        (ROBERTA, framed_sources(ROBERTA, [[7], [5, 6]], torch.device("cpu")), written),
    ]


def _real_slots(answer: Callable, special: SpecialTokens, source: Batch, written: Tensor) -> dict:
    tokens, segments, mask, positions = answer(special, source, written)
    real = nn.functional.pad(source["real"], (0, written.shape[1] + 1), value=True)
    found = {"tokens": tokens, "segments": segments, "mask": mask, "positions": positions}
    return without_padding(found, real.expand(len(written), -1))


def _cache_cases() -> list[tuple]:
    source, mask = floats(3, 2, 2, 4, 5), torch.rand(3, 1, 2, 5) < 0.7
    return [
        (source, None, floats(3, 2, 2, 2, 5), None, None),
        (source, torch.tensor([1, 0, 1]), floats(3, 3, 2, 2, 5), mask, floats(3, 2, 2, 5)),
    ]


def _two_calls(answer: Callable, first: Tensor, parents: Any, second: Tensor, *rest: Any) -> dict:
    """`first` and `second` each stack a call's queries, keys and values."""
    cache = answer(attention)
    found = {"first call": cache(*first, None, None)}
    if parents is not None:
        cache.follow(parents)
    found["second call"] = cache(*second, mask=rest[0], bias=rest[1])
    return found | {"past keys": cache.past[0], "past values": cache.past[1]}


part = add_part(
    pair_row,
    lambda: [(BERT, [7], [8]), (BERT, [7, 2, 9], [8, 5]), (BERT, [7], []), (ROBERTA, [7], [8, 5])],
    use=_by_name,
)
BLOCKS = "[[at] for at in range(start, len(text.tokens))]"
part.mistakes = {
    "The target has [M]s, which give away its length. Let the text end with the source.": (
        "slots_for(start", "slots_for(len(text.tokens)"),
    "The closing [SEP] is a block too.": ("(start, len(text.tokens))", "(start, len(text[0]) - 1)"),
    "The target is one block here, so no token of it would see another.": (
        BLOCKS, "[range(start, len(text.tokens))]"),
    "RoBERTa has two separators before the target. Count back from the end of the text.": (
        "len(text.tokens) - len(target) - 1", "len(source) + 2"),
}  # fmt: skip

part = add_part(with_pseudo_mask, _decoding_cases, use=_real_slots)
part.mistakes = {
    "The padding takes up positions. Count only the real slots.": (
        "real.cumsum", "torch.ones_like(tokens).cumsum"),
    "Position ids start at 0.": ("(dim=1) - 1", "(dim=1)"),
    "The source's padding can be seen. Hide it as a key.": ("& real[", "& (real | True)["),
    "The first written token is step 1. In step 0, the source would see it.": ("[1] + 1", "[1]"),
    "The source reads itself in both directions, so all of it is step 0.": (
        "step_mask(steps,", "step_mask(torch.ones_like(steps).cumsum(0),"),
    "A model without segments has only segment 0.": ("int(special.has_segments)", "1"),
    "One source may serve several rows of `written`. Repeat it for each.": (
        ".expand(len(written), -1)", ""),
}  # fmt: skip

part = add_part(RealTokenCache, _cache_cases, use=_two_calls)
part.mistakes = {
    "The [P] stays in the cache. Cut off the last slot.": ("[..., :-1, :]", ""),
    "You cut off the first slot. The [P] is the last.": (":-1, :]", "1:, :]"),
    "The slots are the last axis but one. The last is d_k.": (":-1, :]", ":-1]"),
    "The values have to lose their last slot too.": ("values[..., :-1, :]", "values"),
    "The values have to follow their parents too.": ("values[parents]", "values"),
}

part = add_part(
    would_repeat,
    lambda: [
        *[([5, 6, 7, 5, 8, 5], n) for n in (2, 1, 0)],
        *[(tokens, 3) for tokens in ([1, 2, 3, 4, 2, 5, 1, 2], [4, 4, 4], [4, 4], [4], [])],
    ],
)
part.mistakes = {
    "That forbids using any token twice at all. Only a whole run must not recur.": (
        "{run[-1] for run in runs if run[:-1] == ending}", "set(tokens)"),
    "You compare only the last token. All of the last n - 1 have to match.": (
        "run[:-1] == ending", "run[-2:-1] == ending[-1:]"),
    "The last run, which ends with the newest token, is missing.": ("- n + 1))", "- n))"),
    "With n = 1 the ending is empty, but `tokens[-0:]` is the whole list.": (
        "tokens[len(tokens) - n + 1 :]", "tokens[1 - n :]"),
}  # fmt: skip

exercise = add_exercise(
    "rouge_1", lambda a, b: 200 * _shared(a, b) / (len(a) + len(b)), _rouge_cases
)
exercise.mistakes = {
    "That is the precision alone.": lambda a, b: 100 * _shared(a, b) / len(a),
    "That is the recall alone.": lambda a, b: 100 * _shared(a, b) / len(b),
    "The score runs from 0 to 100.": lambda a, b: 2 * _shared(a, b) / (len(a) + len(b)),
    "A word counts as often as both texts have it, and not just once.": (
        lambda a, b: 200 * len(set(a) & set(b)) / (len(a) + len(b))
    ),
    "Repeating a word earns too much. It counts no more often than the reference has it.": (
        lambda a, b: 200 * sum(word in b for word in a) / (len(a) + len(b))
    ),
}
