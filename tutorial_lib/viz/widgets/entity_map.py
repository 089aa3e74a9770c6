"""A map of the entities around one of them. Click another to travel there."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
import traitlets
from matplotlib.figure import Figure
from torch import Tensor

from tutorial_lib.errors import ViewError
from tutorial_lib.text.names import Names
from tutorial_lib.viz.assets import static
from tutorial_lib.viz.charts import MARKERS, legend_beside
from tutorial_lib.viz.graphs import flattened
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.style import COLOURS, GREY, Picture, finish, styled, token_label
from tutorial_lib.viz.widgets.base import Live, TypedView

COUNTS, LISTED = [30, 100, 300, 1000], 12
WIDTH, HEIGHT = 560, 380  # of the map, in pixels


def _room_for(names: Sequence[str], places: list[list[float]]) -> list[bool]:
    """Which names can be written, nearest first, without running into an earlier one."""
    taken: list[tuple[float, float, float]] = []
    written = []
    for name, (x, y) in zip(names, places, strict=True):
        end = x + 14 + 6.5 * len(name)
        clash = any(x < right and left < end and abs(y - top) < 17 for left, right, top in taken)
        written.append(not clash and len(taken) < 24)
        taken += [(x, end, y)] * written[-1]
    return written


class EntityMap(TypedView):
    """`groups` gives each entity a group, such as its type, and so a colour."""

    _esm = static("common.js", "entity_map.js")
    count = traitlets.Int(100, min=2, max=COUNTS[-1]).tag(sync=True)

    def __init__(
        self,
        vectors: Tensor,
        names: Names,
        centre: str,
        groups: Sequence[str] | None = None,
        count: int = 100,
    ) -> None:
        self.vectors, self.names = vectors.detach().float().cpu(), names
        self.groups = ["entity"] * len(vectors) if groups is None else list(groups)
        if not len(vectors) == len(names.entities) == len(self.groups):
            raise ViewError(f"Each of the {len(vectors):,} vectors needs one name and one group.")
        super().__init__(Live(self._find, {"Entity": centre}), count=count)
        self._refresh()
        self.observe(self._refresh, "count")

    def _find(self, typed: str) -> int:
        """By its name, or by as much of the name as comes before a full stop."""
        word = typed.strip().casefold().replace(" ", "_")
        close = (n for n in self.names.entities if f"{n.casefold()}.".startswith(f"{word}."))
        return self.names.entity(typed if typed in self.names.entities else next(close, typed))

    def _take(self, content: int) -> None:
        self.centre = content

    def _refresh(self, _change: object = None) -> None:
        apart = (self.vectors - self.vectors[self.centre]).abs().sum(dim=-1)
        apart[self.centre] = -1  # first, even if another has the same vector
        distances, near = apart.topk(min(self.count, len(apart)), largest=False)
        flat = flattened(self.vectors[near])
        flat -= flat.amin(dim=0)
        room = torch.tensor([WIDTH - 130, HEIGHT - 30])  # names stick out to the right
        places = (15 + flat / flat.amax(dim=0).clamp(min=1e-9) * room).tolist()
        names, groups = ([side[i] for i in near] for side in (self.names.entities, self.groups))
        legend = [group for group, _ in Counter(groups).most_common(len(COLOURS))]
        self.shown = {
            "names": names,
            "labels": [readable(name).replace("␣", " ") for name in names],
            "groups": groups,
            "places": places,
            "written": _room_for(names, places),
            "distances": distances.clamp(min=0).tolist(),
            "legend": list(zip(legend, COLOURS, strict=False)),
            "counts": sorted({*COUNTS, self.count}),
            "listed": LISTED,
            "size": [WIDTH, HEIGHT],
        }

    @styled
    def picture(self) -> Picture:
        shown, figure = self.shown, Figure(figsize=(WIDTH / 96, HEIGHT / 96))
        axes = figure.add_axes(
            (0, 0, 1, 1), xlim=(0, WIDTH), ylim=(HEIGHT, 0), xticks=[], yticks=[]
        )
        styles = zip(shown["legend"], MARKERS, strict=False)
        looks = {group: (token_label(group), colour, mark) for (group, colour), mark in styles}
        dots: dict[Any, list] = {look: [] for look in looks.values()}
        for group, place in zip(shown["groups"], shown["places"], strict=True):
            dots.setdefault(looks.get(group, ("others", GREY, ".")), []).append(place)
        for (label, colour, mark), places in dots.items():
            axes.plot(
                *zip(*places, strict=True), mark, color=colour, label=label, ms=4.5, alpha=0.7
            )
        names = [token_label(name) for name in shown["names"]]
        for i in (i for i, written in enumerate(shown["written"]) if written):
            x, y = shown["places"][i]
            axes.text(x + 6, y, names[i], size=8, va="center", weight="normal" if i else "bold")
        axes.set(xlabel="the direction of greatest spread", ylabel="the next direction")
        legend_beside(axes)
        nearest = ", ".join(names[1:LISTED])
        return finish(figure, f"A map of the {len(names)} entities around {names[0]}: {nearest}.")
