"""The one training loop, with its sizes, checkpoints and scores."""

from tutorial_lib.training.loop import Callback, Trainer
from tutorial_lib.training.metrics import evaluate
from tutorial_lib.training.plan import Plan
from tutorial_lib.training.scales import current_scale, size_of

__all__ = ["Callback", "Plan", "Trainer", "current_scale", "evaluate", "size_of"]
