"""Lesson 02: its sizes, the layers that it compares attention with, figures and checks."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.benchmark import Timer
from torch.utils.flop_counter import FlopCounterMode

from tutorial_lib.checks import add_part, floats
from tutorial_lib.core import MultiHeadAttention, causal_mask, merge_heads, wrapped_attention
from tutorial_lib.core.attention import attention, masked_softmax, split_heads
from tutorial_lib.training import Size, Sizes
from tutorial_lib.viz import style
from tutorial_lib.viz.boxes import Canvas
from tutorial_lib.viz.charts import chart, finish_chart
from tutorial_lib.viz.style import BLUE, GREEN, GREY, ORANGE, RED, Picture

SIZES = Sizes(
    quick=Size(12, 1e-2, 5, batch=32, d_model=64, length=32, held_out=32),
    laptop=Size(600, 1e-2, 30, batch=32, d_model=64, length=32, held_out=400),
)  # fmt: skip


PRODUCTS = {"linear", "matmul", "conv1d"}


class Cost(NamedTuple):
    multiplications: int
    products: int  # calls to a matrix product or a convolution


class _CountProducts(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += func.__name__ in PRODUCTS
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def count_work(layer: Callable[[Tensor], Tensor], x: Tensor) -> Cost:
    with FlopCounterMode(display=False) as flops, _CountProducts() as products:
        layer(x)
    return Cost(flops.get_total_flops() // 2, products.count)  # torch counts the additions too


class Recurrence(nn.Module):
    """The plainest recurrent layer: state = tanh(A input + B previous state)."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(d, d), nn.Linear(d, d)

    def forward(self, x: Tensor) -> Tensor:
        states = [torch.zeros_like(x[:, 0])]
        for projected in self.from_input(x).unbind(dim=1):
            states.append(torch.tanh(projected + self.from_state(states[-1])))
        return torch.stack(states[1:], dim=1)


class Convolution(nn.Module):
    """Each output mixes `k` neighbours. A separable one mixes positions, and then channels."""

    def __init__(self, d: int, k: int, separable: bool = False) -> None:
        super().__init__()
        self.across_positions = nn.Conv1d(d, d, k, padding="same", groups=d if separable else 1)
        self.across_channels = nn.Linear(d, d) if separable else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.across_channels(self.across_positions(x.mT).mT)


@torch.no_grad()
def milliseconds(layer: Callable[[Tensor], Tensor], x: Tensor) -> float:
    timer = Timer("layer(x)", globals={"layer": layer, "x": x}, num_threads=torch.get_num_threads())
    return 1000 * timer.blocked_autorange(min_run_time=0.1).median


def torch_weights(ours: Any, prefix: str = "") -> dict[str, Tensor]:
    """torch keeps the query, key and value projections in one matrix."""
    weights = {}
    for kind in ("weight", "bias"):
        parts = [getattr(linear, kind) for linear in (ours.query, ours.key, ours.value)]
        weights[f"{prefix}in_proj_{kind}"] = torch.cat(parts)
        weights[f"{prefix}out_proj.{kind}"] = getattr(ours.output, kind)
    return weights


def torch_attention(ours: Any) -> nn.MultiheadAttention:
    """torch's own multi-head attention, holding a copy of our layer's weights."""
    theirs = nn.MultiheadAttention(ours.query.in_features, ours.heads, batch_first=True)
    theirs.load_state_dict(torch_weights(ours))
    return theirs.eval()


def draw_bottleneck(with_attention: bool = False) -> Picture:
    canvas, word = Canvas(), "crane"
    reader = [canvas.box(0.66 * i, 0, "", BLUE, 0.4, 0.36) for i in range(len(word))]
    writer = [canvas.box(4.1 + 0.66 * i, 0, "", GREEN, 0.4, 0.36) for i in range(len(word))]
    for box, symbol in zip(reader + writer, [*word, "start", *word[:-1]], strict=True):
        canvas.text(box.top[0], -0.52, symbol)
        canvas.arrow((box.top[0], -0.42), box.bottom)
    for box, symbol in zip(writer, word, strict=True):
        canvas.arrow(box.top, (box.top[0], 0.42))
        canvas.text(box.top[0], 0.53, symbol, weight="bold")
    canvas.chain(*reader, *writer)
    canvas.chain(reader[-1], writer[0], colour=RED, width=2.2)
    canvas.text(3.37, 0.2, "one vector", color=RED)
    canvas.text(1.32, -0.82, "the encoder reads", color=BLUE, weight="bold")
    canvas.text(5.42, -0.82, "the decoder writes", color=GREEN, weight="bold")
    alt = "A chain of encoder states reads 'crane' and hands one vector to a chain that writes it."
    if with_attention:
        average = canvas.box(1.32, 1.05, "weighted average", ORANGE)
        for index, box in enumerate(reader):
            end = (1.32 + 0.2 * (index - 2), average.bottom[1])
            canvas.arrow(box.top, end, colour=ORANGE, width=3 if index == 2 else 0.7)
        canvas.arrow(average.right, (5.42, 1.05), (5.42, 0.66), colour=ORANGE, width=1.6)
        canvas.text(3.7, 1.19, "new weights for every letter written")
        alt += " To write 'a', the decoder also gets an average of all states, mostly that of 'a'."
    return canvas.finish(alt)


def draw_multi_head() -> Picture:
    canvas, heights = Canvas(), (0.75, 0.25, -0.25, -0.75)
    source = canvas.box(0, 0, "x", GREY, 0.4)
    for y, name in ((0.6, "query"), (0, "key"), (-0.6, "value")):
        projection = canvas.box(1.15, y, f"Linear: {name}", BLUE, 1.1)
        canvas.chain(source, projection)
        for head_y in heights:
            canvas.arrow(projection.right, (2.6, head_y + y / 8), colour=style.FAINT, tip="-")
    joined = canvas.box(5.15, 0, "side\nby\nside", GREY, 0.55, 1.82)
    for index, y in enumerate(heights):
        head = canvas.box(3.45, y, f"attention, head {index}", ORANGE, 1.7)
        canvas.arrow(head.right, (joined.left[0], y))
    output = canvas.box(6.4, 0, "Linear: output", BLUE, 1.15)
    canvas.chain(joined, output)
    canvas.arrow(output.right, (7.3, 0))
    canvas.text(-0.65, -1.15, "width:", color=GREY)
    for x in (0, 1.15, 3.45, 5.15, 6.4):
        canvas.text(x, -1.15, "d_model / 4 each" if x == 3.45 else "d_model", color=GREY)
    return canvas.finish(
        "Three linear layers make queries, keys and values. Each is cut into four slices, one for "
        "each head. The heads' results are laid side by side and pass through an output layer."
    )


@style.styled
def draw_vectors(arrows: Mapping, picked: Mapping, *, axes_names: list[str], alt: str) -> Picture:
    """Two-dimensional vectors as arrows, with the `picked` ones in another colour."""
    axes = chart(4.4, 3.8, axes_names[0], axes_names[1], grid="both")
    for label, vector in {**arrows, **picked}.items():
        tip, colour = style.as_array(vector).tolist(), ORANGE if label in picked else BLUE
        look = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tip, (0, 0), arrowprops=look)
        axes.annotate(label, tip, (4, 4), textcoords="offset points")
        axes.update_datalim([tip, (0, 0)])
    axes.set(xmargin=0.15, ymargin=0.15, aspect="equal")
    return finish_chart(axes, alt)


UNEVEN = torch.tensor([[True, False, True], [True, True, False], [False, False, True]])
BLIND = torch.tensor([[False, False], [True, True]])  # the first query may see nothing


def _attention_cases() -> list[tuple]:
    # As many queries as keys at first, so that a wrong axis gives numbers and not an exception.
    return [
        (floats(3, 8), floats(3, 8), floats(3, 6)),
        (floats(2, 3, 4, 8), floats(2, 3, 5, 8), floats(2, 3, 5, 6)),
        (floats(3, 8), floats(3, 8), floats(3, 6), UNEVEN),
        (floats(2, 3, 8), floats(1, 3, 8), floats(3, 6), None, floats(3, 3)),
        (floats(2, 2, 8), floats(2, 2, 8), floats(2, 2, 6), BLIND, floats(2, 2, 2)),
        (*torch.ones(3, 2, 4, dtype=torch.float16), BLIND),
    ]


def _heads_cases() -> list[tuple]:
    real = torch.tensor([[[True, True, True]], [[True, True, False]]])
    return [
        (floats(2, 3, 8), None, None, None),
        (floats(2, 3, 8), floats(2, 3, 8), None, None),
        (floats(2, 3, 8), None, real, None),
        (floats(2, 3, 8), None, UNEVEN, floats(4, 3, 3)),
        (floats(2, 5, 8), floats(1, 3, 8), real[1:], None),  # one context for the whole batch
    ]


def plain_and_wrapped(layer: nn.Module, *inputs: Tensor | None) -> tuple:
    """Views and caches put another function in `attend`."""
    with wrapped_attention(layer, lambda attend: lambda *a, **named: 2 * attend(*a, **named)):
        doubled = layer(*inputs)
    return layer(*inputs), doubled


part = add_part(causal_mask, lambda: [(n, torch.device("cpu")) for n in (3, 1, 6)])
part.mistakes = {
    "The mask is inverted. True means 'may see'.": ("<=", ">"),
    "The mask is transposed, so queries see the future. Rows are queries.": ("<=", ">="),
    "The diagonal is missing: a token may see itself.": ("<=", "<"),
}

part = add_part(
    masked_softmax,
    lambda: [
        (floats(3, 3), UNEVEN),
        (floats(2, 4, 4), None),
        (floats(2, 2, 2), BLIND),
        (torch.zeros(2, 2, dtype=torch.float16), BLIND),
    ],
)
LOWEST = "torch.finfo(scores.dtype).min"
part.mistakes = {
    "The mask is inverted. True means 'may see', so hide the cells that are False.": (
        "    weights =", "    mask = ~mask; weights ="),
    "A score of 0 still gets weight, since exp(0) = 1. Hidden scores must be very low.": (
        LOWEST, "0", "weights * mask", "weights"),
    "You zero the weights after the softmax, so rows no longer sum to 1. Mask the scores too.": (
        LOWEST, "scores"),
    "The softmax runs along the wrong axis. The keys are the last one.": ("dim=-1", "dim=-2"),
    "A row of nothing but -inf gives NaN. Its weights should be 0.": (LOWEST, "-math.inf"),
    "A row that may see nothing now sees everything evenly. Make its weights 0.": (
        "weights * mask", "weights"),
}  # fmt: skip

part = add_part(attention, _attention_cases)
SCALE = "math.sqrt(q.shape[-1])"
part.mistakes = {
    "The scores are not scaled. Divide them by sqrt(d_k).": (SCALE, "1"),
    "You divide by d_k. Divide by its square root.": (SCALE, "q.shape[-1]"),
    "You multiply by sqrt(d_k). Divide by it.": ("/ math", "* math"),
    "d_k is the width of one key, not the number of keys.": ("q.shape[-1]", "k.shape[-2]"),
    "d_k is the width of the keys, not of the values.": ("q.shape[-1]", "v.shape[-1]"),
    "The softmax runs along the wrong axis. The keys are the last one.": (
        "masked_softmax(scores, mask)", "scores.softmax(-2)"),
    "The softmax is missing.": ("masked_softmax(scores, mask)", "scores"),
    "Queries and keys are swapped. Rows of the scores are queries.": ("q @ k.", "k @ q."),
    "These are the weights. Go on to multiply them by the values.": (" @ v", ""),
    "The mask is not used.": ("(scores, mask)", "(scores, None)"),
    "The bias is not used.": ("scores + bias", "scores"),
    "Add the bias after the scaling, not before.": ("+ bias", f"+ bias / {SCALE}"),
}  # fmt: skip

part = add_part(split_heads, lambda: [(floats(2, 3, 8), 4), (floats(5, 6), 2)])
CUT = "x.unflatten(-1, (heads, -1))"
part.mistakes = {
    "The shape is right, but reshaping straight to it mixes different tokens' numbers. "
    "Cut the last axis first, then swap two axes.": (
        f"{CUT}.transpose(-3, -2)", "x.reshape(len(x), heads, x.shape[1], -1)"),
    "The cut is right. Now move the head axis in front of the length.": (".transpose(-3, -2)", ""),
    "Each head should get neighbouring columns: cut into (heads, d_k), in that order.": (
        CUT, "x.unflatten(-1, (-1, heads)).mT"),
    "There may be no batch axis. Count the axes from the end.": ("(-3, -2)", "(1, 2)"),
}  # fmt: skip

part = add_part(merge_heads, lambda: [(floats(2, 4, 3, 2),), (floats(2, 5, 3),)])
part.mistakes = {
    "The shape is right, but tokens are mixed up. Swap the head and the length first.": (
        ".transpose(-3, -2).flatten(-2)", ".reshape(len(x), x.shape[-2], -1)"),
    "The axes are in order. Now join the last two.": (".flatten(-2)", ""),
    "Each head's numbers should stay together, head 0's first.": (".flatten", ".mT.flatten"),
    "There may be no batch axis. Count the axes from the end.": ("(-3, -2)", "(1, 2)"),
}  # fmt: skip

part = add_part(
    MultiHeadAttention,
    _heads_cases,
    build=lambda: (8, 4),
    use=plain_and_wrapped,
    needs=["heads", "attend"],
)
part.mistakes = {
    "The keys and the values come from the context, if there is one.": ("(context)", "(x)"),
    "The values come from the context too.": ("value(context)", "value(x)"),
    "The output layer is not applied.": ("self.output(merge", "(merge"),
    "The mask needs an axis for the heads, third from the end.": (".unsqueeze(-3)", ""),
    "A mask may lack the batch axis, so count the new axis from the end.": ("ze(-3)", "ze(1)"),
    "The mask is not passed on.": ("v, mask, bias", "v, None, bias"),
    "The bias is not passed on.": ("mask, bias)", "mask, None)"),
    "Call `self.attend`, not `attention`, or no view could watch.": ("self.attend(", "attention("),
}
