"""Lesson 19: its sizes, stand-ins for weights that cannot be fetched, and the checks."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_part, floats
from tutorial_lib.core import causal_mask
from tutorial_lib.errors import Unavailable
from tutorial_lib.lessons import model_folder
from tutorial_lib.lessons.attention import plain_and_wrapped
from tutorial_lib.lessons.decoder_only import at_once_and_in_two
from tutorial_lib.lessons.masked_language_model import REAL
from tutorial_lib.models import modern
from tutorial_lib.progress import notice
from tutorial_lib.training import Sizes

TEXTS = Sizes(quick=2, laptop=16)  # how many are written for each number of passes
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "[CLS]", "[SEP]", "[MASK]", "[UNK]"]
STAND_INS: dict[str, tuple[str, dict[str, Any]]] = {  # a class of transformers, and its settings
    "gpt2": ("GPT2LMHeadModel", {}),
    "SmolLM2-135M-Instruct": ("LlamaForCausalLM", {"num_key_value_heads": 2}),
    "ModernBERT-base": ("ModernBertForMaskedLM", {"cls_token_id": 3, "sep_token_id": 4}),
}


def save_random(name: str, folder: str, **settings: Any) -> None:
    """A tiny model of the same design, as transformers saves it, with a tokenizer of bytes."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    subwords = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    cutter = Tokenizer(models.BPE({subword: i for i, subword in enumerate(subwords)}, []))
    cutter.pre_tokenizer, cutter.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    cutter.save(f"{folder}/tokenizer.json")
    kind = getattr(transformers, STAND_INS[name][0])
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 4}
    sizes |= {"vocab_size": len(subwords), "intermediate_size": 48, "tie_word_embeddings": True}
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    model = kind(kind.config_class(**sizes | ids | STAND_INS[name][1] | settings))
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))  # zeros and ones would hide mistakes
    model.save_pretrained(folder)


def published(name: str) -> str:
    """The name itself if its weights can be had, or else the folder of a stand-in."""
    try:
        model_folder(name)
    except Unavailable as error:
        notice(f"{error}\nA tiny random model stands in. The proofs hold, but it writes nonsense.")
        folder = tempfile.mkdtemp(prefix="stand-in-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        save_random(name, folder)
        return folder
    return name


def _unmasked(answer: Callable, tokens: Tensor, order: Tensor, per_pass: int) -> dict[str, Any]:
    """Under this model, what a blank gets depends on its place and on all that is filled in."""
    passes = []

    def model(tokens: Tensor) -> Tensor:
        passes.append(1)
        places = torch.arange(tokens.shape[1], device=tokens.device)
        return -nn.functional.one_hot((tokens.sum(1, keepdim=True) + 3 * places) % 11, 11).float()

    filled = answer(model, tokens, order, per_pass, lambda logits: logits.argmin(dim=1))
    return {"tokens": filled, "passes of the model": len(passes)}


part = add_part(
    modern.RMSNorm, lambda: [(floats(2, 3, 4),), (torch.ones(1, 4),)], build=lambda: (4, 0.1)
)
part.mistakes = {
    "The mean is not subtracted any more.": ("x.square().mean(", "x.var(correction=0, "),
    "Take the mean of the squares, and not their sum.": (".mean(", ".sum("),
    "Divide by the root of the mean square.": (".sqrt()", ""),
    "Add `eps` before you take the root.": (" + self.eps).sqrt()", ".sqrt() + self.eps)"),
    "The gain is not applied.": ("self.weight * ", ""),
}
part = add_part(
    modern.GatedFeedForward,
    lambda: [(floats(2, 3, 8),)],
    build=lambda: (8, 12, torch.tanh),
    needs=["activation"],
)
part.mistakes = {
    "The two are multiplied, and not added.": (") * self", ") + self"),
    "The activation goes on `gate`, and not on `expand`.": (
        "gate(x)) * self.expand", "expand(x)) * self.gate"),
    "The activation goes on `gate` alone.": (")) * self.expand(x)", ") * self.expand(x))"),
    "Use the given activation.": ("= activation", "= nn.functional.silu"),
}  # fmt: skip
part = add_part(
    modern.rotate,
    lambda: [(floats(3, 4), torch.arange(3), 100.0), (floats(2, 3, 2, 8), torch.tensor([7, 2]), 9)],
)
part.mistakes = {
    "You turn clockwise. Check the signs of the sines.": ("angles.sin()", "-angles.sin()"),
    "The exponent is -2i / d_k. Yours is half of that.": ("(0, d_k, 2,", "(0, d_k // 2,"),
    "Use the positions that you are given.": ("positions[:,", "torch.arange(len(positions))[:,"),
    "You pair neighbouring columns. Pair column i with column i + d_k / 2.": (
        "x.chunk(2, dim=-1)", "x[..., ::2], x[..., 1::2]"),
    "Use the base that you are given.": ("base **", "10_000 **"),
    "The exponent is negative: later pairs turn more slowly.": ("(-torch", "(torch"),
}  # fmt: skip
part = add_part(
    modern.RotaryAttention,
    lambda: [
        (floats(2, 5, 24), mask, 2 * torch.arange(5)) for mask in (None, causal_mask(5), REAL)
    ],
    build=lambda: (24, 6, 3, 50.0),
    use=plain_and_wrapped,
    needs=["heads", "groups", "base", "attend"],
)
part.mistakes = {
    "Your heads take turns. Neighbours share a group, as `repeat_interleave` arranges.": (
        "repeat_interleave(self.heads // self.groups, dim=-3)", "repeat(1, 2, 1, 1)"),
    "The values are not turned.": ("(q, k, v,", "(q, k, rotate(v, positions, self.base),"),
    "The keys have to be turned too.": ("groups), positions", "groups), 0 * positions"),
    "The mask is not passed on.": ("v, mask,", "v, None,"),
    "The mask needs an axis for the heads, third from the end.": (".unsqueeze(-3)", ""),
    "Call `self.attend`, or no view or cache could work.": ("self.attend(", "attention("),
}  # fmt: skip
part = add_part(
    modern.Llama,
    lambda: [(torch.randint(11, (2, 5)),)],
    build=lambda: (modern.LlamaConfig(11, 16, 4, 12, layers=2, groups=2, base=9),),
    use=at_once_and_in_two,
)
part.mistakes = {
    "There is no causal mask, so each token sees its own answer.": ("(x, mask,", "(x, None,"),
    "The positions have to begin at `start`.": ("arange(start, end,", "arange(end - start,"),
    "The last norm is not applied.": ("self.norm(x)", "x"),
}
part = add_part(
    modern.ModernBert,
    lambda: [(torch.randint(11, (2, 5)), None, mask) for mask in (None, REAL)],
    build=lambda: (modern.ModernBertConfig(11, 8, 2, 12, layers=3, global_every=2, radius=1),),
)
part.mistakes = {
    "Every layer is global in yours.": ("local if depth", "mask if depth"),
    "Every layer is local in yours.": ("else mask,", "else local,"),
    "Layer 0 is global, and so is each whose number `global_every` divides.": (
        "if depth % self", "if (depth + 1) % self"),
    "A global layer must not see the padding.": ("else mask,", "else None,"),
    "A local layer must not see the padding either.": ("window & mask", "window"),
    "The embedding's norm is not applied.": ('self.embedding["norm"]', ""),
    "The last norm is not applied.": ("self.norm(x)", "x"),
}  # fmt: skip
BLANKS = torch.tensor([[[4, 0, 0, 7], [0, 5, 0, 0]], [[2, 1, 3, 0], [3, 0, 2, 1]]])
part = add_part(
    modern.unmask, lambda: [(BLANKS[0], BLANKS[1, :, :3], n) for n in (1, 2, 3)], use=_unmasked
)
part.mistakes = {
    "Each pass has to read what the earlier ones wrote.": (
        "for positions", "given = tokens\n    for positions", "model(tokens)", "model(given)"),
    "Follow the order that you are given.": ("order.split", "order.sort().values.split"),
    "Each pass fills `per_pass` blanks.": ("split(per_pass", "split(1"),
    "Let `pick` choose.": ("pick(logits.flatten(0, 1))", "logits.argmax(-1)"),
}  # fmt: skip
