"""Feedback on exercises: `check("attention", my_attention)`."""

from collections.abc import Callable

from tutorial_lib.checks import (
    attention,
    decoder_only,
    ernie,
    generation,
    head_to_head,
    knowledge_graphs,
    long_context,
    masked_words,
    pseudo_masks,
    reading_attention,
    real_weights,
    scaling_up,
    sentence_heads,
    token_heads,
    tokenizers,
    tour,
    transformer,
    translation,
    two_streams,
)
from tutorial_lib.checks.diagnosis import Exercise, Feedback, diagnose

EXERCISES: dict[str, Exercise] = {
    name: exercise
    for lesson in (
        tour,
        tokenizers,
        attention,
        transformer,
        translation,
        two_streams,
        decoder_only,
        ernie,
        generation,
        head_to_head,
        scaling_up,
        knowledge_graphs,
        long_context,
        masked_words,
        pseudo_masks,
        reading_attention,
        real_weights,
        sentence_heads,
        token_heads,
    )
    for name, exercise in lesson.EXERCISES.items()
}


def check(name: str, answer: Callable) -> Feedback:
    """Try an answer on the exercise's cases. A wrong or unwritten answer never raises an error."""
    if name not in EXERCISES:
        raise ValueError(
            f"There is no exercise {name!r}. The exercises are {', '.join(EXERCISES)}."
        )
    if not callable(answer):
        raise TypeError("Pass the function itself, without calling it: check(name, my_function).")
    return diagnose(EXERCISES[name], answer)


__all__ = ["EXERCISES", "Feedback", "check"]
