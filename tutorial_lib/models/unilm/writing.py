"""Connect UniLMv2 to the searches in `core.decoding`."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from tutorial_lib.core import Batch, KeyValueCache, beam_search, pad, step_mask
from tutorial_lib.core.decoding import NextLogits, generate, most_likely, without_repeats
from tutorial_lib.core.hooks import attention_layers, device_of, evaluating, wrapped_attention
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.unilm.model import PseudoMaskedLM
from tutorial_lib.models.unilm.seq2seq import Writer
from tutorial_lib.text import SpecialTokens


def framed_sources(
    special: SpecialTokens, sources: Sequence[list[int]], device: torch.device
) -> Batch:
    """Each source with its special tokens, padded on the right."""
    rows = [frame(special, source, []).tokens[:-1] for source in sources]  # no target, no end yet
    real = pad([[1] * len(row) for row in rows]).bool()
    return {"tokens": pad(rows).to(device), "real": real.to(device)}


def with_pseudo_mask(
    special: SpecialTokens, source: Batch, written: Int[Tensor, "batch written"]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The tokens, segments, mask and positions of: the source, what is written, and one [P]."""
    ids, real = (source[name].expand(len(written), -1) for name in ("tokens", "real"))
    tokens = torch.cat([ids, written, torch.full_like(ids[:, :1], special.mask)], dim=1)
    real = torch.cat([real, torch.ones_like(tokens[:, ids.shape[1] :], dtype=torch.bool)], dim=1)
    steps = (torch.arange(tokens.shape[1], device=ids.device) - ids.shape[1] + 1).clamp(min=0)
    segments = ((steps > 0) * int(special.has_segments)).expand_as(tokens)
    mask = step_mask(steps, steps == steps[-1]) & real[:, None, :]
    return tokens, segments, mask, real.cumsum(dim=1) - 1  # padding takes up no position


class RealTokenCache(KeyValueCache):
    """A cache that forgets the last slot of every call, which is the pseudo-mask."""

    past: Any  # the keys and the values, each (batch, head, slot, d_k)

    def __call__(self, *arguments: Any, **named: Any) -> Tensor:
        result = super().__call__(*arguments, **named)
        keys, values = self.past
        self.past = keys[..., :-1, :], values[..., :-1, :]
        return result

    def follow(self, parents: Int[Tensor, " hypothesis"]) -> None:
        """Give each new hypothesis of a beam the past of the one that it grew from."""
        keys, values = self.past
        self.past = keys[parents], values[parents]


def cached_logits(model: PseudoMaskedLM, special: SpecialTokens, source: Batch) -> NextLogits:
    """For a model whose attention is wrapped in `RealTokenCache`."""
    encoder = model.encoder

    def next_logits(written: Int[Tensor, "batch written"]) -> Float[Tensor, "batch vocab"]:
        tokens, segments, mask, positions = with_pseudo_mask(special, source, written)
        new = slice(-2 if written.shape[1] else 0, None)  # at first all, then one token and [P]
        x = encoder.embed(tokens[:, new], segments[:, new], positions[:, new])
        states = encoder.run_layers(x, mask[:, new], encoder.relative(positions[:, new], positions))
        return model.logits(states[:, -1])

    return next_logits


def with_rules(
    model: Writer, special: SpecialTokens, source: Batch, next_logits: NextLogits
) -> NextLogits:
    """Favour the source's unused tokens, hold back those that are used up, and block repeats."""

    def counts(tokens: Tensor, real: Tensor) -> Float[Tensor, "batch vocab"]:
        zeros = torch.zeros(len(tokens), len(model.bias), device=tokens.device)
        return zeros.scatter_add(1, tokens, real.float())

    in_source = counts(source["tokens"], source["real"] & (source["tokens"] != special.sep))

    def with_bonus(written: Tensor) -> Tensor:
        used = counts(written, torch.ones_like(written))
        sign = torch.where(in_source > used, 1.0, torch.where(used > 0, -1.0, 0.0))
        return next_logits(written) + model.source_bonus * sign

    return without_repeats(with_bonus, model.no_repeat)


def write_greedily(
    model: Writer, special: SpecialTokens, sources: Sequence[list[int]]
) -> list[list[int]]:
    """Write for a whole batch of sources at once, always taking the likeliest token."""
    source = framed_sources(special, sources, device_of(model))
    next_logits = with_rules(model, special, source, cached_logits(model, special, source))
    nothing_yet = source["tokens"][:, :0]
    with evaluating(model), wrapped_attention(model, RealTokenCache):
        return generate(next_logits, nothing_yet, model.target_length, special.sep, most_likely)


def following_the_beam(model: PseudoMaskedLM, next_logits: NextLogits) -> NextLogits:
    """A beam drops some hypotheses and copies others, so the caches have to do likewise."""
    before = torch.empty(0)

    def followed(written: Int[Tensor, "hypothesis written"]) -> Tensor:
        nonlocal before
        if written.shape[1]:
            grew_from = (written[:, None, :-1] == before[None, :, :]).all(dim=-1)
            for layer in attention_layers(model).values():
                layer.attend.follow(grew_from.int().argmax(dim=-1))
        before = written
        return next_logits(written)

    return followed


def write_with_beam(
    model: Writer, special: SpecialTokens, ids: list[int], beam: int = 4, alpha: float = 1.2
) -> list[int]:
    source = framed_sources(special, [ids], device_of(model))
    next_logits = following_the_beam(model, cached_logits(model, special, source))
    next_logits = with_rules(model, special, source, next_logits)
    limit = model.target_length
    with evaluating(model), wrapped_attention(model, RealTokenCache):
        return beam_search(next_logits, source["tokens"][0, :0], limit, special.sep, beam, alpha)
