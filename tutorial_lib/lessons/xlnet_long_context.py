"""Lesson 12: its sizes, transformers' XLNet to compare with, figures and checks."""

from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_part, floats
from tutorial_lib.families.xlnet import XLNET_KEYS
from tutorial_lib.lessons.attention import plain_and_wrapped
from tutorial_lib.models.xlnet.model import RelativeAttention, TwoStreams, looked_up, relations
from tutorial_lib.models.xlnet.objective import latest
from tutorial_lib.models.xlnet.streams import XLNetConfig, context_first, stream_mask
from tutorial_lib.training import Size, Sizes
from tutorial_lib.viz.boxes import Canvas
from tutorial_lib.viz.style import BLUE, GREY, ORANGE, Picture

RECALL = Sizes(  # of the generated stories
    quick=Size(3, 5e-3, 1, batch=4, d_model=48, held_out=40),
    laptop=Size(700, 8e-3, 20, batch=32, d_model=48, held_out=1000),
)
TAGGING = Sizes(
    quick=Size(5, 1e-3, 2, batch=8, examples=50, held_out=20),
    laptop=Size(200, 2e-3, 20, batch=16, examples=500, held_out=1000),
)  # fmt: skip


def random_xlnet(config: Any, kind: str = "XLNetLMHeadModel", **options: Any) -> Any:
    """transformers' XLNet of the same shape, with every weight large and random."""
    import transformers

    settings = {theirs: getattr(config, ours) for ours, theirs in XLNET_KEYS.items()}
    model = getattr(transformers, kind)(transformers.XLNetConfig(**settings, **options))
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))  # zeros and ones would hide mistakes
    return model.eval()


def xlnet_inputs(mask: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Our mask and targets as transformers wants them. It has one mask, in which 1 is hidden."""
    length = mask.shape[-1]
    rows = targets[:, :, None].expand(-1, -1, length)
    one_mask = mask[:, :length].scatter(1, rows, mask[:, length:])  # it adds the diagonal itself
    mapping = nn.functional.one_hot(targets, length)
    return {"perm_mask": (~one_mask).float(), "target_mapping": mapping.float()}


def draw_recurrence() -> Picture:
    """What the last window's top layer depends on, if the memory holds one window."""
    windows, layers, length = 3, 2, 4
    canvas, pitch, rise = Canvas(), 0.42, 0.7

    def x_of(window: int, position: float) -> float:
        return (window * (length + 1) + position) * pitch

    for window in range(windows):
        canvas.text(x_of(window, (length - 1) / 2), -0.35, f"window {window}", color=GREY)
        for level in range(layers + 1):
            reached = windows - 1 - window <= layers - level
            colour = GREY if not reached else BLUE if window == windows - 1 else ORANGE
            middle = x_of(window, (length - 1) / 2)
            box = canvas.box(middle, level * rise, "", colour, length * pitch, 0.24, strength=0.4)
            if level and reached:
                canvas.arrow((middle, (level - 1) * rise + 0.12), box.bottom, colour=colour)
            if level and reached and window:
                start = x_of(window - 1, (length - 1) / 2), (level - 1) * rise + 0.12
                canvas.arrow(start, (middle - 0.3, box.bottom[1]), colour=ORANGE)
    for level in range(layers + 1):
        name = f"layer {level - 1}" if level else "embedding"
        canvas.text(-0.35, level * rise, name, ha="right", color=GREY)
    canvas.text(x_of(0, 1.5), layers * rise + 0.35, "memory: read, not trained", color=ORANGE)
    return canvas.finish(
        "Each layer reads the layer below in its own window and in the one before, so each layer "
        "reaches one window further back."
    )


SEGMENTS = torch.tensor([[0, 1, 1], [1, 0, 2]])
TARGETS = torch.tensor([[2, 0], [1, 2]])


def _places(remembered: int, targets: int) -> tuple[Tensor, Tensor, Tensor]:
    """What `relations` is given for two windows of three tokens, the second of them reversed."""
    return torch.tensor([[1], [-1]]) * torch.arange(remembered + 3), SEGMENTS, TARGETS[:, :targets]


def _relation_cases() -> list[tuple]:
    first_stands_last = torch.tensor([[3, 1, 2]]), SEGMENTS[:1], TARGETS[:1]
    return [_places(0, 0), _places(0, 2), _places(2, 2), first_stands_last]


def _attention_cases() -> list[tuple]:
    distance, apart = relations(*_places(2, 2)).values()
    return [
        (floats(2, 5, 8), floats(2, 5, 8), None, distance, None),
        (floats(2, 5, 8), floats(2, 5, 8), distance > 0, distance, apart),
        (floats(2, 5, 8), floats(2, 5, 8), distance[0] > 0, distance, None),
        (floats(2, 1, 8), floats(2, 5, 8), ~apart[:, :1], distance[:, 2:3], apart[:, 2:3]),
    ]


def _stream_cases() -> list[tuple]:
    tokens, memory = torch.tensor([[4, 9, 3], [7, 5, 0]]), torch.randn(2, 2, 2, 8)
    mask, real = stream_mask(context_first(TARGETS, 3), TARGETS), tokens[:, None] > 0
    padded = memory.clone()
    padded[:, 1, 0] = 0
    settings = [  # the mask, the memory and the number of targets
        (mask, None, 2), (None, None, 0), (real, None, 0), (mask, memory, 2), (mask, padded, 2),
        (None, padded, 0), (real, memory, 0), (mask[0], memory, 2), (mask[:1], None, 2),
        (mask, memory[:, :, :0], 2),
    ]  # fmt: skip
    return [
        (tokens, seen, relations(*_places(0 if kept is None else kept.shape[2], count)), kept)
        for seen, kept, count in settings
    ]


part = add_part(relations, _relation_cases)
part.mistakes = {
    "The sign is wrong. Take the row's position minus the key's.": (
        ": row_positions[:, :, None] -", ": -row_positions[:, :, None] +"),
    "Keep the sign, or the model cannot tell left from right.": (
        ": row_positions", ": abs(row_positions", "- positions[:, None, :]",
        "- positions[:, None, :])"),
    "The window's tokens have the last of the positions, after the memory's.": (
        "[:, remembered:]", "[:, : segments.shape[1]]"),
    "`apart` is True where the segments differ.": ("!=", "=="),
    "The memory's segments go in front of the window's.": ("(remembered, 0)", "(0, remembered)"),
}  # fmt: skip

part = add_part(
    looked_up,
    lambda: [
        (floats(1, 1, 2, 4), floats(1, 3, 4), torch.tensor([[[2, 0, 0], [1, 2, 0]]])),
        (floats(2, 3, 4, 6), floats(3, 7, 6), torch.randint(7, (2, 4, 5))),
    ],
)
SCALE = "math.sqrt(q.shape[-1])"
part.mistakes = {
    "The scores are not scaled. Divide them by sqrt(d_k).": (SCALE, "1"),
    "You divide by d_k. Divide by its square root.": (SCALE, "q.shape[-1]"),
    "These are the entries' scores. Now let each key pick its own.": (
        "return scores", "return scores  #"),
    "You have only head 0. `gather` does not broadcast, so expand the index over the heads.": (
        ".expand(*q.shape[:-1], -1)", ""),
}  # fmt: skip

part = add_part(RelativeAttention, _attention_cases, build=lambda: (8, 2), use=plain_and_wrapped)
part.mistakes = {
    "u and v are swapped: u goes with the content, and v with the distance.": (
        "q + self.v, r", "q + self.u, r", "q + self.u, k", "q + self.v, k"),
    "The query that meets the keys is q + u.": ("q + self.u", "q"),
    "The query that meets the distances is q + v.": ("q + self.v", "q"),
    "The query that meets the segments is q + b.": ("q + self.b", "q"),
    "The keys and the values come from the context.": ("(context)", "(x)"),
    "The table's distances run the wrong way.": ("distance + far", "far - distance"),
    "The sinusoids must go through `self.position`.": ("self.position(every", "(every"),
    "The segments' term is missing.": ("apart is not None", "False"),
    "Entry 0 of `s` is for the same segment.": ("apart.long()", "(~apart).long()"),
    "The mask needs an axis for the heads, third from the end.": (".unsqueeze(-3)", ""),
    "Call `self.attend`, not `attention`, or no view could watch.": (
        "self.attend(", "MultiHeadAttention(1, 1).attend("),
    "An index cannot be negative. Shift the distances by the table's reach.": (
        "distance + far", "distance"),
    "u goes into the content's term alone.": (
        "q + self.v", "q + self.u + self.v", "q + self.b", "q + self.u + self.b"),
    "A mask may lack the batch axis. Count from the end.": ("ze(-3)", "ze(1)"),
}  # fmt: skip

part = add_part(latest, lambda: [(floats(2, 1, 5, 3), keep) for keep in (2, 5, 7, 0)])
START = "max(0, memory.shape[2] - keep)"
part.mistakes = {
    "You keep the oldest keys. Keep the latest.": (f"{START} :", ":keep"),
    "With a `keep` of 0 you keep everything, because -0 is 0.": (START, "-keep"),
    "If `keep` is larger than the memory, your start is negative.": ("max(0, ", "("),
    "The keys are the third axis, after the layers and the batch.": ("[:, :, ", "[:, "),
}

part = add_part(
    TwoStreams,
    _stream_cases,
    build=lambda: (XLNetConfig(11, 8, heads=2, d_ff=12, layers=2, dropout=0.25, norm_eps=0.1),),
    use=lambda model, *inputs: model.streams(*inputs),
    needs=["config"],
)
part.mistakes = {
    "Step 1: the rows of h come first, and those of g beneath them.": (
        "[self.embedding(tokens), g]", "[g, self.embedding(tokens)]"),
    "Step 1: dropout is applied to the rows of both streams.": ("self.dropout(torch", "(torch"),
    "Step 3: a remembered key that is all zeros must be hidden.": ("[held,", "[held | True,"),
    "Step 4: the memory is older, so it goes in front of h.": (
        "[memory[depth], h]", "[h, memory[depth]]"),
    "Step 4: each layer has a memory of its own.": ("memory[depth]", "memory[0]"),
    "Step 5: the new memory must be detached.": ("(contexts).detach()", "(contexts)"),
    "Step 5: detach only what you return, and not what the layers read.": (
        ".contiguous()", ".detach()"),
    "Step 5: padding must not be remembered. Use `without_padding`.": (", real)", ", real | True)"),
    "Step 3: a key counts if any entry is not 0, whatever their sum.": (
        "memory.any(dim=(0, 3))", "memory.sum(dim=(0, 3)).gt(0)"),
}  # fmt: skip
