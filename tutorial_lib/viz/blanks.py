"""A model's best guesses for a blank."""

from collections.abc import Sequence

from tutorial_lib.viz.charts import bars
from tutorial_lib.viz.style import Picture, token_label

Guesses = Sequence[tuple[str, float]]


def guesses(found: Guesses, text: str) -> Picture:
    """What `fill_mask` returned, as bars."""
    values = {f"{rank}. {token_label(word)}": p for rank, (word, p) in enumerate(found, start=1)}
    listed = ", ".join(f"{word} {p:.2f}" for word, p in found)
    shown = " ".join(map(token_label, text.split()))
    return bars(values, x=f"probability in: {shown}", form="{:.3f}", alt=f"For {text!r}: {listed}.")
