"""Knowledge graphs: facts as arrows, and entities' vectors as points."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from torch import Tensor

from tutorial_lib.viz.canvas import Box, Canvas, Point
from tutorial_lib.viz.charts import legend_beside
from tutorial_lib.viz.style import (
    COLOURS,
    GREY,
    INK,
    Picture,
    as_array,
    finish,
    phrase_label,
    styled,
)

Facts = Sequence[tuple[str, str, str]]


def _colours(facts: Facts) -> dict[str, str]:
    relations = dict.fromkeys(relation for _, relation, _ in facts)
    return {relation: COLOURS[i % len(COLOURS)] for i, relation in enumerate(relations)}


def _listed(facts: Facts) -> str:
    return "; ".join(" ".join(fact) for fact in facts[:16]) + "."


def _around_the_busiest(facts: Facts) -> dict[str, Point]:
    links = Counter(name for head, _, tail in facts for name in (head, tail))
    centre = links.most_common(1)[0][0]
    others = [name for name in links if name != centre]
    angles = [2 * math.pi * (i + 0.25) / len(others) for i in range(len(others))]
    size = max(1, len(others) / 10)
    ring = [(2.7 * size * math.sin(a), 1.45 * size * math.cos(a)) for a in angles]
    return {centre: (0, 0), **dict(zip(others, ring, strict=True))}


def _edge(box: Box, towards: Point) -> Point:
    """Where a line from the middle of the box leaves it."""
    x, y = box.top[0], box.left[1]
    dx, dy = towards[0] - x, towards[1] - y
    share = 1 / max(abs(dx) / (box.right[0] - x), abs(dy) / (box.top[1] - y), 1)
    return x + share * dx, y + share * dy


@styled
def graph(facts: Facts, places: Mapping[str, Point] | None = None) -> Picture:
    """A few facts, each as an arrow from head to tail. `places` are in inches."""
    if not facts:
        raise ValueError("There are no facts to draw.")
    canvas, places, colours = Canvas(), places or _around_the_busiest(facts), _colours(facts)
    boxes = {
        name: canvas.box(
            *place, phrase_label(name), GREY, 0.25 + 0.07 * len(phrase_label(name)), 0.28
        )
        for name, place in places.items()
    }
    for head, relation, tail in facts:
        start, end = _edge(boxes[head], places[tail]), _edge(boxes[tail], places[head])
        canvas.arrow(start, end, colour=colours[relation], width=1.6)
        middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        canvas.text(
            *middle, phrase_label(relation), fontsize=8, bbox={"fc": "white", "lw": 0, "pad": 1}
        )
    return canvas.finish(f"A graph of {len(facts)} facts: {_listed(facts)}")


@styled
def steps(
    points: Mapping[str, Any], relations: Mapping[str, Any], facts: Facts, *, alt: str
) -> Picture:
    """Entities in a plane. From each fact's head goes its relation's step, and then the miss."""
    figure, colours = Figure(figsize=(5.2, 3.8)), _colours(facts)
    axes = figure.subplots()
    at = {name: as_array(point) for name, point in points.items()}
    for head, relation, tail in facts:
        tip = at[head] + as_array(relations[relation])
        look = {"arrowstyle": "-|>", "color": colours[relation], "lw": 1.8, "shrinkB": 0}
        axes.annotate("", tuple(tip), tuple(at[head]), arrowprops=look)
        axes.plot(*zip(tip, at[tail], strict=True), ":", color=GREY)
    for relation, colour in colours.items():
        axes.plot([], [], color=colour, lw=1.8, label=phrase_label(relation))
    axes.plot([], [], ":", color=GREY, label="the miss")
    span = max(abs(a - b).max() for a in at.values() for b in at.values())
    heaps: list[list[str]] = []  # names that would be printed over one another
    for name, point in at.items():
        axes.plot(*point, "o", color=INK, markersize=4.5, zorder=5)
        near = (heap for heap in heaps if abs(at[heap[0]] - point).max() <= 0.12 * span)
        if heap := next(near, None):
            heap.append(name)
        else:
            heaps.append([name])
    for heap in heaps:
        text, leftmost = ", ".join(map(phrase_label, heap)), min(tuple(at[name]) for name in heap)
        label = axes.annotate(text, leftmost, (-8, -3), textcoords="offset points")
        label.set(ha="right", path_effects=[withStroke(linewidth=3, foreground="white")])
    axes.margins(0.34, 0.12)
    axes.set_aspect("equal")
    axes.set(xlabel="first coordinate", ylabel="second coordinate")
    axes.grid()
    legend_beside(axes)
    return finish(figure, alt)


def flattened(vectors: Tensor) -> Tensor:
    """Each vector's place along the two directions in which they differ most."""
    centred = torch.nn.functional.pad(vectors - vectors.mean(dim=0), (0, 1))  # so there are two
    directions = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, [-1, -2]]
    return centred @ directions
