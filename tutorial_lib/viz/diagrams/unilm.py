"""UniLMv2's input, and the factorisations that it combines."""

from collections.abc import Mapping, Sequence

from tutorial_lib.core.masks import Slot
from tutorial_lib.viz.canvas import Canvas
from tutorial_lib.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Picture, styled, token_label

KIND_COLOURS = {"context": BLUE, "M": PURPLE, "P": ORANGE, "original": GREEN}


@styled
def slots(tokens: Sequence[str], of_input: Sequence[Slot]) -> Picture:
    """What stands in each slot, with its position id and its step, and what it has to predict."""
    canvas, x, described = Canvas(), 0.0, []
    for row, name in enumerate(["predicts", "input", "position id", "step"]):
        canvas.text(-0.08, -0.36 * row, name, ha="right", color=GREY)
    for index, (kind, position, step) in enumerate(of_input):
        word, colour = token_label(tokens[position]), KIND_COLOURS[kind]
        shown = f"[{kind}]" if kind in ("M", "P") else word
        width = 0.16 + 0.07 * max(len(word), len(shown))
        x += width / 2 + 0.16 * (index > 0 and step != of_input[index - 1].step)
        canvas.box(x, -0.36, shown, colour, width, 0.27, strength=0.3)
        canvas.text(x, 0, word if kind in ("M", "P") else "", color=colour, weight="bold")
        canvas.text(x, -0.72, str(position))
        canvas.text(x, -1.08, str(step))
        x += width / 2 + 0.04
        described.append(f"{shown} at {position}")
    return canvas.finish(f"The slots and their position ids: {', '.join(described)}.")


@styled
def factorisations(tokens: Sequence[str], ways: Mapping[str, Sequence[Sequence[int]]]) -> Picture:
    """For each way of grouping the hidden positions into blocks, one row for every step."""
    canvas, y = Canvas(), 0.0
    pitch = 0.22 + 0.075 * max(len(token_label(token)) for token in tokens)
    for name, blocks in ways.items():
        canvas.text(-pitch / 2 - 0.65, y, name, ha="right", weight="bold")
        for step, block in enumerate(blocks):
            canvas.text(-pitch / 2 - 0.05, y, f"step {step + 1}", ha="right", color=GREY)
            looks = {at: ("", GREY) for later in blocks[step:] for at in later}
            looks |= {at: (token_label(tokens[at]), GREEN) for done in blocks[:step] for at in done}
            looks |= dict.fromkeys(block, ("?", ORANGE))
            for at, token in enumerate(tokens):
                label, colour = looks.get(at, (token_label(token), BLUE))
                canvas.box(at * pitch, y, label, colour, pitch - 0.06, 0.26, strength=0.3)
            y -= 0.32
        y -= 0.2
    counts = ", ".join(f"{name} takes {len(blocks)}" for name, blocks in ways.items())
    return canvas.finish(f"Each step predicts one block and is then told it. In steps, {counts}.")
