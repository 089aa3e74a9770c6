"""The papers' base models: their sizes, steps, batches and learning rates.

The text, the kind of tokenizer and Adam's constants stay the course's.
"""

from dataclasses import dataclass, replace

from tutorial_lib.errors import CourseError
from tutorial_lib.training.scales import Size


@dataclass(frozen=True)
class Preset:
    task: str
    size: Size  # its `batch` is what one device takes at a time
    papers_batch: int  # what one update learns from, in the same unit


_BERT = Size(1_000_000, 8192, 1e-4, 10_000, 768, 12, 12, 0.1, 0.01, vocab_size=30_522, length=512)
_LONGER = replace(_BERT, steps=500_000, rate=6e-4, warmup=24_000)
_TRANSFORMER = Size(100_000, 5000, 7e-4, 4000, 512, 6, 8, 0.1, vocab_size=37_000, length=100)
# The paper gives no schedule for XLNet-base, so this is XLNet-large's.
_XLNET = replace(_LONGER, rate=4e-4, warmup=40_000, vocab_size=32_000)
# One pass over 4.5 billion pieces. The warm-up is ours. `layers` become aggregators.
_ERNIE = Size(34_000, 32, 5e-5, 3400, layers=6, length=256, held_out=25, model="bert-base-uncased")

PRESETS = {
    "transformer-base": Preset("translate", _TRANSFORMER, 25_000),
    "bert-base": Preset("mlm", _BERT, 256 * 512),
    "roberta-base": Preset("mlm", replace(_LONGER, vocab_size=50_265), 8192 * 512),
    "xlnet-base": Preset("xlnet", _XLNET, 8192 * 512),
    "ernie-base": Preset("ernie", _ERNIE, 512),
    "unilmv2-base": Preset("pmlm", _LONGER, 7680 * 512),
}


def require_preset_for(task: str, name: str) -> None:
    if name not in PRESETS:
        raise CourseError(f"There is no preset {name!r}. The presets are: {', '.join(PRESETS)}.")
    if PRESETS[name].task != task:
        raise CourseError(f"{name} is for the task {PRESETS[name].task}, and not for {task}.")
