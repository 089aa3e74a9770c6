"""Fill several blanks with UniLMv2, each one knowing those before it."""

import torch
from torch import Tensor

from tutorial_lib.core.decoding import beam_search
from tutorial_lib.core.hooks import device_of
from tutorial_lib.core.masks import slots_for
from tutorial_lib.models.bert.inputs import Framed
from tutorial_lib.models.unilm.inputs import lay_out, slot_inputs
from tutorial_lib.models.unilm.model import PseudoMaskedLM


def fill_in_order(
    model: PseudoMaskedLM, text: Framed, blanks: list[int], mask_id: int, beam: int = 4
) -> list[int]:
    """The likeliest tokens for the positions `blanks`, each of which is a block of its own."""
    slots, device = slots_for(len(text.tokens), [[at] for at in blanks]), device_of(model)
    tokens, *others = (x.to(device) for x in slot_inputs(lay_out([(text, slots)], mask_id)))

    def next_logits(chosen: Tensor) -> Tensor:
        first, filled = len(text.tokens), tokens.repeat(len(chosen), 1)
        pseudo_mask = first + 2 * chosen.shape[1]  # [P]s and originals take turns
        filled[:, first + 1 : pseudo_mask : 2] = chosen
        return model.logits(model.encoder(filled, *others)[:, pseudo_mask])

    nothing_yet = torch.zeros(0, dtype=torch.long, device=device)
    return beam_search(next_logits, nothing_yet, len(blanks), -1, beam)
