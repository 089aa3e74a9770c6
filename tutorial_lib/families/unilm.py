"""UniLMv2: how it fills blanks in order, and how it writes."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.core import beam_search, device_of, evaluating, generate, most_likely, slots_for
from tutorial_lib.core.masks import Slot
from tutorial_lib.edits import as_taught
from tutorial_lib.errors import CourseError
from tutorial_lib.families.adapter import (
    MAX_CHARACTERS,
    Encoder,
    Family,
    Part,
    Reading,
    adapter_for,
    register,
    with_a_blank,
)
from tutorial_lib.families.bert import BERT_HEADS, TASK_HEADS, BareBert, MaskFiller
from tutorial_lib.families.labels import Tokens, as_text, spelled, subword_labels
from tutorial_lib.families.transformer import WITH_TARGET
from tutorial_lib.models import BertConfig, lay_out, slot_inputs
from tutorial_lib.models.bert.inputs import Framed, truncate
from tutorial_lib.models.unilm.model import PseudoMaskedLM, UniLM, as_unilm
from tutorial_lib.models.unilm.seq2seq import Writer, pair_row
from tutorial_lib.models.unilm.writing import (
    framed_sources,
    with_pseudo_mask,
    with_rules,
    write_greedily,
)
from tutorial_lib.progress import notice, progress
from tutorial_lib.text import SpecialTokens, markers_of

AT_ONCE = 50  # sources in a batch


def slot_labels(labels: Sequence[str], slots: Sequence[Slot]) -> Tokens:
    """UniLMv2's rows, from the labels of the text. M4 and P4 are the two masks at position 4."""
    names = [f"{kind}{at}" if kind in ("M", "P") else labels[at] for kind, at, _ in slots]
    return Tokens(names, [slot.kind for slot in slots])


def fill_in_order(
    model: PseudoMaskedLM, text: Framed, blanks: list[int], mask_id: int, beam: int = 4
) -> list[int]:
    """The likeliest tokens for the positions `blanks`, each of which is a block of its own."""
    slots = slots_for(len(text.tokens), [[at] for at in blanks])
    device = device_of(model)
    tokens, *others = (x.to(device) for x in slot_inputs(lay_out([(text, slots)], mask_id)))

    def next_logits(chosen: Tensor) -> Tensor:
        first = len(text.tokens)
        filled = tokens.repeat(len(chosen), 1)
        pseudo_mask = first + 2 * chosen.shape[1]  # [P]s and originals take turns
        filled[:, first + 1 : pseudo_mask : 2] = chosen
        return model.logits(model.encoder(filled, *others)[:, pseudo_mask])

    nothing_yet = torch.zeros(0, dtype=torch.long, device=device)
    return beam_search(next_logits, nothing_yet, len(blanks), -1, beam)


class BareUniLM(Encoder):
    module = UniLM


class PseudoMaskFiller(MaskFiller):
    module, head = PseudoMaskedLM, "pseudo_masked"

    def predict(self, text: str) -> str:
        (tokens, segments), _, blanks = with_a_blank(self.read(text))
        row = Framed(tokens[0].tolist(), segments[0].tolist())
        with evaluating(self.model):
            ids = fill_in_order(self.model, row, list(blanks), markers_of(self.tokenizer).mask)
        return " ".join(self.tokenizer.decode([index]).strip() for index in ids)

    @classmethod
    def attach(cls, encoder: Any, labels: list[str] | None) -> nn.Module:
        is_bert = isinstance(adapter_for(encoder), BareBert)
        encoder = as_unilm(encoder, encoder.config.dropout) if is_bert else encoder
        return super().attach(encoder, labels)


class TargetWriter(MaskFiller):
    module, head, can_cut = Writer, "writer", True
    boxes, columns = WITH_TARGET, ["source"]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.asked_to_cut = bool(self.keep)
        self.keep = self.keep or self.model.keep

    def source(self, text: str) -> list[int]:
        return truncate(self.tokenizer.encode(text), self.model.source_length, str(self.keep))

    def read(self, text: str, pair: str = "") -> Reading:
        """The slots of training. Without a target, the model's own is used."""
        special, source = markers_of(self.tokenizer), self.source(text)
        is_cut = source != spelled(self.tokenizer, text)[0]
        note = f"The model reads the {self.keep} {len(source)} tokens." * is_cut
        typed, _ = spelled(self.tokenizer, pair)
        target = typed or write_greedily(self.model, special, [source])[0]
        framed, slots = pair_row(special, source, target)
        self.require_fit(len(framed.tokens))
        rows = slot_labels(subword_labels(self.tokenizer, framed.tokens), slots)
        inputs = slot_inputs(lay_out([(framed, slots)], special.mask))
        pseudo_masks = [at for at, slot in enumerate(slots) if slot.kind == "P"]
        watched = pseudo_masks[-1:] if pair else pseudo_masks[:1]
        return Reading(inputs, {"self": Part("", rows, rows, note)}, watched)

    def likeliest(self, text: str, top_k: int) -> list[tuple[str, float]]:
        return MaskFiller(self.model, self.tokenizer).likeliest(text, top_k)

    def predict(self, text: str) -> str:
        return self.write([text])[0]

    def write(self, texts: Sequence[str]) -> list[str]:
        special, sources = markers_of(self.tokenizer), list(map(self.source, texts))
        if not as_taught(self.body, "UniLM"):
            return [as_text(self.tokenizer, self._without_cache(special, ids)) for ids in sources]
        groups = [sources[at : at + AT_ONCE] for at in range(0, len(sources), AT_ONCE)]
        bar = progress(groups, "writing", disable=len(groups) < 2)
        written = (ids for group in bar for ids in write_greedily(self.model, special, group))
        return [as_text(self.tokenizer, ids) for ids in written]

    def _without_cache(self, special: SpecialTokens, ids: list[int]) -> list[int]:
        """For an edited encoder, in which an earlier slot's keys may not stay as they were."""
        model = self.model
        source = framed_sources(special, [ids], device_of(model))

        def next_logits(written: Tensor) -> Tensor:
            return model.logits(self.body(*with_pseudo_mask(special, source, written))[:, -1])

        ruled = with_rules(model, special, source, next_logits)
        nothing_yet = source["tokens"][:, :0]
        with evaluating(model):
            return generate(ruled, nothing_yet, model.target_length, special.sep, most_likely)[0]

    def after_predicting(self, texts: Iterable[Any], predictions: Sequence[str]) -> None:
        reads, writes = self.model.source_length, self.model.target_length
        encode = self.tokenizer.encode
        cut = sum(len(encode(text[:MAX_CHARACTERS])) > reads for text in texts)
        if cut and not self.asked_to_cut:
            notice(f"This model reads the {self.keep} {reads} tokens. Texts with more: {cut:,}.")
        if cut := sum(len(encode(text)) >= writes for text in predictions):
            notice(f"This model stops after {writes} tokens. Outputs that may be cut off: {cut:,}.")

    @classmethod
    def attach(cls, encoder: Any, labels: list[str] | None) -> nn.Module:
        raise CourseError("A writer head comes from `course train seq2seq`.")


register(Family(BareUniLM, BertConfig, [MaskFiller, PseudoMaskFiller, TargetWriter, *TASK_HEADS]))
BERT_HEADS.append(PseudoMaskFiller)  # which turns a BERT into a UniLMv2
