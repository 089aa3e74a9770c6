"""GPT-2's published names for its weights, and ours."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.errors import CourseError
from tutorial_lib.pretrained.weights import require_built_in, require_names


def gpt2_names(layers: int) -> dict[str, list[str]]:
    """Each published tensor, and the tensors of ours that it holds side by side."""
    attn, mlp = "self_attention.sublayer", "feed_forward.sublayer"
    in_each_layer = {
        "ln_1": ["self_attention.norm"],
        "attn.c_attn": [f"{attn}.query", f"{attn}.key", f"{attn}.value"],
        "attn.c_proj": [f"{attn}.output"],
        "ln_2": ["feed_forward.norm"],
        "mlp.c_fc": [f"{mlp}.expand"],
        "mlp.c_proj": [f"{mlp}.contract"],
    }
    names = {"wte.weight": ["tokens.weight"], "wpe.weight": ["positions.weight"]}
    for kind in ("weight", "bias"):
        names[f"ln_f.{kind}"] = [f"norm.{kind}"]
        for i in range(layers):
            for theirs, ours in in_each_layer.items():
                names[f"h.{i}.{theirs}.{kind}"] = [f"layers.{i}.{name}.{kind}" for name in ours]
    return names


def from_gpt2(published: Mapping[str, Tensor], layers: int) -> dict[str, Tensor]:
    """Rename, transpose and split the published tensors to fit our GPT."""
    weights: dict[str, Tensor] = {}
    for theirs, ours in gpt2_names(layers).items():
        tensor = published[theirs]
        if ".c_" in theirs:  # stored as (in, out), where nn.Linear has (out, in)
            tensor = tensor.t()
        weights.update(zip(ours, tensor.chunk(len(ours)), strict=True))
    return weights


def checked_gpt2(published: Mapping[str, Tensor], layers: int, origin: str) -> dict[str, Tensor]:
    """A checkpoint's weights, less the stored masks and the copy of the tied matrix."""
    weights = {
        name.removeprefix("transformer."): tensor
        for name, tensor in published.items()
        if not name.endswith((".attn.bias", ".attn.masked_bias"))
    }
    head = weights.pop("lm_head.weight", None)
    require_names(weights, gpt2_names(layers), origin)
    if head is not None and not torch.equal(head, weights["wte.weight"]):
        raise CourseError(f"{origin} has an lm_head.weight that is not tied to its embeddings.")
    return weights


def gpt2_settings(published: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The arguments of `GPTConfig`, from a published config.json."""
    built_in = {
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    }
    require_built_in(published, built_in, origin)
    d_model = published.get("n_embd", 768)
    return {
        "vocab_size": published.get("vocab_size", 50_257),
        "d_model": d_model,
        "heads": published.get("n_head", 12),
        "d_ff": published.get("n_inner") or 4 * d_model,
        "layers": published.get("n_layer", 12),
        "max_length": published.get("n_positions", 1024),
        "dropout": published.get("resid_pdrop", 0.1),
    }
