"""Lesson 11: the sizes of its simpler XLNet, figures and checks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_part, floats
from tutorial_lib.core.attention import MultiHeadAttention
from tutorial_lib.core.masks import ranked_masks
from tutorial_lib.models.xlnet.objective import target_losses
from tutorial_lib.models.xlnet.streams import XLNetConfig, XLNetLayer, context_first, stream_mask
from tutorial_lib.training import Size, Sizes
from tutorial_lib.viz import style
from tutorial_lib.viz.boxes import Box, Canvas
from tutorial_lib.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Picture

SIZES = Sizes(
    quick=Size(40, 2e-3, 10, batch_tokens=512, d_model=64, vocab_size=500, length=32, examples=2000,
               held_out=40),
    laptop=Size(1000, 6e-3, 100, batch_tokens=1024, d_model=128, vocab_size=2000, length=32,
                muon=True),
)  # fmt: skip


def draw_two_streams(tokens: Sequence[str], target: int, sees: Sequence[int]) -> Picture:
    """One target through two layers. `sees` are the positions before it in the order."""
    canvas, gap, words = Canvas(), 0.85, list(map(style.token_label, tokens))
    right = gap * (len(tokens) + 0.7)

    def row(level: int, labels: Sequence[str], colour: str, g_label: str) -> list[Box]:
        boxes = [
            canvas.box(i * gap, level * gap, h, colour, 0.72, 0.28) for i, h in enumerate(labels)
        ]
        return [*boxes, canvas.box(right, level * gap, g_label, ORANGE, 0.72, 0.28)]

    states = [f"h{i}" for i in range(len(tokens))]
    levels = [row(0, words, PURPLE, "w"), *(row(n, states, BLUE, f"g{target}") for n in (1, 2))]
    for level, (below, above) in enumerate(pairwise(levels), start=1):
        canvas.text(-0.5, level * gap, f"layer {level - 1}", ha="right", color=GREY)
        for key in [*sees, target]:
            canvas.arrow(below[key].top, above[target].bottom, colour=BLUE)
        for key in sees:
            canvas.arrow(below[key].top, (right - 0.36, level * gap - 0.1), colour=ORANGE)
        canvas.text(right + 0.07, (level - 0.5) * gap, "residual", ha="left", color=GREY)
    said = canvas.box(right, 2.7 * gap, f"{words[target]}?", GREEN, 0.72, 0.28)
    canvas.chain(*(boxes[-1] for boxes in levels), said)
    canvas.text(gap * (len(tokens) - 1) / 2, -0.4, "content stream", color=BLUE, weight="bold")
    canvas.text(right, -0.4, "query stream", color=ORANGE, weight="bold")
    return canvas.finish(
        f"h{target} reads the earlier tokens and its own. g{target} starts from w, reads only the "
        "earlier ones, and makes the prediction. Nothing reads g."
    )


RANKS = torch.tensor([[3, 1, 0, 2], [0, 2, 0, 1]])
TARGETS = torch.tensor([[3, 0], [3, 1]])
TINY = XLNetConfig(11, d_model=8, heads=4, d_ff=12, layers=2, dropout=0.25, norm_eps=0.1)


def _layer_cases() -> list[tuple]:
    mask = stream_mask(RANKS, TARGETS)
    return [
        (floats(2, 4, 8), floats(2, 4, 8), None, {}),
        (floats(2, 4, 8), floats(2, 4, 8), mask[0, :4], {}),
        (floats(2, 6, 8), floats(2, 4, 8), mask, {"bias": floats(2, 2, 6, 4)}),
    ]


def _with_where(layer: nn.Module, x: Tensor, context: Tensor, mask: Tensor, where: dict) -> Tensor:
    return layer(x, context, mask, **where)


def _loss_cases() -> list[tuple]:
    batch = {"tokens": torch.tensor([[4, 0, 3, 1], [2, 4, 1, 0]]), "targets": TARGETS}
    first = {name: values[:1] for name, values in batch.items()}
    return [(floats(2, 2, 5), batch), (torch.randn(1, 2, 5).bfloat16(), first)]


part = add_part(ranked_masks, lambda: [(RANKS[0],), (RANKS[1],), (RANKS,)])
part.mistakes = {
    "The two masks are swapped. The content mask comes first, and has the diagonal.": (
        "<= of_query, of_key <", "< of_query, of_key <="),
    "Rows are queries. Yours see the later ranks, and not the earlier ones.": ("<", ">"),
    "The query stream sees its own token, which is the answer.": ("< of", "<= of"),
    "The content stream has to see its own token.": ("<=", "<"),
    "There may be a batch axis in front. Count the axes from the end.": ("..., ", ""),
}  # fmt: skip

part = add_part(context_first, lambda: [(TARGETS, 4), (RANKS[:1], 6), (TARGETS[:, :0], 3)])
part.mistakes = {
    "The first of the order ties with the context. Count from 1.": (
        "1, order.shape[1] + 1", "order.shape[1]"),
    "The ranks follow the order as it is given. Do not sort it.": (
        "(1, order, c", "(1, order.sort().values, c"),
    "Each position of the order needs a rank of its own.": ("order, counting", "order, 1"),
    "The first of the order gets rank 1, and the last the highest.": (
        "order, counting", "order, counting.flip(1)"),
    "Each text of the batch has an order of its own.": (
        "scatter(1, order,", "scatter(1, order[-1:].expand_as(order),"),
}  # fmt: skip

part = add_part(
    stream_mask,
    lambda: [(RANKS[:1], TARGETS[:1]), (RANKS, TARGETS), (RANKS, TARGETS[:, :0])],
)
PICKED = "query.take_along_dim(targets[:, :, None], dim=1)"
part.mistakes = {
    "The targets' rows come from the content mask, so they see their answers.": (
        "query.take", "content.take"),
    "The content rows come first.": (f"content, {PICKED}", f"{PICKED}, content"),
    "Only the targets get a row of the query mask.": (PICKED, "query"),
    "You pick the targets' columns. Pick their rows.": ("query.take", "query.mT.take"),
    "Each text of the batch has targets of its own.": (PICKED, "query[:, targets[0]]"),
    "The rows must come in the order of `targets`.": ("targets[:", "targets.sort().values[:"),
}  # fmt: skip

part = add_part(
    XLNetLayer, _layer_cases, build=lambda: (MultiHeadAttention(8, 2), TINY), use=_with_where
)
part.mistakes = {
    "The rows read themselves. Pass the context on.": ("context=context, ", ""),
    "The mask is not passed on.": ("mask=mask", "mask=None"),
    "Pass `**where` on, or the attention will know no positions.": (", **where)", ")"),
    "The activation is GELU, as in BERT.": ("nn.functional.gelu", "torch.relu"),
    "Set the `eps` of both norms to `config.norm_eps`.": ("config.norm_eps", "1e-5"),
    "Use the attention that you are given, and do not build a new one.": (
        "(attention, d", "(type(attention)(d_model, config.heads), d"),
}  # fmt: skip

part = add_part(target_losses, _loss_cases)
LABELS = 'batch["tokens"].gather(1, batch["targets"])'
part.mistakes = {
    "The targets are positions. The labels are the tokens there.": (LABELS, 'batch["targets"]'),
    "A loss is minus the log-probability.": ("-logits", "logits"),
    "The logarithm is missing.": ("log_softmax", "softmax"),
    "Logits are not yet log-probabilities.": (".log_softmax(dim=-1)", ""),
    "Return each target's loss, and not their mean.": ("[..., 0]", ".mean()"),
    "In 16 bits the loss is too coarse. Begin with `logits.float()`.": (".float()", ""),
    "The softmax is taken twice. `cross_entropy` takes it itself.": (
        ".float()", ".float().softmax(dim=-1)"),
}  # fmt: skip
