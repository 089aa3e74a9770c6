import platform
import subprocess
import sys

import pytest

STEPS = """
import resource, sys
from tutorial_lib.lessons import begin
if sys.argv[1] == "lesson":
    begin()
def step():
    blocks = [bytearray(4_000_000) for _ in range(40)]
    del blocks
step(), step()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
step()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has these settings.")
def test_in_a_lesson_a_step_reuses_the_pages_of_the_last():
    def new_pages(where):
        return int(subprocess.check_output([sys.executable, "-c", STEPS, where]).split()[-1])

    assert new_pages("lesson") < new_pages("elsewhere") / 10
