"""The same work, done by our model and by the one in transformers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.lessons.references import xlnet_inputs
from tutorial_lib.models import gpt
from tutorial_lib.models.bert.model import Bert, BertConfig
from tutorial_lib.models.finetuning import IGNORE
from tutorial_lib.models.gpt_inference import continue_all
from tutorial_lib.speed import specimens
from tutorial_lib.speed.specimens import Prepared, Shape
from tutorial_lib.training import Plan, Trainer
from tutorial_lib.training.devices import pick_device, training_dtype
from tutorial_lib.training.measuring import Work
from tutorial_lib.training.speedups import fused

NEVER = -1  # as an end token, so that both sides write equally much


class Runner(NamedTuple):
    model: nn.Module
    work: Work


Race = tuple[Runner, Runner]  # ours, and theirs


class TheirLoss(Objective):
    """A model from transformers works out its own mean loss."""

    def __init__(self, inputs: Batch, **options: Any) -> None:
        self.inputs, self.options = inputs, options

    def batch(self, step: int) -> Batch:
        return self.inputs

    def losses(self, model: Any, batch: Batch) -> dict[str, Loss]:
        return {"loss": Loss(model(**batch, **self.options).loss, 1)}


def training(model: nn.Module, objective: Objective, **options: Any) -> Runner:
    """One update. Both sides use our loop, and so the same optimiser, clipping and precision."""
    trainer = Trainer(model.train(), objective, Plan(steps=1, rate=1e-4), **options)

    def step() -> None:
        trainer.take_step()
        model.zero_grad()  # so that every step has to find room for its own gradients

    return Runner(model, step)


def inference(model: nn.Module, call: Callable[[], Any]) -> Runner:
    device = pick_device()
    model.to(device, training_dtype(device)).eval()

    def work() -> Any:
        with torch.inference_mode(), fused(model):
            return call()

    return Runner(model, work)


def _their_bert(shape: Shape, positions: int) -> Any:
    from transformers import BertConfig as TheirConfig

    return TheirConfig(
        vocab_size=shape.vocab_size,
        hidden_size=shape.d_model,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        intermediate_size=shape.d_ff,
        max_position_embeddings=positions,
        hidden_dropout_prob=shape.dropout,
        attention_probs_dropout_prob=0.0,  # ours has none there
        attn_implementation="sdpa",
    )


def masked_words(shape: Shape) -> Race:
    from transformers import BertForMaskedLM

    model, objective = specimens.masked_words(shape)
    batch = objective.hide(shape.tokens(shape.rows, shape.length - 2))
    labels = torch.full_like(batch["tokens"], IGNORE)
    labels[batch["rows"], batch["columns"]] = batch["labels"]
    theirs = BertForMaskedLM(_their_bert(shape, shape.length))
    their_loss = TheirLoss({"input_ids": batch["tokens"], "labels": labels})
    return training(model, Prepared(objective, batch)), training(theirs, their_loss)


def permutation(shape: Shape) -> Race:
    from transformers import XLNetConfig, XLNetLMHeadModel

    model, objective = specimens.permuted_words(shape)
    batch, sizes = objective.batch(0), {"n_layer": shape.layers, "n_head": shape.heads}
    sizes |= {"vocab_size": shape.vocab_size, "d_model": shape.d_model, "d_inner": shape.d_ff}
    theirs = XLNetLMHeadModel(XLNetConfig(**sizes, dropout=shape.dropout))
    inputs = {"input_ids": batch["tokens"], "labels": batch["tokens"].gather(1, batch["targets"])}
    their_loss = TheirLoss(inputs | xlnet_inputs(batch["mask"], batch["targets"]), use_mems=False)
    return training(model, Prepared(objective, batch)), training(theirs, their_loss)


def generation(shape: Shape) -> Race:
    """Each row has a prompt of a quarter of the length, and is continued greedily to the end."""
    from transformers import GPT2Config, GPT2LMHeadModel

    ours = gpt.GPT(shape.config(gpt.GPTConfig, max_length=shape.length))
    sizes = {"n_embd": shape.d_model, "n_layer": shape.layers, "n_head": shape.heads}
    sizes |= {"vocab_size": shape.vocab_size, "n_positions": shape.length, "n_inner": shape.d_ff}
    fastest = {"activation_function": "gelu_pytorch_tanh", "attn_implementation": "sdpa"}
    theirs = GPT2LMHeadModel(GPT2Config(**sizes, **fastest, bos_token_id=None, eos_token_id=None))
    prompts = shape.tokens(shape.rows, shape.length // 4).to(pick_device())
    new = shape.length - prompts.shape[1]
    options = {"attention_mask": torch.ones_like(prompts), "do_sample": False, "pad_token_id": 0}
    return (
        inference(ours, partial(continue_all, ours, prompts, new, NEVER)),
        inference(theirs, partial(theirs.generate, prompts, max_new_tokens=new, **options)),
    )


def encoding(shape: Shape, padded: bool = False) -> Race:
    """If `padded`, the rows' real lengths run from half of the batch's length to all of it."""
    from transformers import BertModel

    ours = Bert(shape.config(BertConfig))
    theirs = BertModel(_their_bert(shape, ours.config.max_length), add_pooling_layer=False)
    tokens = shape.tokens(shape.rows, shape.length).to(pick_device())
    lengths = torch.linspace(shape.length, shape.length // 2, shape.rows)
    real = (torch.arange(shape.length) < lengths[:, None]).to(tokens.device)
    return (
        inference(ours, partial(ours, tokens, mask=real[:, None] if padded else None)),
        inference(theirs, partial(theirs, tokens, attention_mask=real if padded else None)),
    )
