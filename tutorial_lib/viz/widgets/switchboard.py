"""The head switchboard: switch heads off, and watch a prediction change."""

from collections.abc import Callable
from typing import Any, NamedTuple

import traitlets
from torch import Tensor, nn

from tutorial_lib.core.hooks import attention_layers, evaluating, wrapped_attention
from tutorial_lib.core.inspection import without_heads
from tutorial_lib.errors import ViewError
from tutorial_lib.viz.assets import static
from tutorial_lib.viz.blanks import best_of_either
from tutorial_lib.viz.charts import bars
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.maps import short_names
from tutorial_lib.viz.style import Picture, token_label
from tutorial_lib.viz.widgets.base import Live, TypedView

GUESSES = 5


class Question(NamedTuple):
    logits: Callable[[], Tensor]  # runs the model, and returns a score for each answer
    label: Callable[[int], str]  # names an answer


class HeadSwitchboard(TypedView):
    """A switch for each head. `off` lists (layer, head) pairs, and the model is never changed."""

    _esm = static("common.js", "guesses.js", "switchboard.js")
    off: Any = traitlets.List().tag(sync=True)

    def __init__(self, model: nn.Module, question: Question | Live, off: Any = ()) -> None:
        self.network = model
        super().__init__(question, off=list(off))
        self._refresh()
        self.observe(self._refresh, "off")

    def _take(self, content: Question) -> None:
        heads: list[int] = []

        def count_heads(attend: Callable) -> Callable:
            layer = len(heads)
            heads.append(0)

            def counted(q: Tensor, *others: Any, **options: Any) -> Tensor:
                heads[layer] = q.shape[1]
                return attend(q, *others, **options)

            return counted

        with wrapped_attention(self.network, count_heads):
            before = self._answer(content)
        self.question, self.before, self.heads = content, before, heads

    def _answer(self, question: Question) -> Tensor:
        with evaluating(self.network):
            logits = question.logits()
        if logits.dim() != 1:
            raise ViewError(f"The logits must be one row, and not of shape {tuple(logits.shape)}.")
        return logits.float().softmax(dim=-1).cpu()

    @traitlets.validate("off")
    def _known_heads(self, proposal: dict[str, Any]) -> list[list[int]]:
        pairs = [[int(layer), int(head)] for layer, head in proposal["value"]]
        for layer, head in pairs:
            if not (0 <= layer < len(self.heads) and 0 <= head < self.heads[layer]):
                raise ViewError(f"There is no layer {layer}, head {head}. Heads: {self.heads}.")
        return pairs

    def _refresh(self, _change: object = None) -> None:
        off = {(layer, head) for layer, head in self.off}
        with without_heads(self.network, off):
            self.now = self._answer(self.question)
        self._guesses = [
            (self.question.label(answer), float(self.before[answer]), float(self.now[answer]))
            for answer in best_of_either(self.before, self.now, GUESSES)
        ]
        self.shown = {
            "layers": short_names(list(attention_layers(self.network))),
            "heads": self.heads,
            "off": len(off),
            "best": readable(self.question.label(int(self.now.argmax()))),
            "guesses": [[readable(label), *chances] for label, *chances in self._guesses],
        }

    def picture(self) -> Picture:
        switched = f"{self.shown['off']} switched off"
        values = {
            f"{rank}. {token_label(label)}": {"all heads on": before, switched: now}
            for rank, (label, before, now) in enumerate(self._guesses, start=1)
        }
        listed = ", ".join(f"{label!r} {a:.2f} and {b:.2f}" for label, a, b in self._guesses)
        alt = f"Probabilities with all heads on and with {switched}: {listed}."
        return bars(values, x="probability", form="{:.3f}", alt=alt)
