"""What `course train` has for a large run: the gpu scale, presets, token files and kills."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from toy_files import pretraining, write

import tutorial_lib
from tutorial_lib.data import own
from tutorial_lib.models.bert.model import Bert, BertConfig
from tutorial_lib.models.transformer import Transformer, TransformerConfig
from tutorial_lib.models.unilm.model import UniLM
from tutorial_lib.models.xlnet.model import XLNet
from tutorial_lib.models.xlnet.streams import XLNetConfig
from tutorial_lib.recipes.runner import RECIPES, Request, recipe_for
from tutorial_lib.tools.doctor import write_samples
from tutorial_lib.training.loop import Paused, Trainer
from tutorial_lib.training.team import ProcessGroup

PRESETS = {name: kind for kind in RECIPES for name in kind.presets}
ALWAYS_SAVING = (
    "from tutorial_lib import cli, training; training.loop.CHECKPOINT_SECONDS = -1; cli.main()"
)


@pytest.mark.parametrize(
    ("name", "model", "config", "parameters"),
    [
        ("transformer-base", Transformer, TransformerConfig, 63_082_496),
        ("bert-base", Bert, BertConfig, 109_482_240 - 590_592),  # less the pooler
        ("unilmv2-base", UniLM, BertConfig, 109_482_624 - 590_592),
        ("xlnet-base", XLNet, XLNetConfig, 116_718_336),
        ("roberta-base", Bert, BertConfig, 124_055_040 - 768),  # 512 + 2 rows, and not 514 + 1
    ],
)
def test_a_preset_has_the_published_size(name, model, config, parameters):
    size = PRESETS[name].presets[name].size
    with torch.device("meta"):
        built = model(config(size.vocab_size, size.d_model, size.heads, size.d_ff, size.layers))
    assert sum(p.numel() for p in built.parameters()) == parameters


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("processes", [1, 8])
def test_accumulation_makes_up_the_papers_batch(name, processes):
    size, papers_batch = PRESETS[name].presets[name]
    batch = (size.batch or size.batch_tokens) // 8
    request = Request(preset=name, batch=batch, team=ProcessGroup(0, processes))
    assert recipe_for(PRESETS[name].task, request).batches_per_step * batch == papers_batch


def test_a_preset_trains(course):
    small = "--preset", "bert-base", "--batch", 512, "--accumulate", 1
    course("train", "mlm", *write_samples(Path())["mlm"], *small, "--steps", 1, "--out", "model")
    config = tutorial_lib.load("model")[0].encoder.config
    assert (config.layers, config.d_model, config.max_length) == (12, 768, 512)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "huge"], "transformer-base for translate"),
        (["--preset", "xlnet-base"], "xlnet-base for xlnet"),
        (["--preset", "bert-base", "--init", "a"], "Choose either"),
        (["--batch", 8], "--batch counts tokens"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message, course):
    assert message in course(*pretraining("mlm", 2), *options, status=2)
    assert not Path("model").exists()


def test_a_batch_too_small_for_a_window_is_refused_on_the_lessons_corpus_too(course):
    assert "counts tokens" in course("train", "pmlm", "--batch", 8, "--out", "model", status=2)
    assert not Path("model").exists()


def test_the_token_file_holds_the_training_lines_until_the_run_ends(course, monkeypatch):
    def pause(trainer):
        raise Paused

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run", pause)
        course(*pretraining("mlm", 2), status=130)
    stored = torch.frombuffer(bytearray(Path("model/tokens.bin").read_bytes()), dtype=torch.long)
    course(*pretraining("mlm", 2))
    encode, lines = tutorial_lib.load("model")[1].encode, own.large_text("a.txt")
    assert stored.tolist() == [token for line in lines.whole() for token in encode(line)]
    assert sys.platform == "win32" or not Path("model/tokens.bin").exists()
    write("a.txt", [*Path("a.txt").read_text(encoding="utf-8").split("\n")] * 2)  # same sample
    assert "other settings (text)" in course(
        "train", "mlm", "--data", "a.txt", "--steps", 2, "--out", "model", status=2
    )


def test_a_run_killed_at_random_moments_ends_with_the_same_weights(course):
    arguments, rng = [*map(str, pretraining("xlnet", 60)), "--accumulate", "2"], random.Random(0)
    checkpoint, written = Path("model/checkpoint.safetensors"), 0
    for _ in range(3):
        with subprocess.Popen([sys.executable, "-c", ALWAYS_SAVING, *arguments]) as process:
            while process.poll() is None and not (
                checkpoint.exists() and checkpoint.stat().st_mtime_ns > written
            ):
                time.sleep(0.01)
            time.sleep(0.1 * rng.random())
            process.kill()
        written = checkpoint.stat().st_mtime_ns
    assert not Path("model/config.json").exists()
    course(*arguments)
    course(*arguments, "--out", "whole")
    weights = [tutorial_lib.load(folder)[0].state_dict() for folder in ("model", "whole")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
