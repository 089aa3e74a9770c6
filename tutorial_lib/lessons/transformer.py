"""Lesson 03: its sizes, torch's own layers to compare with, figures and checks."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_part, floats
from tutorial_lib.core import MultiHeadAttention, causal_mask, padding_mask, sinusoids
from tutorial_lib.core.blocks import FeedForward, LayerNorm, PostNorm, PreNorm
from tutorial_lib.lessons.attention import torch_weights
from tutorial_lib.models import TransformerConfig
from tutorial_lib.models.transformer import DecoderLayer, EncoderLayer, TiedEmbedding, Transformer
from tutorial_lib.training import Size, Sizes
from tutorial_lib.viz.boxes import Box, Canvas
from tutorial_lib.viz.style import GREEN, GREY, INK, ORANGE, PURPLE, Picture

SIZES = Sizes(
    quick=Size(20, 4e-3, 10, batch=64, d_model=64, length=12, held_out=100),
    laptop=Size(700, 4e-3, 100, batch=64, d_model=64, length=12, held_out=1000),
)  # fmt: skip
SUBLAYERS = "self_attention", "cross_attention", "feed_forward"


def _layer_weights(layer: Any, prefix: str) -> dict[str, Tensor]:
    feed_forward = layer.feed_forward.sublayer
    weights = torch_weights(layer.self_attention.sublayer, f"{prefix}self_attn.")
    weights |= feed_forward.expand.state_dict(prefix=f"{prefix}linear1.")
    weights |= feed_forward.contract.state_dict(prefix=f"{prefix}linear2.")
    if hasattr(layer, "cross_attention"):
        weights |= torch_weights(layer.cross_attention.sublayer, f"{prefix}multihead_attn.")
    names = [name for name in SUBLAYERS if hasattr(layer, name)]
    for number, name in enumerate(names, start=1):
        weights |= getattr(layer, name).norm.state_dict(prefix=f"{prefix}norm{number}.")
    return weights


def torch_stack(ours: Any, config: Any) -> nn.Module:
    """torch's own TransformerEncoder or TransformerDecoder, holding a copy of our weights."""
    sizes = config.d_model, config.heads, config.d_ff
    options = {"dropout": 0.0, "batch_first": True, "norm_first": config.pre_norm}
    norm = nn.LayerNorm(config.d_model) if config.pre_norm else None
    theirs: nn.Module
    if hasattr(ours.layers[0], "cross_attention"):
        theirs = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(*sizes, **options), config.layers, norm
        )
    else:
        layer = nn.TransformerEncoderLayer(*sizes, **options)
        theirs = nn.TransformerEncoder(layer, config.layers, norm, enable_nested_tensor=False)
    weights = ours.norm.state_dict(prefix="norm.")
    for index, our_layer in enumerate(ours.layers):
        weights |= _layer_weights(our_layer, f"layers.{index}.")
    theirs.load_state_dict(weights)
    return theirs.eval()


def draw_transformer(*picked: str) -> Picture:
    """The encoder-decoder, with the named parts picked out in colour."""
    canvas = Canvas()

    def part(x: float, y: float, text: str, kind: str = "", height: float = 0.3) -> Box:
        if (kind or text) in picked:
            colour = ORANGE if "attention" in text else PURPLE
            return canvas.box(x, y, text, colour, 2.0, height, strength=0.28)
        return canvas.box(x, y, text, "#A5ACB5", 2.0, height, strength=0.1, color=GREY)

    def column(x: float, outward: int, name: str, text: str, sublayers: list[str]) -> list[Box]:
        height = 0.86 * len(sublayers) + 0.14
        canvas.box(x, 0.73 + height / 2, "", GREY, 2.55, height, outline=False, strength=0.09)
        canvas.text(x + 1.62 * outward, 0.73 + height / 2, f"{name}\nlayer,\nN times")
        canvas.text(x, -0.46, text)
        boxes = [part(x, 0, "embedding"), part(x, 0.46, "+ position", "positions")]
        canvas.arrow((x, -0.35), boxes[0].bottom)
        for index, label in enumerate(sublayers):
            y, corner = 1.16 + 0.86 * index, x + 1.16 * outward
            boxes.append(part(x, y, label, label.removeprefix("causal ")))
            boxes.append(part(x, y + 0.38, "add and normalise", height=0.2))
            path = [(x, y - 0.31), (corner, y - 0.31), (corner, y + 0.38), (x + outward, y + 0.38)]
            canvas.arrow(*path, colour="#A5ACB5")
        canvas.chain(*boxes)
        return boxes

    encoder = column(0, -1, "encoder", "source", ["self-attention", "feed-forward"])
    sublayers = ["causal self-attention", "cross-attention", "feed-forward"]
    decoder = column(3.2, 1, "decoder", "target so far", sublayers)
    canvas.chain(decoder[-1], part(3.2, 3.78, "scores for the next token", "logits"))
    path = [encoder[-1].top, (0, 2.8), (1.6, 2.8), (1.6, decoder[4].left[1]), decoder[4].left]
    canvas.arrow(*path, colour=ORANGE if "cross-attention" in picked else "#A5ACB5", width=1.6)
    canvas.text(0.8, 2.93, "keys and values")
    return canvas.finish(
        "The Transformer. The source passes through encoder layers of self-attention and "
        "feed-forward. The target passes through decoder layers, which also have cross-attention "
        f"to the encoder's output. Picked out: {', '.join(picked) or 'nothing'}."
    )


def draw_norm_placement() -> Picture:
    canvas = Canvas()
    for y, title in ((1.35, "post-norm"), (0, "pre-norm")):
        canvas.text(-0.4, y, title, weight="bold", ha="right")
        canvas.text(-0.15, y, "x")
        canvas.arrow((0, y), (5.9, y), colour=INK, width=2)
        place = (1.15, y - 0.5) if title == "pre-norm" else (5.05, y)
        norm = canvas.box(*place, "norm", GREEN, 0.85)
        branch = [norm] if title == "pre-norm" else []
        for name, colour in (("sublayer", ORANGE), ("dropout", GREY)):
            branch.append(canvas.box(1.15 + 1.1 * len(branch), y - 0.5, name, colour, 0.85))
        plus = canvas.box(4.15, y, "+", GREY, 0.28, 0.28)
        canvas.arrow((0.4, y), (0.4, y - 0.5), branch[0].left)
        canvas.chain(*branch)
        canvas.arrow(branch[-1].right, (4.15, y - 0.5), plus.bottom)
    return canvas.finish(
        "In both forms a main path carries x, and a branch adds the sublayer's result to it. "
        "Post-norm has the norm on the main path after the sum. Pre-norm has it on the branch."
    )


SMALL = TransformerConfig(11, d_model=8, heads=2, d_ff=12, layers=2, dropout=0.25)
SOURCE, TARGET = (
    torch.tensor([[7, 8, 9, 2], [5, 2, 0, 0]]),
    torch.tensor([[1, 4, 6, 3], [1, 3, 0, 0]]),
)
REAL = padding_mask(SOURCE)
PRE_NORM = replace(SMALL, pre_norm=True)
OWN_CONTEXT = "Give self-attention no context. Under pre-norm, yours would miss the norm."


def _norm_with_new_eps(norm: Any, x: Tensor) -> tuple:
    """BERT's layers set `eps` after they have built the norm."""
    first = norm(x)
    norm.eps = 2.0
    return first, norm(x)


def _wrapped(block: nn.Module, x: Tensor, mask: Tensor | None) -> Tensor:
    return block(x) if mask is None else block(x, mask=mask)


def _whole_and_halves(model: Any, source: Tensor, target: Tensor) -> tuple:
    encoded = model.encode(source)
    return model(source, target), encoded, model.decode(target, encoded, source)


part = add_part(sinusoids, lambda: [(torch.arange(3), 4), (torch.arange(-4, 16), 16)])
part.mistakes = {
    "Sines and cosines should alternate. Yours has all the sines first.": ("dim=-1", "dim=-2"),
    "Sine and cosine are swapped. The even columns hold the sines.": (
        "sin(), angles.cos()", "cos(), angles.sin()"),
    "The exponent is 2i / d_model. Yours is half of that.": ("-two_i", "-two_i / 2"),
    "The exponent is 2i / d_model. Yours is twice that.": ("-two_i", "-2 * two_i"),
    "Divide the position by the power of 10,000. You multiply by it.": ("-two_i", "two_i"),
    "Use the positions that you are given. They need not start at 0.": (
        "positions[:, None]", "torch.arange(len(positions))[:, None]"),
}  # fmt: skip

part = add_part(
    FeedForward,
    lambda: [(floats(2, 3, 8),)],
    build=lambda: (8, 12, torch.tanh),
    needs=["activation"],
)
part.mistakes = {
    "Without the activation, two linear layers are no more than one.": ("self.activation(", "("),
    "Use the given activation. Later models bring others.": ("= activation", "= torch.relu"),
    "The activation goes between the two layers, and not after them.": (
        "contract(self.activation(", "activation(self.contract("),
    "The residual connection is not this layer's job.": ("return ", "return x + "),
}  # fmt: skip

part = add_part(
    LayerNorm,
    lambda: [(floats(4, 4),), (floats(2, 3, 4),), (torch.ones(1, 4),)],
    build=lambda: (4, 0.1),
    use=_norm_with_new_eps,
)
part.mistakes = {
    "You normalise across tokens. Each token's vector, the last axis, stands alone.": (
        "dim=-1", "dim=0"),
    "torch's var and std divide by n - 1. Pass correction=0 to divide by n.": (
        "centred.square().mean(", "x.var("),
    "You divide by the variance. Divide by its square root.": (".sqrt()", ""),
    "Subtract the mean first.": ("weight * centred", "weight * x"),
    "Add `self.eps` to the variance, before you take the root.": (
        "(variance + self.eps).sqrt()", "(variance.sqrt() + self.eps)"),
    "The gain and the shift are not applied.": ("self.weight * ", "", " + self.bias", ""),
}  # fmt: skip

AS_A_WRAPPER: dict[str, Any] = {
    "cases": lambda: [(floats(2, 4, 8), None), (floats(2, 4, 8), causal_mask(4))],
    "build": lambda: (MultiHeadAttention(8, 2), 8, 0.25),
    "use": _wrapped,
}
OF_BOTH = {
    "The residual connection is missing. Add x to the sublayer's result.": ("x + ", ""),
    "`**others` is not passed on, so the sublayer never gets its mask.": (", **others))", "))"),
    "Dropout is missing. It goes on the sublayer's result.": ("self.dropout(", "("),
}
part = add_part(PostNorm, **AS_A_WRAPPER)
part.mistakes = OF_BOTH | {
    "The norm goes around the whole sum.": ("self.norm(x + ", "x + self.norm("),
    "Dropout goes on the sublayer's result, not on the sum.": (
        "x + self.dropout(",
        "self.dropout(x + ",
    ),
}
part = add_part(PreNorm, **AS_A_WRAPPER)
part.mistakes = OF_BOTH | {
    "The main path must carry x as it came, not the normalised x.": ("x + ", "self.norm(x) + "),
    "The sublayer should read the normalised x.": ("self.norm(x)", "x"),
}

part = add_part(
    EncoderLayer,
    lambda: [(floats(2, 4, 8), REAL), (floats(1, 3, 8), None)],
    build=lambda: (PRE_NORM,),
)
TWICE = "The sublayers are already wrapped, so do not add the residual again."
part.mistakes = {
    "The mask is not passed on, so the tokens read the padding.": (", mask=mask", ""),
    "The feed-forward layer has to read what attention has made.": ("x = self.self", "self.self"),
    "The feed-forward layer is not applied.": ("self.feed_forward(x)", "x"),
    TWICE: ("x = self", "x = x + self", "return ", "return x + "),
    OWN_CONTEXT: ("(x, mask", "(x, context=x, mask"),
    "Attention is wrapped in its residual already.": ("x = self", "x = x + self"),
}

part = add_part(
    DecoderLayer,
    lambda: [(floats(2, n, 8), causal_mask(n), floats(2, 4, 8), REAL) for n in (4, 3)],
    build=lambda: (PRE_NORM,),
)
part.mistakes = {
    "Self-attention needs the causal mask, or each position sees its answer.": (", mask=mask", ""),
    "Cross-attention needs the source's mask, or it reads the padding.": (", mask=source_mask", ""),
    "The causal mask is not for cross-attention: the whole source may be seen.": (
        "mask=source_mask", "mask=mask"),
    "The encoder's output is never read. It is cross-attention's `context`.": (
        "context=encoded, ", ""),
    "Swapped: the target asks, and the source is the context.": (
        "(y, context=encoded", "(encoded, context=y"),
    TWICE: ("y = self", "y = y + self", "return ", "return y + "),
    OWN_CONTEXT: ("(y, mask", "(y, context=y, mask"),
    "Cross-attention has to read what self-attention has made.": ("y = self.self", "self.self"),
    "The second attention is `self.cross_attention`.": (
        "self.cross_attention(", "self.self_attention("),
}  # fmt: skip

part = add_part(
    TiedEmbedding,
    lambda: [(SOURCE, floats(2, 4, 64)), (TARGET[:1, :3], floats(5, 64))],
    build=lambda: (replace(SMALL, d_model=64),),
    use=lambda embedding, tokens, x: (embedding(tokens), embedding.logits(x)),
    needs=["scale"],
)
part.mistakes = {
    "The tokens' vectors are not multiplied by the scale.": ("self.scale * ", ""),
    "The position vectors are not added.": (" + sinusoids(positions, self.d_model)", ""),
    "Scale the tokens' vectors only, and add the positions afterwards.": (
        "+ sinusoids", "+ self.scale * sinusoids"),
    "The scale is for the way in. The logits use the plain matrix.": ("x @", "self.scale * x @"),
    "Dropout is missing. It goes on the sum.": ("self.dropout(", "("),
}  # fmt: skip

part = add_part(
    Transformer,
    lambda: [(SOURCE, TARGET), (SOURCE[:, :3], TARGET[:, :2])],
    build=lambda: (SMALL,),
    use=_whole_and_halves,
    needs=["config"],
)
part.mistakes = {
    "The decoder has no causal mask, so it sees its answers.": ("(target), mask", "(target), None"),
    "The encoder needs the source's padding mask.": (
        "(source), padding_mask(source)", "(source), None"),
    "Cross-attention needs the source's padding mask.": (
        "encoded, padding_mask(source)", "encoded, None"),
    "Cross-attention's keys are the source, so its mask comes from the source too.": (
        "encoded, padding_mask(source)", "encoded, padding_mask(target)"),
    "`forward` returns logits, and `decode` only vectors.": ("self.embedding.logits(", "("),
}  # fmt: skip
