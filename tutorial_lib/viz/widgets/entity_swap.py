"""Remove or swap a mention's entity, and see ERNIE's prediction and both attentions change."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import traitlets
from torch import Tensor

from tutorial_lib.core.hooks import evaluating, record_attention
from tutorial_lib.errors import ViewError
from tutorial_lib.models.ernie.inputs import Linked
from tutorial_lib.models.ernie.typed import inputs_for, logits_for, typed_row
from tutorial_lib.pretrained.architectures import architecture_of
from tutorial_lib.text.linking import NO_ENTITY
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.viz.assets import static
from tutorial_lib.viz.blanks import best_of_either
from tutorial_lib.viz.charts import bars
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.maps import require_length
from tutorial_lib.viz.reading import marked_labels, piece_labels
from tutorial_lib.viz.style import Picture, phrase_label
from tutorial_lib.viz.widgets.base import Live, TypedView

MOST_TOKENS, GUESSES = 46, 4


class EntitySwap(TypedView):
    """`others(words)` lists the entities to offer for a mention, beside its own and none.

    `chosen` has an entity's name, or None, for each mention from left to right.
    """

    _esm = static("common.js", "head.js", "guesses.js", "entity_swap.js")
    chosen: Any = traitlets.List().tag(sync=True)
    layer = traitlets.Int(0, min=0).tag(sync=True)

    def __init__(
        self,
        model: Any,
        tokenizer: Tokenizer,
        text: str,
        others: Callable[[str], Sequence[str]] = lambda words: (),
        chosen: Sequence[str | None] | None = None,
    ) -> None:
        if architecture_of(model) not in ("MentionClassifier", "ErniePretrainer"):
            raise ViewError(f"This view needs an ERNIE with a head, not a {type(model).__name__}.")
        self.network, self.tokenizer, self.others = model, tokenizer, others
        self.linker, self.layers = model.encoder.linker, len(model.encoder.aggregators)
        super().__init__(Live(partial(typed_row, model, tokenizer), {"Text": text}))
        self.layer, self.chosen = self.layers - 1, self.linked if chosen is None else list(chosen)
        self._chosen_for = self.row
        self._refresh()
        self.observe(self._refresh, ["chosen", "layer"])

    def _take(self, content: tuple[Linked, dict[int, str]]) -> None:
        row, mentions = content
        require_length(len(row.tokens), MOST_TOKENS, "this view's")
        self.before, self.row, self.mentions = self._answer(row), row, mentions
        self.linked = [self._name(row.entities[at]) for at in mentions]

    def _name(self, entity: int) -> str | None:
        return None if entity == NO_ENTITY else self.linker.name(entity)

    def _id(self, name: str | None) -> int:
        return NO_ENTITY if name is None else self.linker.id(name)

    def _answer(self, row: Linked) -> Tensor:
        with evaluating(self.network):
            return logits_for(self.network, self.tokenizer, row).float().softmax(dim=-1).cpu()

    @traitlets.validate("chosen")
    def _one_each(self, proposal: dict[str, Any]) -> list[str | None]:
        if len(ids := [self._id(name) for name in proposal["value"]]) != len(self.mentions):
            raise ViewError(f"{len(ids)} entities for the mentions {list(self.mentions.values())}.")
        return proposal["value"]

    def _attention(self, row: Linked) -> list[Tensor]:
        """Among tokens and among entities: the mean of the heads, with -1 where it is hidden."""
        records = record_attention(self.network, *inputs_for(self.network, row))
        layer = f"encoder.aggregators.{min(self.layer, self.layers - 1)}"
        pair = (records[f"{layer}.{kind}_attention.sublayer"] for kind in ("self", "entity"))
        return [torch.where(r.mask[0, 0], r.weights[0].mean(dim=0), -1) for r in pair]

    def _refresh(self, _change: object = None) -> None:
        if self.row is not self._chosen_for:  # a new text starts as it is linked
            self._chosen_for, self.chosen = self.row, self.linked
        entities = list(self.row.entities)
        for at, name in zip(self.mentions, self.chosen, strict=True):
            entities[at] = self._id(name)
        row, slots = self.row._replace(entities=entities), list(self.mentions)
        (tokens, among), (tokens_before, _) = self._attention(row), self._attention(self.row)
        among[torch.tensor(entities) == NO_ENTITY] = -1  # what an empty slot reads is thrown away
        self.now = self._answer(row)
        self.shown = {
            "mentions": [self._menu(i, words) for i, words in enumerate(self.mentions.values())],
            "guesses": [self._guess(i) for i in best_of_either(self.before, self.now, GUESSES)],
            "layers": self.layers,
            "labels": list(map(readable, marked_labels(self.tokenizer, row.tokens))),
            "tokens": tokens.tolist(),
            "change": (tokens - tokens_before).tolist(),
            "entities": [readable(name or "(empty)") for name in self.chosen],
            "among": among[slots][:, [0, *slots]].tolist(),
        }

    def _menu(self, index: int, words: str) -> dict[str, Any]:
        offered = [self.linked[index], None, self.chosen[index], *self.others(words)]
        return {"words": words, "options": list(dict.fromkeys(offered))}

    def _guess(self, answer: int) -> tuple[str, float, float]:
        labels = getattr(self.network, "labels", None)
        label = labels[answer] if labels else piece_labels(self.tokenizer, [answer])[0]
        return (
            readable(label).replace("␣", " "),
            float(self.before[answer]),
            float(self.now[answer]),
        )

    def picture(self) -> Picture:
        changes = zip(self.mentions.values(), self.linked, self.chosen, strict=True)
        made = [f"{words} → {new or 'no entity'}" for words, old, new in changes if old != new]
        swapped = "\n".join(map(phrase_label, made)) or "no change"
        values = {
            f"{rank}. {phrase_label(label)}": {"as linked": a, swapped: b}
            for rank, (label, a, b) in enumerate(self.shown["guesses"], start=1)
        }
        listed = ", ".join(f"{label} {a:.2f} and {b:.2f}" for label, a, b in self.shown["guesses"])
        alt = f"Probabilities as linked, and with {'; '.join(made) or 'no change'}: {listed}."
        return bars(values, x="probability", form="{:.2f}", alt=alt)
