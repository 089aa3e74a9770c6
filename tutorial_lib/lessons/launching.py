"""Start several processes from a notebook, as lesson 18 does."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from tutorial_lib.errors import CourseError


def torchrun(
    processes: int, *arguments: object, folder: str | Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run the command `torchrun` with this Python, on this machine alone, and wait for it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))  # 0 asks for any free port
        meeting = "--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1]
    command = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", processes
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])])
    settings = {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1", "PYTHONUTF8": "1"}
    if sys.platform == "win32":
        settings["USE_LIBUV"] = "0"  # PyTorch's builds for Windows lack it
    done = subprocess.run(
        [str(part) for part in (*command, *meeting, *arguments)],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CourseError(f"torchrun failed:\n{done.stderr[-4000:]}")
    return done
