"""A tree of next-token probabilities."""

from collections.abc import Mapping

from tutorial_lib.viz.canvas import Box, Canvas
from tutorial_lib.viz.style import BLUE, GREY, ORANGE, Picture, styled


@styled
def search_tree(first: Mapping[str, float], second: Mapping[str, Mapping[str, float]]) -> Picture:
    """Two steps of choices, with the greedy path and the most probable path marked."""
    totals = {(a, b): first[a] * p for a in first for b, p in second[a].items()}
    start = max(first, key=first.__getitem__)
    greedy = (start, max(second[start], key=second[start].__getitem__))
    best = max(totals, key=totals.__getitem__)
    marks = {greedy: (ORANGE, "greedy"), best: (BLUE, "most probable")}
    heights = {path: -0.42 * row for row, path in enumerate(totals)}
    canvas = Canvas()

    def branch(parent: Box, x: float, y: float, word: str, p: float, colour: str) -> Box:
        child = canvas.box(x, y, word, colour, 0.85, 0.28)
        canvas.arrow(parent.right, child.left, colour=colour, width=1 if colour == GREY else 2)
        side = -1 if y < parent.right[1] - 0.01 else 1  # below a branch that goes down
        canvas.text(x - 0.72, y + 0.27 * (parent.right[1] - y) + 0.12 * side, f"{p:g}")
        return child

    root = canvas.box(0, sum(heights.values()) / len(heights), "start", GREY, 0.7, 0.28)
    for a, p in first.items():
        y = sum(heights[a, b] for b in second[a]) / len(second[a])
        colour = next((c for path, (c, _) in marks.items() if path[0] == a), GREY)
        middle = branch(root, 1.9, y, a, p, colour)
        for b, q in second[a].items():
            colour, note = marks.get((a, b), (GREY, ""))
            branch(middle, 4.0, heights[a, b], b, q, colour)
            canvas.text(4.55, heights[a, b], f"{totals[a, b]:.3g}  {note}", ha="left")
    return canvas.finish(
        f"A tree of two-word outputs. Greedy search takes '{' '.join(greedy)}' with probability "
        f"{totals[greedy]:.2f}. The most probable is '{' '.join(best)}' with {totals[best]:.2f}."
    )
