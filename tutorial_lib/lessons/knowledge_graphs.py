"""Lesson 13: its figures and checks."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle

import torch
from matplotlib.patheffects import withStroke
from torch import Tensor

from tutorial_lib.checks import Misfit, add_part, floats
from tutorial_lib.models import TransE, TransEConfig
from tutorial_lib.models.ranking import filtered_rank
from tutorial_lib.models.transe import corrupt_facts, distance, margin_loss, within_unit_ball
from tutorial_lib.viz import style
from tutorial_lib.viz.boxes import Box, Canvas, Point
from tutorial_lib.viz.charts import chart, finish_chart
from tutorial_lib.viz.style import GREY, INK, Picture


def _relation_colours(facts: Sequence) -> dict[str, str]:
    return dict(zip(dict.fromkeys(relation for _, relation, _ in facts), cycle(style.COLOURS)))


def _around_the_busiest(facts: Sequence) -> dict[str, Point]:
    links = Counter(name for head, _, tail in facts for name in (head, tail))
    centre = links.most_common(1)[0][0]
    others = [name for name in links if name != centre]
    places, size = {centre: (0.0, 0.0)}, max(1, len(others) / 10)
    for i, name in enumerate(others):
        angle = 2 * math.pi * (i + 0.25) / len(others)
        places[name] = 2.7 * size * math.sin(angle), 1.45 * size * math.cos(angle)
    return places


def _box_edge(box: Box, towards: Point) -> Point:
    """Where a line from the middle of the box leaves it."""
    x, y = box.top[0], box.left[1]
    dx, dy = towards[0] - x, towards[1] - y
    share = 1 / max(abs(dx) / (box.right[0] - x), abs(dy) / (box.top[1] - y), 1)
    return x + share * dx, y + share * dy


def draw_graph(facts: Sequence, places: Mapping[str, Point] | None = None) -> Picture:
    """A few facts, each as an arrow from head to tail. `places` are in inches."""
    if not facts:
        raise ValueError("There are no facts to draw.")
    canvas, places, boxes = Canvas(), places or _around_the_busiest(facts), {}
    for name, place in places.items():
        label = style.phrase_label(name)
        boxes[name] = canvas.box(*place, label, GREY, 0.25 + 0.07 * len(label), 0.28)
    colours, paper = _relation_colours(facts), {"fc": "white", "lw": 0, "pad": 1}
    for head, relation, tail in facts:
        start, end = _box_edge(boxes[head], places[tail]), _box_edge(boxes[tail], places[head])
        canvas.arrow(start, end, colour=colours[relation], width=1.6)
        middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        canvas.text(*middle, style.phrase_label(relation), fontsize=8, bbox=paper)
    return canvas.finish(f"A graph of {len(facts)} facts: {'; '.join(map(' '.join, facts[:16]))}.")


@style.styled
def draw_steps(points: Mapping, relations: Mapping, facts: Sequence, *, alt: str) -> Picture:
    """Entities in a plane. From each fact's head goes its relation's step, and then the miss."""
    axes = chart(5.2, 3.8, "first coordinate", "second coordinate", grid="both")
    at, colours = {name: style.as_array(p) for name, p in points.items()}, _relation_colours(facts)
    for head, relation, tail in facts:
        tip = at[head] + style.as_array(relations[relation])
        look = {"arrowstyle": "-|>", "color": colours[relation], "lw": 1.8, "shrinkB": 0}
        axes.annotate("", tuple(tip), tuple(at[head]), arrowprops=look)
        axes.plot(*zip(tip, at[tail], strict=True), ":", color=GREY)
    for relation, colour in colours.items():
        axes.plot([], [], color=colour, lw=1.8, label=style.phrase_label(relation))
    axes.plot([], [], ":", color=GREY, label="the miss")
    near = 0.12 * max(abs(a - b).max() for a in at.values() for b in at.values())
    heaps: dict[str, list[str]] = {}  # names that would be printed over one another
    for name, point in at.items():
        axes.plot(*point, "o", color=INK, markersize=4.5, zorder=5)
        first = next((other for other in heaps if abs(at[other] - point).max() <= near), name)
        heaps.setdefault(first, []).append(name)
    for heap in heaps.values():
        text, leftmost = ", ".join(map(style.phrase_label, heap)), min(tuple(at[n]) for n in heap)
        label = axes.annotate(text, leftmost, (-8, -3), textcoords="offset points")
        label.set(ha="right", path_effects=[withStroke(linewidth=3, foreground="white")])
    axes.set(xmargin=0.34, ymargin=0.12, aspect="equal")
    return finish_chart(axes, alt)


def _facts(*shape: int) -> Tensor:
    return torch.stack([torch.randint(n, shape) for n in (7, 3, 7)], dim=-1)


RELATION = "The relation has to stay. The head is column 0, and the tail is column 2."
BOTH = "Some facts have lost both ends. Replace only one."
EVENLY = "About half of the facts should get a new head, and the others a new tail."
EVERY = "Each fact needs a draw of its own, from all the ids from 0 to `entities` - 1."


def _is_corruption(answer: Callable, facts: Tensor, entities: int) -> bool:
    """The draws are the answer's own, so only what is true of them all can be checked."""
    true, false = facts.clone(), answer(facts, entities)
    if not torch.is_tensor(false) or (false.shape, false.dtype) != (true.shape, true.dtype):
        raise Misfit("Return a tensor of ids, with the shape and the dtype of `facts`.")
    changed = false != true
    head, relation, tail = changed.T
    for message, is_wrong in {
        RELATION: relation.any(),
        BOTH: (head & tail).any(),
        EVENLY: not all(0.4 < end.float().mean() < 0.6 for end in (head, tail)),
        EVERY: set(false[changed].tolist()) != set(range(entities)),
    }.items():
        if is_wrong:
            raise Misfit(message)
    return True


def _rank_cases() -> list[tuple]:
    apart, tied = torch.tensor([[0.5, 3, 2, 1, 4]]), torch.tensor([[0.5, 9, 7, 7, 6]])
    answer, (none, first) = torch.tensor([2]), torch.arange(5) < torch.tensor([[[0]], [[1]]])
    many = torch.randint(4, (6, 9)).float(), torch.randint(9, (6,)), torch.rand(6, 9) < 0.4
    return [(apart, answer, none), (apart, answer, first), (tied, answer, first), many]


part = add_part(
    distance,
    lambda: [
        tuple(torch.tensor([[0.0, 0.0], [1.0, 2.0], [4.0, -2.0]])),
        (floats(4, 5), floats(4, 5), floats(4, 5)),
        (floats(5), floats(2, 4, 5), floats(5)),
    ],
)
part.mistakes = {
    "That is the straight-line distance. Add up the absolute values instead.": (
        "abs().sum", "norm"),
    "Misses in opposite directions cancel. Take absolute values before you add.": (".abs()", ""),
    "The step starts at the head. Yours goes from the tail.": ("h + r - t", "t + r - h"),
    "Each fact needs its own distance. Sum over the last axis only.": ("dim=-1", ""),
}  # fmt: skip

part = add_part(
    TransE,
    lambda: [(_facts(4),), (_facts(),), (_facts(2, 4),)],
    build=lambda: (TransEConfig(7, 3, 5),),
    needs=["config"],
)
part.mistakes = {
    "The head and the tail are swapped. The head is column 0.": ("h, t =", "t, h ="),
    "A relation's id belongs to the table of relations.": ("self.relations(", "self.entities("),
    "There may be any number of leading axes. Index with `...`, not `:`.": ("[..., ", "[:, "),
    "Return the distance itself. A small one means a true fact.": ("return ", "return -"),
}

# The facts use few of the entities, so that a draw from the facts' own ids shows.
part = add_part(corrupt_facts, lambda: [(_facts(2000), 20)], use=_is_corruption)
part.mistakes = {
    RELATION: ("2 * torch", "torch"),
    BOTH: ("facts.scatter", "facts.scatter(1, 2 - end, 0).scatter"),
    EVENLY: ("(2, (len(facts), 1))", "(2, (1, 1)).expand(len(facts), 1)"),
    EVERY: ("(entities, (len(facts), 1))", "(entities, (1, 1)).expand(len(facts), 1)"),
}

part = add_part(
    margin_loss,
    lambda: [(*torch.tensor([[1, 3, 0.5], [2, 2, 9]]), 2), (floats(8), floats(8), 0.7)],
)
part.mistakes = {
    "A loss below 0 would reward pushing the false fact away for ever. Stop at 0.": (
        ".clamp(min=0)", ""),
    "The two are swapped. It is the true fact whose distance should be small.": (
        "true - false", "false - true"),
    "Without the margin, making every distance equal would give a loss of 0.": ("margin + ", ""),
    "Return a loss for each fact. The objective adds them up.": ("min=0)", "min=0).mean()"),
}  # fmt: skip

part = add_part(
    within_unit_ball,
    lambda: [
        (torch.tensor([[3.0, 4.0], [0.3, 0.4]]),),
        (0.6 * torch.randn(6, 3),),
        (torch.zeros(1, 2),),
    ],
)
part.mistakes = {
    "You also stretch the short vectors. Leave those as they are.": (".clamp(min=1)", ""),
    "Clamping each coordinate changes the direction. Divide by the length.": (
        " / vectors.norm(dim=-1, keepdim=True).clamp(min=1)", ".clamp(-1, 1)"),
    "Each vector has a length of its own. Take it along the last axis.": ("dim=-1, ", ""),
    "The lengths divide the columns, not the rows. Use keepdim=True.": (", keepdim=True", ""),
    "This length is the ordinary one, not the sum of absolute values.": ("norm(", "norm(p=1, "),
}  # fmt: skip

part = add_part(filtered_rank, _rank_cases)
part.mistakes = {
    "A tie flatters your answer. Each tied rival should add a half.": (" / 2", " * 0.0"),
    "A tie counts as a whole defeat in yours. It should add a half.": (" / 2", " / 1"),
    "The other true answers are no rivals. Leave them out.": ("~also_true", "~(also_true & False)"),
    "The best rank is 1, and not 0.": ("return 1 + ", "return "),
    "The answer ties with itself in yours. It is not its own rival.": (
        ".scatter(1, answers[:, None], True)", ""),
    "A rival is ahead if its distance is smaller, not larger.": (">= own", "<= own"),
}  # fmt: skip
