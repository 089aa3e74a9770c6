"""The one table of sizes. The code that runs is the same at every scale."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from tutorial_lib.errors import CourseError
from tutorial_lib.training.devices import pick_device
from tutorial_lib.training.plan import Plan
from tutorial_lib.training.schedules import triangle

SCALES = ("quick", "laptop", "gpu")
Config = TypeVar("Config")


@dataclass(frozen=True)
class Size:
    steps: int
    batch: int  # examples; for translation, tokens on each side; in pretraining, tokens
    rate: float  # the learning rate at its peak
    warmup: int
    d_model: int = 0  # of a new model
    layers: int = 2
    heads: int = 4
    dropout: float = 0.0
    weight_decay: float = 0.0
    vocab_size: int = 259  # no merges: 3 markers and 256 bytes
    length: int = 0  # the longest example, in the task's own unit
    examples: int | None = None  # how many of the training examples to use; None is all
    held_out: int | None = None  # likewise, of the held-out examples
    model: str = ""  # a published encoder to start from, of which the first `layers` are used
    frozen: int = 0  # how many of those, from the bottom, do not train

    @property
    def d_ff(self) -> int:
        return (2 if self.d_model <= 128 else 4) * self.d_model  # small models save time here

    def config(self, kind: Callable[..., Config], vocab_size: int, **more: int) -> Config:
        """A new model's configuration, of the class `kind`."""
        shape = self.d_model, self.heads, self.d_ff, self.layers
        return kind(vocab_size, *shape, dropout=self.dropout, **more)

    def plan(self, seed: int = 0) -> Plan:
        """The rate climbs to its peak, and falls to 0 at the last step."""
        schedule = triangle(self.rate, self.warmup, self.steps)
        return Plan(self.steps, schedule, weight_decay=self.weight_decay, seed=seed)


MINILM, E5, MBERT = "all-MiniLM-L6-v2", "e5-small-v2", "bert-base-multilingual-cased"

# fmt: off
SIZES: dict[str, dict[str, Size]] = {
    "dates": {
        "quick":  Size(20,  32, 5e-3, 10, d_model=48, layers=1, heads=2, held_out=50),
        "laptop": Size(1300, 32, 8e-3, 60, d_model=48, layers=1, heads=2, held_out=500),
        "gpu":    Size(1300, 32, 8e-3, 60, d_model=48, layers=1, heads=2, held_out=500),
    },
    "copy": {
        "quick":  Size(12,  32, 1e-2, 5,  d_model=64, length=32, held_out=32),
        "laptop": Size(600, 32, 1e-2, 30, d_model=64, length=32, held_out=400),
        "gpu":    Size(600, 64, 1e-2, 30, d_model=64, length=32, held_out=400),
    },
    "reverse": {
        "quick":  Size(20,   64,  4e-3, 10,  d_model=64, length=12, held_out=100),
        "laptop": Size(700,  64,  4e-3, 100, d_model=64, length=12, held_out=1000),
        "gpu":    Size(2000, 128, 4e-3, 100, d_model=64, length=12, held_out=1000),
    },
    "translate": {
        "quick":  Size(150,  500,  5e-3, 30,  d_model=64, layers=1, vocab_size=1000, length=20,
                       examples=2000, held_out=40),
        "laptop": Size(2800, 1000, 4e-3, 250, d_model=128, weight_decay=0.1, vocab_size=4000,
                       length=25),
        "gpu":    Size(8000, 3000, 1.5e-3, 800, d_model=256, layers=3, dropout=0.2,
                       weight_decay=0.1, vocab_size=6000, length=40),
    },
    "next_token": {
        "quick":  Size(20,   8,  3e-3, 5,   d_model=64, vocab_size=500, length=64, examples=500,
                       held_out=10),
        "laptop": Size(4000, 16, 4e-3, 200, d_model=128, weight_decay=0.1, vocab_size=1000,
                       length=64, held_out=100),
        "gpu":    Size(4000, 48, 2e-3, 200, d_model=256, layers=4, dropout=0.2, weight_decay=0.1,
                       vocab_size=1000, length=64, held_out=100),
    },
    "mlm": {
        "quick":  Size(40,    512,  2e-3, 10,  d_model=64, vocab_size=500, length=32,
                       examples=2000, held_out=60),
        "laptop": Size(5000,  1024, 2e-3, 100, d_model=128, vocab_size=2000, length=32),
        "gpu":    Size(12000, 4096, 1e-3, 400, d_model=256, layers=4, dropout=0.1,
                       vocab_size=4000, length=64),
    },
    "cloze": {  # nothing is trained: only the number of questions differs
        "quick":  Size(0, 1, 0.0, 0, held_out=8),
        "laptop": Size(0, 1, 0.0, 0, held_out=400),
        "gpu":    Size(0, 1, 0.0, 0, held_out=400),
    },
    "classify": {
        "quick":  Size(12,   8,  1e-4, 2,   model=E5, layers=2, length=64, examples=300,
                       held_out=40),
        "laptop": Size(200,  16, 1e-4, 20,  model=E5, layers=12, length=128),
        "gpu":    Size(800,  32, 5e-5, 80,  model=E5, layers=12, dropout=0.1, length=256),
    },
    "experiment": {  # lesson 08's comparisons
        "quick":  Size(4,   8,  1e-4, 1,  model=MINILM, layers=1, examples=32, held_out=16),
        "laptop": Size(100, 16, 1e-4, 10, model=MINILM, layers=6, examples=1024, held_out=400),
        "gpu":    Size(500, 16, 1e-4, 50, model=MINILM, layers=6, examples=8192, held_out=800),
    },
    "choice": {
        "quick":  Size(4,    8,  2e-4, 1,   model=MBERT, layers=1, examples=40, held_out=16),
        "laptop": Size(160,  16, 2e-4, 16,  model=MBERT, layers=3, examples=2560),
        "gpu":    Size(1000, 32, 5e-5, 100, model=MBERT, layers=12, dropout=0.1),
    },
    "tag": {
        "quick":  Size(10,   8,  1e-4, 2,   model=MBERT, layers=1, examples=200, held_out=40),
        "laptop": Size(130,  16, 3e-4, 13,  model=MBERT, layers=6, frozen=3, held_out=1500),
        "gpu":    Size(1500, 32, 5e-5, 150, model=MBERT, layers=12, dropout=0.1),
    },
    "span": {
        "quick":  Size(4,   4,  1e-4, 1,  model=MINILM, layers=2, length=96, examples=40,
                       held_out=4),
        "laptop": Size(100, 8,  2e-4, 10, model=MINILM, layers=6, length=96, held_out=500),
        "gpu":    Size(300, 16, 1e-4, 30, model=MINILM, layers=6, dropout=0.1, length=256,
                       held_out=2000),
    },
    "two_streams": {  # lesson 11's simpler XLNet
        "quick":  Size(40,    512,  2e-3, 10,  d_model=64, vocab_size=500, length=32,
                       examples=2000, held_out=40),
        "laptop": Size(1700,  1024, 3e-3, 100, d_model=128, vocab_size=2000, length=32),
        "gpu":    Size(12000, 4096, 1e-3, 400, d_model=256, layers=4, dropout=0.1,
                       vocab_size=4000, length=64),
    },
    "xlnet_tags": {
        "quick":  Size(5,   8,  1e-3, 2,  examples=50,  held_out=20),
        "laptop": Size(200, 16, 2e-3, 20, examples=500, held_out=1000),
        "gpu":    Size(200, 16, 1e-3, 20, examples=500, held_out=1000),
    },
    "xlnet": {
        "quick":  Size(40,    512,  2e-3, 10,  d_model=64, vocab_size=500, length=32,
                       examples=2000, held_out=60),
        "laptop": Size(2000,  1024, 3e-3, 100, d_model=128, vocab_size=2000, length=32),
        "gpu":    Size(10000, 4096, 1e-3, 400, d_model=256, layers=4, dropout=0.1,
                       vocab_size=4000, length=64),
    },
    "transe": {  # `d_model` is the width of an entity's vector
        "quick":  Size(20,   2048,  0.04,  5,  d_model=16, held_out=20),
        "laptop": Size(1700, 8192,  0.008, 10, d_model=100),
        "gpu":    Size(6000, 16384, 0.005, 10, d_model=200),
    },
    "entity_vectors": {  # the narrower TransE of lessons 13 and 14
        "quick":  Size(20,   2048,  0.04, 5,  d_model=16, held_out=20),
        "laptop": Size(700,  16384, 0.04, 10, d_model=48),
        "gpu":    Size(6000, 65536, 0.02, 10, d_model=100),
    },
    "ernie": {  # `layers` become aggregators. `examples` are documents, and `held_out` batches
        "quick":  Size(4,    8,  5e-4, 1,   model=MINILM, length=32, examples=4, held_out=1),
        "laptop": Size(240,  16, 5e-4, 20,  model=MINILM, length=32, examples=90, held_out=25),
        "gpu":    Size(2000, 64, 5e-4, 100, model=MINILM, layers=3, length=64, held_out=25),
    },
    "typing": {
        "quick":  Size(4,   8,  1e-3, 1,  examples=64, held_out=40),
        "laptop": Size(250, 16, 1e-3, 25, examples=4000),
        "gpu":    Size(800, 32, 5e-4, 80, examples=12800),
    },
    "relations": {
        "quick":  Size(4,   8,  1e-3, 1, examples=64, held_out=24),
        "laptop": Size(128, 16, 1e-3, 12),
        "gpu":    Size(256, 16, 5e-4, 25),
    },
    "pmlm": {
        "quick":  Size(30,    256,  3e-3, 10,  d_model=64, vocab_size=400, length=32,
                       examples=100, held_out=20),
        "laptop": Size(2100,  512,  3e-3, 100, d_model=128, vocab_size=1000, length=32,
                       examples=2500),
        "gpu":    Size(12000, 4096, 1e-3, 400, d_model=256, layers=4, dropout=0.1,
                       vocab_size=2000, length=64),
    },
    "topics": {
        "quick":  Size(4,   8,  1e-3, 1,  examples=40, held_out=20),
        "laptop": Size(120, 16, 2e-3, 12, examples=1000),
        "gpu":    Size(300, 16, 5e-4, 30, examples=1000),
    },
    "capitals": {
        "quick":  Size(4,  8,  2e-3, 1,  examples=20, held_out=20),
        "laptop": Size(60, 16, 2e-3, 10, examples=100),
        "gpu":    Size(60, 16, 1e-3, 10, examples=100),
    },
    "own_writer": {  # `examples` and `held_out` hold for all of lesson 16's headlines
        "quick":  Size(6,    4,  2e-3, 1,   length=24, examples=100, held_out=6),
        "laptop": Size(160,  12, 2e-3, 16,  length=40),
        "gpu":    Size(3000, 32, 1e-3, 200, length=96),
    },
    "questions": {
        "quick":  Size(2,   4,  4e-4, 1,  frozen=5, length=16, examples=20, held_out=3),
        "laptop": Size(150, 8,  6e-4, 15, frozen=3, length=28, held_out=100),
        "gpu":    Size(300, 16, 3e-4, 30, length=64),
    },
    "seq2seq": {  # `length` is the source's
        "quick":  Size(4,    4,  7e-4, 1,   model=MINILM, frozen=5, length=16, examples=100,
                       held_out=6),
        "laptop": Size(400,  12, 1e-3, 40,  model=MINILM, frozen=2, length=28),
        "gpu":    Size(1500, 32, 4e-4, 150, model=MINILM, dropout=0.1, length=96),
    },
    "contest": {  # `steps` of masked words are the budget. Other objectives get as many FLOPs
        "quick":  Size(24,   256,  3e-3, 4,   d_model=64, vocab_size=400, length=32,
                       examples=1000),
        "laptop": Size(500,  1024, 3e-3, 50,  d_model=128, vocab_size=2000, length=32),
        "gpu":    Size(4000, 4096, 1e-3, 200, d_model=256, layers=4, dropout=0.1,
                       vocab_size=4000, length=64),
    },
    "exam": {  # lesson 17's three tasks. `examples` are tagged sentences
        "quick":  Size(4,   8,  1e-3, 1,  examples=40,  held_out=100),
        "laptop": Size(120, 16, 2e-3, 12, examples=500, held_out=4000),
        "gpu":    Size(200, 16, 5e-4, 20, examples=500),
    },
    "scaling": {  # lesson 18 times this model. `steps` and `rate` are for a tiny one
        "quick":  Size(6,   256,  1e-2, 0, d_model=64, vocab_size=400, length=32, examples=300),
        "laptop": Size(120, 2048, 3e-3, 0, d_model=256, layers=4, vocab_size=8000, length=64,
                       examples=8000),
        "gpu":    Size(300, 4096, 3e-3, 0, d_model=512, layers=8, heads=8, vocab_size=8000,
                       length=128, examples=8000),
    },
    "heads": {  # lesson 10 trains nothing. `layers` is how many, from the top, it ablates by head
        "quick":  Size(0, 4,  0.0, 0, layers=1,  length=24, examples=1, held_out=4),
        "laptop": Size(0, 64, 0.0, 0, layers=12, length=24, examples=8, held_out=150),
        "gpu":    Size(0, 64, 0.0, 0, layers=12, length=24, examples=8, held_out=150),
    },
}
# fmt: on
SIZES["long_contest"] = {s: replace(z, steps=5 * z.steps) for s, z in SIZES["contest"].items()}


def current_scale(chosen: str | None = None) -> str:
    """`chosen`, or else COURSE_SCALE, or else gpu with CUDA and laptop without."""
    scale = chosen or os.environ.get("COURSE_SCALE")
    if not scale:
        return "gpu" if pick_device().type == "cuda" else "laptop"
    if scale not in SCALES:
        raise CourseError(f"There is no scale {scale!r}. Choose from {', '.join(SCALES)}.")
    return scale


def size_of(task: str, scale: str | None = None) -> Size:
    return SIZES[task][current_scale(scale)]
