import subprocess
import sys

SCRIPT = """
import torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as seen:
    import tutorial_lib
print(*{event.name for event in seen.events()})
"""


def test_importing_the_library_makes_the_first_call_of_each_vector_function():
    """The fault that this prevents strikes one process in hundreds, so it cannot be provoked."""
    called = subprocess.check_output([sys.executable, "-c", SCRIPT], encoding="utf-8").split()
    assert {"aten::sin", "aten::cos", "aten::exp", "aten::log", "aten::sqrt"} <= set(called)
