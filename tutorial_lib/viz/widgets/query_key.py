"""The query and key view: how one query's weights arise."""

import math
from typing import Any, NamedTuple, Self

import torch
import traitlets
from matplotlib.figure import Figure
from torch import Tensor

from tutorial_lib.core.attention import masked_softmax
from tutorial_lib.core.hooks import record_call
from tutorial_lib.errors import ViewError
from tutorial_lib.viz.assets import static
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.maps import Labels
from tutorial_lib.viz.matrices import SIGNED
from tutorial_lib.viz.style import BLUE, GREY, Picture, finish, styled, token_label
from tutorial_lib.viz.widgets.base import HeadView

PICTURED_KEYS = 24


class Steps(NamedTuple):
    """From one query to its weights. All but `q` have a row for each key."""

    q: Tensor
    k: Tensor
    dot: Tensor
    scaled: Tensor
    bias: Tensor | None
    visible: Tensor
    weight: Tensor  # as the model's own attention function gave it

    @property
    def score(self) -> Tensor:
        return self.scaled if self.bias is None else self.scaled + self.bias


class QueryKeyView(HeadView):
    """It takes what `AttentionViewer` takes, as long as that comes from `record_attention`."""

    _esm = static("common.js", "query_key.js")
    query = traitlets.Int(0, min=0).tag(sync=True)

    def __init__(self, *content: Any, **choices: Any) -> None:
        super().__init__(*content, **choices)
        if self.query >= len(self.maps.queries):
            raise ViewError(
                f"There is no query {self.query}. The last is {len(self.maps.queries) - 1}."
            )
        self.observe(self._refresh, "query")

    @classmethod
    def of(
        cls,
        q: Tensor,
        k: Tensor,
        queries: Labels,
        keys: Labels | None = None,
        *,
        mask: Tensor | None = None,
        bias: Tensor | None = None,
        **choices: Any,
    ) -> Self:
        """From plain tensors of shape (position, d_k), or (head, position, d_k)."""
        if min(q.dim(), k.dim()) < 2 or q.shape[-1] != k.shape[-1]:
            shapes = f"{tuple(q.shape)} and {tuple(k.shape)}"
            raise ViewError(
                f"q and k must be rows of vectors of one width, not of shapes {shapes}."
            )
        return cls(
            record_call(q.float(), k.float(), k.float(), mask, bias), queries, keys, **choices
        )

    def _query(self) -> int:
        return min(self.query, len(self.maps.queries) - 1)  # a new text may be shorter

    def steps(self) -> Steps:
        (layer, head), query = self._place(), self._query()
        record = self.maps.layers[layer]
        if record.q is None or record.k is None:
            raise ViewError(
                "Weights alone do not say what the queries and keys were. Pass the result of "
                "record_attention, or use QueryKeyView.of(q, k, tokens)."
            )
        q, k = record.q[head, query], record.k[head]
        bias = None if record.bias is None else record.bias[head, query]
        visible, weight = record.mask[head, query], record.weights[head, query]
        if bias is not None:  # a bias of -inf is a mask by another name
            visible, bias = visible & ~bias.isneginf(), bias.nan_to_num(neginf=0)
        return Steps(q, k, k @ q, k @ q / math.sqrt(len(q)), bias, visible, weight)

    def _details(self, layer: int, head: int) -> dict[str, Any]:
        steps = self.steps()
        gap = float((masked_softmax(steps.score, steps.visible) - steps.weight).abs().max())
        notice = (
            f"This model's weights differ from the softmax of these scores by up to {gap:.2f}. "
            "Its attention function must do something else. The last column has its own weights."
        )
        columns = {n: t if t is None else t.tolist() for n, t in list(steps._asdict().items())[2:]}
        return columns | {
            "query": self._query(),
            "score": steps.score.tolist(),
            "label": readable(self.maps.queries.labels[self._query()]),
            "q": steps.q.numpy().astype("<f4").tobytes(),
            "k": steps.k.numpy().astype("<f4").tobytes(),
            "log_sum": float(steps.score[steps.visible].logsumexp(0).nan_to_num()),
            "notice": notice if gap > 0.01 else "",
        }

    def picture(self) -> Picture:
        query, title = self.maps.queries.labels[self._query()], self.maps.title(*self._place())
        title = "" if self.maps.heads == [1] else title
        return _picture(self.steps(), query, list(self.maps.keys.labels), title)


@styled
def _picture(steps: Steps, query: str, keys: list[str], title: str) -> Picture:
    kept = steps.weight.topk(min(PICTURED_KEYS, len(keys))).indices.sort().values.tolist()
    figure = Figure(figsize=(7.4, 0.26 * (len(kept) + 2)))
    vectors, products, numbers, bars = figure.subplots(
        1, 4, width_ratios=[3, 3, 3 if steps.bias is None else 4, 2]
    )
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.08)
    nothing = torch.full_like(steps.q, math.nan)
    _strips(vectors, torch.stack([steps.q, nothing, *steps.k[kept]]))
    _strips(products, torch.stack([nothing, nothing, *(steps.q * steps.k)[kept]]))
    for axes, heading in ((vectors, "k"), (products, "q × k, entry by entry"), (bars, "softmax")):
        axes.text(0, 1, heading, va="center", color=GREY, transform=axes.get_yaxis_transform())
    columns = {"sum: q·k": steps.dot, f"÷ √{len(steps.q)}": steps.scaled}
    if steps.bias is not None:
        columns |= {"bias": steps.bias, "score": steps.score}
    for index, (heading, values) in enumerate(columns.items(), start=1):
        x = index / (len(columns) + 0.2)
        numbers.text(x, 1, heading, ha="right", va="center", color=GREY)
        for row, key in enumerate(kept, start=2):
            numbers.text(x, row, f"{float(values[key]):z.2f}", ha="right", va="center")
    drawn = bars.barh(range(2, len(kept) + 2), steps.weight[kept].tolist(), 0.6, color=BLUE)
    written = [f"{steps.weight[key]:.3f}" if steps.visible[key] else "hidden" for key in kept]
    bars.bar_label(drawn, written, padding=3)
    bars.set_xlim(0, 1.2)
    for axes in figure.axes:
        axes.set(ylim=(len(kept) + 1.5, -0.5), xticks=[], yticks=[], frame_on=False)
    labels = [f"q of {token_label(query)}", "", *(token_label(keys[key]) for key in kept)]
    vectors.set_yticks(range(len(labels)), labels)
    vectors.tick_params(length=0)
    cut = f" (the {len(kept)} strongest of {len(keys)} keys)" if len(kept) < len(keys) else ""
    vectors.set_title(title + cut, loc="left")
    best = int(steps.weight.argmax())
    return finish(
        figure,
        f"From the query {query!r} to its weights. The largest goes to {keys[best]!r}: a dot "
        f"product of {steps.dot[best]:.2f}, a score of {steps.score[best]:.2f}, and a weight of "
        f"{steps.weight[best]:.2f}.",
    )


def _strips(axes: Any, rows: Tensor) -> None:
    """Each row as a strip of colour: blue is positive, and red is negative."""
    scale = float(rows.nan_to_num().abs().max()) or 1.0
    shades = rows.sign() * (rows.abs() / scale).sqrt()  # or a few large entries wash out the rest
    axes.imshow(shades.numpy(), SIGNED, vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    axes.hlines(
        [row + 0.5 for row in range(len(rows))], -0.5, rows.shape[1] - 0.5, color="white", lw=3
    )
    if rows.shape[1] <= 4:
        for row, column in rows.isfinite().nonzero().tolist():
            value = float(rows[row, column])
            colour = "white" if abs(value) > 0.5 * scale else None
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour)
