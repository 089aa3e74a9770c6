"""The Transformer as a translator."""

import torch
from torch import Tensor

from tutorial_lib.core import END, START
from tutorial_lib.families.adapter import Adapter, Family, Part, Reading, register
from tutorial_lib.families.labels import Tokens, require_length, spelled, subword_labels
from tutorial_lib.models import TransformerConfig
from tutorial_lib.models.transformer import Transformer, beam_translate, greedy_translate

MAX_SOURCE_TOKENS = 256  # beam search without a cache grows with the cube of the length
ALPHA = 1.2  # as lesson 04 finds: with the paper's 0.6, a small model writes too little
WITH_TARGET = ["Source", "Target (empty: the model's own)"]
AHEAD = "A query is labelled with the token that it goes on to write."


class Translator(Adapter):
    module = Transformer
    boxes, columns = WITH_TARGET, ["source"]

    def read(self, text: str, pair: str = "") -> Reading:
        """Without a target, the model's own is used, and its first token is watched."""
        source_ids, source = spelled(self.tokenizer, text)
        require_length(len(source) + 1)
        target_ids = self.tokenizer.encode(pair) or greedy_translate(self.model, [source_ids])[0]
        same_ids, target = spelled(self.tokenizer, self.tokenizer.decode(target_ids))
        if same_ids != target_ids:  # a model may cut its words otherwise than the tokenizer would
            target = Tokens(subword_labels(self.tokenizer, target_ids))
        start, end = (Tokens(subword_labels(self.tokenizer, [index])) for index in (START, END))
        parts = {
            "encoder": Part("^encoder", source + end, source + end),
            "decoder": Part("^decoder.*self_attention", start + target, start + target),
            "cross": Part("cross_attention", target + end, source + end, AHEAD),
        }
        inputs = torch.tensor([[*source_ids, END]]), torch.tensor([[START, *target_ids]])
        return Reading(inputs, parts, [-1 if pair else 0])

    def predict(self, text: str) -> str:
        self.require_fit(len(self.tokenizer.encode(text)), MAX_SOURCE_TOKENS)
        return self.translate(text)

    def translate(self, text: str) -> str:
        ids = beam_translate(self.model, self.tokenizer.encode(text), alpha=ALPHA)
        return self.tokenizer.decode(ids)

    def made_up_inputs(self, counting: Tensor) -> tuple[Tensor, ...]:
        ids, _ = self.made_up_ids(counting)
        return ids, ids.flip(0)


register(Family(Translator, TransformerConfig))
