"""XLNet's two streams, and its memory."""

from collections.abc import Sequence

from tutorial_lib.viz.canvas import Canvas
from tutorial_lib.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Picture, styled, token_label


@styled
def two_streams(tokens: Sequence[str], target: int, sees: Sequence[int]) -> Picture:
    """One target through two layers. `sees` are the positions before it in the order."""
    canvas, pitch, rise = Canvas(), 0.85, 0.85
    right = pitch * (len(tokens) + 0.7)

    def row(level: int, labels: Sequence[str], colour: str, g_label: str) -> list:
        boxes = [
            canvas.box(i * pitch, level * rise, h, colour, 0.72, 0.28) for i, h in enumerate(labels)
        ]
        return [*boxes, canvas.box(right, level * rise, g_label, ORANGE, 0.72, 0.28)]

    states = [f"h{i}" for i in range(len(tokens))]
    levels = [row(0, [token_label(token) for token in tokens], PURPLE, "w")]
    levels += [row(level, states, BLUE, f"g{target}") for level in (1, 2)]
    for level, (below, above) in enumerate(zip(levels, levels[1:], strict=False), start=1):
        canvas.text(-0.5, level * rise, f"layer {level - 1}", ha="right", color=GREY)
        for key in [*sees, target]:
            canvas.arrow(below[key].top, above[target].bottom, colour=BLUE)
        for key in sees:
            canvas.arrow(below[key].top, (right - 0.36, level * rise - 0.1), colour=ORANGE)
        canvas.arrow(below[-1].top, above[-1].bottom)
        canvas.text(right + 0.07, (level - 0.5) * rise, "residual", ha="left", color=GREY)
    said = canvas.box(right, 2.7 * rise, f"{token_label(tokens[target])}?", GREEN, 0.72, 0.28)
    canvas.arrow(levels[-1][-1].top, said.bottom)
    canvas.text(pitch * (len(tokens) - 1) / 2, -0.4, "content stream", color=BLUE, weight="bold")
    canvas.text(right, -0.4, "query stream", color=ORANGE, weight="bold")
    return canvas.finish(
        f"h{target} reads the earlier tokens and its own. g{target} starts from w, reads only the "
        "earlier ones, and makes the prediction. Nothing reads g."
    )


@styled
def recurrence() -> Picture:
    """What the last window's top layer depends on, if the memory holds one window."""
    windows, layers, length = 3, 2, 4
    canvas, pitch, rise = Canvas(), 0.42, 0.7

    def x_of(window: int, position: float) -> float:
        return (window * (length + 1) + position) * pitch

    for window in range(windows):
        canvas.text(x_of(window, (length - 1) / 2), -0.35, f"window {window}", color=GREY)
        for level in range(layers + 1):
            reached = windows - 1 - window <= layers - level
            colour = GREY if not reached else BLUE if window == windows - 1 else ORANGE
            middle = x_of(window, (length - 1) / 2)
            box = canvas.box(middle, level * rise, "", colour, length * pitch, 0.24, strength=0.4)
            if level and reached:
                canvas.arrow((middle, (level - 1) * rise + 0.12), box.bottom, colour=colour)
            if level and reached and window:
                start = x_of(window - 1, (length - 1) / 2), (level - 1) * rise + 0.12
                canvas.arrow(start, (middle - 0.3, box.bottom[1]), colour=ORANGE)
    for level in range(layers + 1):
        name = f"layer {level - 1}" if level else "embedding"
        canvas.text(-0.35, level * rise, name, ha="right", color=GREY)
    canvas.text(x_of(0, 1.5), layers * rise + 0.35, "memory: read, not trained", color=ORANGE)
    return canvas.finish(
        "Each layer reads the layer below in its own window and in the one before, so each layer "
        "reaches one window further back."
    )
