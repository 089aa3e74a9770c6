"""The exercises of lesson 16."""

from collections import Counter

from tutorial_lib.checks.diagnosis import Exercise
from tutorial_lib.core.decoding import would_repeat


def _steps(source: int, target: int, first: int = 1, each: int = 2) -> list[int]:
    return [0] * source + [step for step in range(first, first + target) for _ in range(each)]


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


EXERCISES = {
    "writing_steps": Exercise(
        _steps,
        lambda: [(2, 1), (3, 2), (5, 4)],
        {
            "The target's steps are counted from 1. Step 0 is the source, which sees itself.": (
                lambda n, m: _steps(n, m, first=0)
            ),
            "Each target token has two slots, its [P] and itself.": lambda n, m: _steps(n, m, 1, 1),
            "The target is one block here, so no token of it would see another.": (
                lambda n, m: [0] * n + [1] * 2 * m
            ),
        },
    ),
    "would_repeat": Exercise(
        would_repeat,
        lambda: [([5, 6, 5], 2), ([5, 6, 7, 5, 8, 5], 2), ([1, 2, 3, 4, 2, 5, 1, 2], 3), ([], 2)],
        {
            "That forbids using any token twice at all. Only a whole run must not recur.": (
                lambda tokens, n: set(tokens)
            ),
            "You compare only the last token. All of the last n - 1 have to match.": (
                lambda tokens, n: would_repeat(tokens, 2)
            ),
            "Your runs are one token too long.": lambda tokens, n: would_repeat(tokens, n + 1),
        },
    ),
    "rouge_1": Exercise(
        lambda a, b: 200 * _shared(a, b) / (len(a) + len(b)),
        _rouge_cases,
        {
            "That is the precision alone.": lambda a, b: 100 * _shared(a, b) / len(a),
            "That is the recall alone.": lambda a, b: 100 * _shared(a, b) / len(b),
            "The score runs from 0 to 100.": lambda a, b: 2 * _shared(a, b) / (len(a) + len(b)),
            "A word counts as often as both texts have it, and not just once.": (
                lambda a, b: 200 * len(set(a) & set(b)) / (len(a) + len(b))
            ),
            "Repeating a word earns too much. It counts no more often than the reference has it.": (
                lambda a, b: 200 * sum(word in b for word in a) / (len(a) + len(b))
            ),
        },
    ),
}
