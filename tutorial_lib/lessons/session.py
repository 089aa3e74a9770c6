"""The first and the last cell of a lesson."""

import torch

from tutorial_lib.lessons.allocator import keep_freed_memory
from tutorial_lib.progress import in_notebook
from tutorial_lib.training.devices import pick_device
from tutorial_lib.training.scales import current_scale

RECORD_KEY = "course_metrics"


def begin(seed: int = 0) -> None:
    """Seed torch, make tensors print briefly, and say where and at what scale the lesson runs."""
    keep_freed_memory()
    torch.manual_seed(seed)
    torch.set_printoptions(precision=2, sci_mode=False, linewidth=100)
    print(f"Running at {current_scale()} scale on {pick_device()}.")
    if current_scale() == "quick":
        print("Quick scale only tries the code. Its models learn too little to match the text.")


def record(**metrics: float) -> None:
    """Show a lesson's results, and keep them in the output's metadata for the tests to read."""
    values = {name: float(value) for name, value in metrics.items()}
    lines = [f"  {name.replace('_', ' ')}: {value:.4g}" for name, value in values.items()]
    text = "\n".join([f"Results at {current_scale()} scale", *lines])
    if not in_notebook():
        print(text)
        return
    from IPython.display import display

    kept = {RECORD_KEY: {"scale": current_scale(), "metrics": values}}
    display({"text/plain": text}, metadata=kept, raw=True)
