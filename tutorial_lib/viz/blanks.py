"""A model's best guesses for a blank."""

from collections.abc import Sequence

from torch import Tensor

from tutorial_lib.viz.charts import bars
from tutorial_lib.viz.style import Picture, phrase_label, token_label

Guesses = Sequence[tuple[str, float]]


def guesses(found: Guesses, text: str) -> Picture:
    """What `fill_mask` returned, as bars."""
    values = {f"{rank}. {token_label(word)}": p for rank, (word, p) in enumerate(found, start=1)}
    listed = ", ".join(f"{word} {p:.2f}" for word, p in found)
    shown = phrase_label(text)
    return bars(values, x=f"probability in: {shown}", form="{:.3f}", alt=f"For {text!r}: {listed}.")


def best_of_either(before: Tensor, now: Tensor, count: int) -> list[int]:
    """The answers that are among the `count` likeliest, before a change or after it."""
    tops = (p.topk(min(count, len(p))).indices.tolist() for p in (before, now))
    return list(dict.fromkeys(answer for top in tops for answer in top))
