"""Choose UniLMv2's blocks and their order, and see the mask and the real attention change."""

from collections.abc import Sequence
from typing import Any

import torch
import traitlets
from torch import nn

from tutorial_lib.core.hooks import beside, evaluating, record_attention
from tutorial_lib.core.masks import slots_for
from tutorial_lib.errors import ViewError
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.unilm.inputs import lay_out, slot_inputs
from tutorial_lib.pretrained.architectures import encoder_of
from tutorial_lib.text.markers import Tokenizer, markers_of
from tutorial_lib.viz.assets import static
from tutorial_lib.viz.heads import head_picture
from tutorial_lib.viz.labels import readable
from tutorial_lib.viz.maps import AttentionMaps, require_length
from tutorial_lib.viz.reading import piece_labels, slot_labels, spelled
from tutorial_lib.viz.style import Picture
from tutorial_lib.viz.widgets.base import HeadView

MOST_TOKENS = 24


class BlockPicker(HeadView):
    """`blocks` lists positions in the order of prediction. The text's first token is at 1."""

    _esm = static("common.js", "head.js", "blocks.js")
    blocks: Any = traitlets.List().tag(sync=True)

    def __init__(
        self,
        model: nn.Module,
        tokenizer: Tokenizer,
        text: str,
        blocks: Sequence[Sequence[int]] = (),
        **choices: Any,
    ) -> None:
        if not hasattr(model, "transform") or not hasattr(encoder_of(model), "relative"):
            raise ViewError('This view needs a UniLMv2. Load a BERT with head="pseudo_masked".')
        self.network, self.tokenizer, self.markers = model, tokenizer, markers_of(tokenizer)
        self.text = frame(self.markers, spelled(tokenizer, text)[0])
        self.labels = piece_labels(tokenizer, self.text.tokens)
        require_length(len(self.labels), MOST_TOKENS, "this view's")
        require_length(len(self.labels), encoder_of(model).config.max_length, "the model's")
        blocks = [[int(at) for at in block] for block in blocks]
        super().__init__(self._run(blocks), blocks=blocks, **choices)
        self.observe(self._rechosen, "blocks")

    def _run(self, blocks: list[list[int]]) -> AttentionMaps:
        hidden, last = [at for block in blocks for at in block], len(self.labels) - 2
        if not all(blocks) or len(set(hidden) & set(range(1, last + 1))) != len(hidden):
            raise ViewError(f"Blocks list positions from 1 to {last}, once each, not {blocks}.")
        self.slots = slots_for(len(self.labels), blocks)
        inputs = slot_inputs(lay_out([(self.text, self.slots)], self.markers.mask))
        with evaluating(self.network):
            logits: torch.Tensor = self.network(*(beside(self.network, x) for x in inputs))
        self.probs = logits[0].float().softmax(dim=-1)[:, : len(self.tokenizer)].cpu()
        self.rows = slot_labels(self.labels, self.slots)
        return AttentionMaps(record_attention(self.network, *inputs), self.rows, self.rows)

    def _rechosen(self, _change: object) -> None:
        self._take(self._run(self.blocks))
        self._refresh()

    def _guess(self, kind: str, position: int) -> tuple[float, str]:
        """What that slot gives to the true token, and its own best guess."""
        probs = self.probs[[slot[:2] for slot in self.slots].index((kind, position))]
        [best] = piece_labels(self.tokenizer, [int(probs.argmax())])
        return float(probs[self.text.tokens[position]]), readable(best)

    def _details(self, layer: int, head: int) -> dict[str, Any]:
        hidden = [at for block in self.blocks for at in block]
        return {
            "labels": [readable(label) for label in self.labels],
            "slots": [readable(label) for label in self.rows.labels],
            "blocks": self.blocks,
            "weights": self.maps.packed(layer, head),
            "guesses": [(at, self._guess("M", at), self._guess("P", at)) for at in hidden],
        }

    def picture(self) -> Picture:
        """The head on show, with each true token's two probabilities under it."""
        said = [
            f"{self.labels[at]}: {self._guess('M', at)[0]:.3f} at [M], "
            f"{self._guess('P', at)[0]:.3f} at [P]"
            for block in self.blocks
            for at in block
        ]
        return head_picture(self.maps.slice(*self._place())._replace(note="; ".join(said[:3])))
