"""What all widgets share, and the views that explore attention and entities."""

import base64
import gzip
import json
import math
import os
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import anywidget
import torch
import traitlets
from matplotlib.figure import Figure
from torch import Tensor

from tutorial_lib.core.attention import masked_softmax
from tutorial_lib.core.hooks import record_call
from tutorial_lib.errors import CourseError, ViewError
from tutorial_lib.families import adapter_for
from tutorial_lib.families.labels import Labels, readable
from tutorial_lib.files import unused_path, write_new
from tutorial_lib.text import Names
from tutorial_lib.viz import attention_maps
from tutorial_lib.viz.attention_maps import (
    KEEP_SETTING,
    KEPT_KEY,
    AttentionMaps,
    Parts,
    Slice,
    attention_of,
    static,
)
from tutorial_lib.viz.charts import MARKERS, chart, finish_chart, flattened
from tutorial_lib.viz.matrices import SIGNED, head_picture, head_svg
from tutorial_lib.viz.style import COLOURS, GREY, Picture, finish, styled, token_label


class Live(NamedTuple):
    """What a view shows, as a function of its text boxes. `boxes` gives their names and texts."""

    make: Callable[..., Any]
    boxes: Mapping[str, str]


def boxes_for(model: Any, text: str, pair: str = "") -> dict[str, str]:
    """The text boxes that a view of this model has, by name, with what is in them."""
    names = adapter_for(model).boxes
    return dict(zip([*names, "Second text"] if pair else names, [text, pair], strict=False))


class Question(NamedTuple):
    logits: Callable[[], Tensor]  # runs the model, and returns a score for each answer
    label: Callable[[int], str]  # names an answer


class View(anywidget.AnyWidget):
    """A view of `content`. If that is `Live`, it is made anew whenever the text changes."""

    _css = static("views.css")
    shown = traitlets.Dict().tag(sync=True)  # the browser gets only what is on show
    prompts = traitlets.List(traitlets.Unicode()).tag(sync=True)
    texts = traitlets.List(traitlets.Unicode()).tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)  # why the view still shows an earlier text
    asked = traitlets.Int().tag(sync=True)  # while `answered` lags, the view says so
    answered = traitlets.Int().tag(sync=True)

    # Each kind of view has a script, `_esm`, and these methods.
    _take: Callable[..., None]  # keeps new content
    _refresh: Callable[..., None]  # brings `shown` up to date
    picture: Callable[..., Picture]  # draws it for readers without a kernel

    def __init__(self, content: Any, **traits: Any) -> None:
        if unknown := sorted(traits.keys() - self.class_trait_names()):  # traitlets would only warn
            raise ViewError(f"{type(self).__name__} has no option {unknown[0]!r}.")
        self._live = content if isinstance(content, Live) else Live(lambda: content, {})
        self.shown_texts = list(self._live.boxes.values())
        self._take(self._live.make(*self.shown_texts))  # a mistake in the cell itself should raise
        super().__init__(prompts=list(self._live.boxes), texts=self.shown_texts, **traits)
        self.observe(self._retyped, "texts")
        traitlets.dlink((self, "asked"), (self, "answered"))

    def _follow(self, *controls: str) -> None:
        self._refresh()
        self.observe(lambda _: self._refresh(), list(controls))

    def _retyped(self, _change: object) -> None:
        try:
            self._take(self._live.make(*self.texts))
        except CourseError as error:
            self.problem = str(error)
            return
        with self.hold_sync():
            self.shown_texts, self.problem = self.texts, ""
            self._refresh()

    _ipython_display_ = None  # ipywidgets 7, as on Colab, would show the widget without its picture

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict, dict]:
        widget_data, widget_metadata = super()._repr_mimebundle_(**options) or ({}, {})
        data, metadata = self.picture()._repr_mimebundle_()
        return widget_data | data, widget_metadata | metadata


class HeadView(View):
    """A view of one head of one layer of one part of a model. `_details` adds to what is shown."""

    part = traitlets.Unicode().tag(sync=True)
    layer = traitlets.Int(0, min=0).tag(sync=True)
    head = traitlets.Int(0, min=0).tag(sync=True)
    query = traitlets.Int(0, min=0).tag(sync=True)  # the row that is picked out at first
    overview = traitlets.Dict().tag(sync=True)  # the part's labels, which change less often
    _details: Callable[..., dict[str, Any]]
    _described: AttentionMaps | None = None

    def __init__(self, layers: Any, queries: Labels = (), keys: Any = None, **choices: Any) -> None:
        self._labels, part = (queries, keys), choices.pop("part", None)
        layer, head, query = (choices.pop(name, 0) for name in ("layer", "head", "query"))
        super().__init__(layers, **choices)
        self.part = list(self.parts)[-1] if part is None else part
        self.maps.require_head(layer, head)
        if not -(rows := len(self.maps.queries)) <= query < rows:
            raise ViewError(f"There is no query {query}. The last is {rows - 1}.")
        self.layer, self.head, self.query = layer, head, query % rows
        self._follow("part", "layer", "head", "query")

    @classmethod
    def reading(cls, model: Any, tokenizer: Any, text: str, pair: str = "", **choices: Any) -> Self:
        """A model reads `text`. `pair` is an encoder's second text, or a translator's target."""
        live = Live(partial(attention_of, model, tokenizer), boxes_for(model, text, pair))
        return cls(live, **choices)

    @traitlets.validate("part")
    def _known_part(self, proposal: dict[str, str]) -> str:
        if (part := proposal["value"]) not in self.parts:
            raise ViewError(f"There is no part {part!r}, only {', '.join(self.parts)}.")
        return part

    def _take(self, content: Any) -> None:
        values = content.values() if isinstance(content, Mapping) else []
        if values and all(isinstance(value, AttentionMaps) for value in values):
            self.parts: Parts = dict(content)
        elif isinstance(content, AttentionMaps):
            self.parts = {"self": content}
        else:
            self.parts = {"self": AttentionMaps(content, *self._labels)}

    @property
    def maps(self) -> AttentionMaps:
        return self.parts[self.part]

    def _place(self) -> tuple[int, int]:
        """The chosen layer and head, or the nearest: layers may differ in their number of heads."""
        layer = min(self.layer, len(self.maps.heads) - 1)
        return layer, min(self.head, self.maps.heads[layer] - 1)

    def _overview(self, part: str) -> dict[str, Any]:
        maps = self.parts[part]
        sides = {"queries": maps.queries.for_browser(), "keys": maps.keys.for_browser()}
        layers = {"layers": maps.names, "heads": maps.heads}
        return {"parts": list(self.parts), "part": part, "note": maps.note, **layers, **sides}

    def _refresh(self) -> None:
        layer, head = self._place()
        with self.hold_sync():
            if self._described is not self.maps:
                self._described, self.overview = self.maps, self._overview(self.part)
            self.shown = {"layer": layer, "head": head, **self._details(layer, head)}

    def picture(self) -> Picture:
        return head_picture(self.maps.slice(*self._place()))


STATE = ("part", "layer", "head", "query", "view", "merged", "query_group", "key_group")
SAVED_LABELS = 128  # a file has more room than a notebook
PICTURED_KEYS = 24
BERTVIZ_TOKENS = 64  # bertviz sends every head at once, as text
COUNTS, LISTED = [30, 100, 300, 1000], 12  # of the entities on a map, and in the list beside it
WIDTH, HEIGHT = 560, 380  # of that map, in pixels


def require_format(path: Path) -> str:
    if path.suffix.lower() not in (".html", ".png", ".svg"):
        raise ViewError(f"{path} must end in .html, .png or .svg.")
    if path.is_dir():
        raise ViewError(f"{path} is a folder.")
    return path.suffix.lower()


class AttentionViewer(HeadView):
    """Every head as a thumbnail, and one as a heat map or as arcs.

    It takes what `AttentionMaps` takes, or a mapping of names to those, or a `Live` one. Each
    control is an attribute, and a keyword: part, layer, head, view, merged, query_group, key_group.
    """

    _esm = static(*attention_maps.VIEWER_SCRIPTS)
    view = traitlets.Enum(["heat map", "arcs"], "heat map").tag(sync=True)
    merged = traitlets.Bool(False).tag(sync=True)  # subwords into words
    query_group = traitlets.Unicode().tag(sync=True)
    key_group = traitlets.Unicode().tag(sync=True)
    saved = traitlets.Unicode().tag(sync=True)  # what its buttons last did

    def __init__(self, *content: Any, **choices: Any) -> None:
        super().__init__(*content, **choices)
        self.on_msg(self._save_pressed)

    def _save_pressed(self, _widget: object, suffix: str, _buffers: object) -> None:
        try:
            self.saved = f"Saved {self.save(unused_path(f'attention{suffix}')).resolve()}"
        except OSError as error:
            self.saved = f"Not saved: {error}"

    @traitlets.validate("query_group", "key_group")
    def _known_group(self, proposal: dict[str, str]) -> str:
        sides = [side for maps in self.parts.values() for side in (maps.queries, maps.keys)]
        known = sorted({group for side in sides for group in side.groups})
        if proposal["value"] not in ["", *known]:
            raise ViewError(f"There is no group {proposal['value']!r}. The groups are {known}.")
        return proposal["value"]

    def _overview(self, part: str) -> dict[str, Any]:
        return super()._overview(part) | {"thumbnails": self.parts[part].thumbnails()}

    def _details(self, layer: int, head: int) -> dict[str, Any]:
        return {"weights": self.maps.packed(layer, head)}

    def slice(self) -> Slice:
        """The head on show, merged and filtered as it is on the screen."""
        found = self.maps.slice(*self._place(), self.merged, (self.query_group, self.key_group))
        return found._replace(title=f"{self.part}, {found.title}") if len(self.parts) > 1 else found

    def picture(self) -> Picture:
        return head_picture(self.slice(), self.view)

    def _without_python(self) -> dict[str, str]:
        """What `explorer_page` needs: every head as JSON, with the one to open at, and a title."""
        parts = []
        for name, maps in self.parts.items():
            heads = [
                [gzip.compress(maps.packed(layer, head), 1, mtime=0) for head in range(count)]
                for layer, count in enumerate(maps.heads)
            ]
            parts.append({"overview": self._overview(name), "heads": heads})
        whole = {"state": {name: getattr(self, name) for name in STATE}, "parts": parts}
        data = json.dumps(whole, default=lambda data: base64.b64encode(data).decode("ascii"))
        return {"data": data, "title": " | ".join(filter(None, self.shown_texts)) or "Attention"}

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict, dict]:
        data, metadata = super()._repr_mimebundle_(**options)
        if os.environ.get(KEEP_SETTING):
            metadata[KEPT_KEY] = self._without_python()
        return data, metadata

    def save(self, path: str | Path, force: bool = False) -> Path:
        """Write the head on show as a .png or an .svg, or the whole explorer as an .html page."""
        kind = require_format(path := Path(path))
        if kind == ".html":
            content = attention_maps.explorer_page(**self._without_python()).encode("utf-8")
        elif kind == ".svg":
            content = head_svg(self.slice(), self.view, SAVED_LABELS)
        else:
            content = head_picture(self.slice(), self.view, SAVED_LABELS).png
        write_new(path, content, force)
        return path


class QueryKeyView(HeadView):
    """It takes what `AttentionViewer` takes, as long as that comes from `record_attention`."""

    _esm = static("common.js", "query_key.js")

    @classmethod
    def of(
        cls, q: Tensor, k: Tensor, queries: Labels, keys: Labels | None = None, **choices: Any
    ) -> Self:
        """From tensors of shape ([head,] position, d_k), with any `mask=` and `bias=`."""
        if min(q.dim(), k.dim()) < 2 or q.shape[-1] != k.shape[-1]:
            shapes = f"shapes {tuple(q.shape)} and {tuple(k.shape)}"
            raise ViewError(f"q and k must be rows of vectors of one width, not of {shapes}.")
        mask, bias = choices.pop("mask", None), choices.pop("bias", None)
        record = record_call(q.float(), k.float(), k.float(), mask, bias)
        return cls(record, queries, keys, **choices)

    def _details(self, layer: int, head: int) -> dict[str, Any]:
        record = self.maps.layers[layer]
        if record.q is None or record.k is None:
            raise ViewError(
                "Weights alone do not say what the queries and keys were. Pass the result of "
                "record_attention, or use QueryKeyView.of(q, k, tokens)."
            )
        query = min(self.query, len(self.maps.queries) - 1)  # a new text may be shorter
        self._vectors = q, k = record.q[head, query], record.k[head]
        visible, weight = record.mask[head, query], record.weights[head, query]
        score = scaled = k @ q / math.sqrt(len(q))
        if record.bias is not None:
            visible = visible & ~record.bias[head, query].isneginf()  # a mask by another name
            bias = record.bias[head, query].nan_to_num(neginf=0)
            score = scaled + bias
        gap = float((masked_softmax(score, visible) - weight).abs().max())
        notice = (
            f"This model's weights differ from the softmax of these scores by up to {gap:.2f}. "
            "Its attention function must do something else. The last column has its own weights."
        )
        return {
            "dot": (k @ q).tolist(),
            "scaled": scaled.tolist(),
            "score": score.tolist(),
            "visible": visible.tolist(),
            "weight": weight.tolist(),
            "bias": None if record.bias is None else bias.tolist(),
            "query": query,
            "label": readable(self.maps.queries.labels[query]),
            "q": q.numpy().astype("<f4").tobytes(),
            "k": k.numpy().astype("<f4").tobytes(),
            "log_sum": float(score[visible].logsumexp(0).nan_to_num()),
            "notice": notice if gap > 0.01 else "",
        }

    @styled
    def picture(self) -> Picture:
        shown, (q, k), keys = self.shown, self._vectors, self.maps.keys.labels
        query, weight = self.maps.queries.labels[shown["query"]], torch.tensor(shown["weight"])
        kept = sorted(weight.topk(min(PICTURED_KEYS, len(keys))).indices.tolist())
        columns = {"sum: q·k": "dot", f"÷ √{len(q)}": "scaled"}
        if shown["bias"]:
            columns |= {"bias": "bias", "score": "score"}
        figure = Figure(figsize=(7.4, 0.26 * (len(kept) + 2)))
        ratios = [3, 3, 2 + len(columns) / 2, 2]
        vectors, products, numbers, bars = figure.subplots(1, 4, width_ratios=ratios)
        figure.subplots_adjust(0, 0, 1, 1, wspace=0.08)
        nothing = torch.full_like(q, math.nan)
        _strips(vectors, torch.stack([q, nothing, *k[kept]]))
        _strips(products, torch.stack([nothing, nothing, *(q * k)[kept]]))
        for axes, name in ((vectors, "k"), (products, "q × k, entry by entry"), (bars, "softmax")):
            axes.text(0, 1, name, va="center", color=GREY, transform=axes.get_yaxis_transform())
        for index, (heading, step) in enumerate(columns.items(), start=1):
            x = index / (len(columns) + 0.2)
            numbers.text(x, 1, heading, ha="right", va="center", color=GREY)
            for row, key in enumerate(kept, start=2):
                numbers.text(x, row, f"{shown[step][key]:z.2f}", ha="right", va="center")
        written = [f"{weight[key]:.3f}" if shown["visible"][key] else "hidden" for key in kept]
        drawn = bars.barh(range(2, len(kept) + 2), weight[kept].tolist(), 0.6)
        bars.bar_label(drawn, written, padding=3)
        bars.set_xlim(0, 1.2)
        for axes in figure.axes:
            axes.set(ylim=(len(kept) + 1.5, -0.5), xticks=[], yticks=[], frame_on=False)
        labels = [f"q of {token_label(query)}", "", *(token_label(keys[key]) for key in kept)]
        vectors.set_yticks(range(len(labels)), labels)
        vectors.tick_params(length=0)
        title = "" if self.maps.heads == [1] else self.maps.slice(*self._place()).title
        cut = f" (the {len(kept)} strongest of {len(keys)} keys)" if len(kept) < len(keys) else ""
        vectors.set_title(title + cut, loc="left")
        best = int(weight.argmax())
        alt = f"From the query {query!r} to its weights. The largest goes to {keys[best]!r}: "
        alt += f"a dot product of {shown['dot'][best]:.2f}, a score of {shown['score'][best]:.2f}, "
        return finish(figure, f"{alt}and a weight of {weight[best]:.2f}.")


def _strips(axes: Any, rows: Tensor) -> None:
    """Each row as a strip of colour: blue is positive, and red is negative."""
    scale, width = float(rows.nan_to_num().abs().max()) or 1.0, rows.shape[1]
    shades = rows.sign() * (rows.abs() / scale).sqrt()  # or a few large entries wash out the rest
    axes.imshow(shades.numpy(), SIGNED, vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    axes.hlines([row + 0.5 for row in range(len(rows))], -0.5, width - 0.5, color="white", lw=3)
    if width <= 4:
        for row, column in rows.isfinite().nonzero().tolist():
            ink = "white" if rows[row, column].abs() > 0.5 * scale else None
            axes.text(column, row, f"{rows[row, column]:z.2f}", ha="center", va="center", color=ink)


class Bertviz(HeadView):
    """It takes what `AttentionViewer` takes. Unlike our own views, it needs a network."""

    _esm = static("common.js", "bertviz.js")
    view = traitlets.Enum(["head view", "model view"], "head view").tag(sync=True)

    def __init__(self, *content: Any, head: int | None = None, **choices: Any) -> None:
        self._heads = None if head is None else [head]  # by default it overlays them all
        super().__init__(*content, head=head or 0, **choices)
        self.observe(lambda _: self._refresh(), "view")

    def _take(self, content: Any) -> None:
        super()._take(content)
        for maps in self.parts.values():
            longest = max(len(maps.queries), len(maps.keys))
            attention_maps.require_length(longest, BERTVIZ_TOKENS, "bertviz's")
            if len(set(maps.heads)) > 1:
                raise ViewError(f"bertviz needs as many heads in each layer, not {maps.heads}.")

    def _details(self, layer: int, head: int) -> dict[str, Any]:
        from bertviz import head_view, model_view  # slow to import

        # bertviz pastes the tokens into a script, which "</script>" would end. So each "<" travels
        # as a stand-in, and then becomes JavaScript's escape for it.
        maps, stand_in = self.maps, uuid.uuid4().hex
        queries = [readable(label).replace("<", stand_in) for label in maps.queries.labels]
        keys = [readable(label).replace("<", stand_in) for label in maps.keys.labels]
        weights = [record.weights[None].double().round(decimals=4) for record in maps.layers]
        given: dict[str, Any] = {"prettify_tokens": False, "html_action": "return"}
        if maps.queries == maps.keys:
            given |= {"attention": weights, "tokens": queries}
            if "B" in maps.queries.groups:
                given["sentence_b_start"] = maps.queries.groups.index("B")
        else:
            given |= {"cross_attention": weights, "decoder_tokens": queries, "encoder_tokens": keys}
        if self.view == "head view":
            made = head_view(layer=layer, heads=self._heads, **given)
        else:
            made = model_view(display_mode="light", **given)
        page = made.data.replace(stand_in, "\\u003c")
        return {"parts": list(self.parts), "part": self.part, "view": self.view, "page": page}

    def picture(self) -> Picture:
        return head_picture(self.maps.slice(*self._place()), "arcs")


explore = AttentionViewer.reading
queries_and_keys = QueryKeyView.reading
bertviz = Bertviz.reading


class EntityMap(View):
    """The entities around one. `groups` gives each a group, such as its type, and so a colour."""

    _esm = static("common.js", "entity_map.js")
    count = traitlets.Int(100, min=2, max=COUNTS[-1]).tag(sync=True)

    def __init__(
        self, vectors: Tensor, names: Names, centre: str, groups: Any = None, count: int = 100
    ) -> None:
        self.vectors, self.names = vectors.detach().float().cpu(), names
        self.groups = ["entity"] * len(vectors) if groups is None else list(groups)
        if not len(vectors) == len(names.entities) == len(self.groups):
            raise ViewError(f"Each of the {len(vectors):,} vectors needs one name and one group.")
        super().__init__(Live(str, {"Entity": centre}), count=count)
        self._follow("count")

    def _take(self, typed: str) -> None:
        """Find an entity by its name, or by as much of the name as comes before a full stop."""
        word = typed.strip().casefold().replace(" ", "_")
        close = (n for n in self.names.entities if f"{n.casefold()}.".startswith(f"{word}."))
        name = typed if typed in self.names.entities else next(close, typed)
        self.centre = self.names.entity(name)

    def _refresh(self) -> None:
        apart = (self.vectors - self.vectors[self.centre]).abs().sum(dim=-1)
        apart[self.centre] = -1  # first, even if another has the same vector
        distances, near = apart.topk(min(self.count, len(apart)), largest=False)
        flat = flattened(self.vectors[near])
        flat -= flat.amin(dim=0)
        room = torch.tensor([WIDTH - 130, HEIGHT - 30])  # names stick out to the right
        places = (15 + flat / flat.amax(dim=0).clamp(min=1e-9) * room).tolist()
        names, groups = ([side[i] for i in near] for side in (self.names.entities, self.groups))
        legend = [group for group, _ in Counter(groups).most_common(len(COLOURS))]
        written: dict[int, tuple] = {}  # the names, nearest first, that run into no earlier one
        for i, (x, y) in enumerate(places):
            end = x + 14 + 6.5 * len(names[i])
            clash = any(x < b and a < end and abs(y - top) < 17 for a, b, top in written.values())
            if not clash and len(written) < 24:
                written[i] = x, end, y
        self.shown = {
            "names": names,
            "labels": [readable(name).replace("␣", " ") for name in names],
            "groups": groups,
            "places": places,
            "written": [i in written for i in range(len(names))],
            "distances": distances.clamp(min=0).tolist(),
            "legend": list(zip(legend, COLOURS, strict=False)),
            "counts": sorted({*COUNTS, self.count}),
            "listed": LISTED,
            "size": [WIDTH, HEIGHT],
        }

    @styled
    def picture(self) -> Picture:
        shown, names = self.shown, [token_label(name) for name in self.shown["names"]]
        axes = chart(5.83, 3.96, "the direction of greatest spread", "the next direction")
        axes.set(position=(0, 0, 1, 1), xlim=(0, WIDTH), ylim=(HEIGHT, 0), xticks=[], yticks=[])
        styles = zip(shown["legend"], MARKERS, strict=False)
        looks = {group: (token_label(group), colour, mark) for (group, colour), mark in styles}
        dots: dict[Any, list] = {look: [] for look in looks.values()}
        for i, (x, y) in enumerate(shown["places"]):
            dots.setdefault(looks.get(shown["groups"][i], ("others", GREY, ".")), []).append((x, y))
            if shown["written"][i]:
                axes.text(x + 6, y, names[i], size=8, va="center", weight="normal" if i else "bold")
        for (label, colour, mark), xy in dots.items():
            axes.plot(*zip(*xy, strict=True), mark, color=colour, label=label, ms=4.5, alpha=0.7)
        alt = f"A map of the {len(names)} entities around {names[0]}: {', '.join(names[1:LISTED])}."
        return finish_chart(axes, alt, legend=True)
