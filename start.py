"""Set up the course and open it.

    python start.py          open JupyterLab on lesson 00
    python start.py ARGS     run `course ARGS`, for example `test` or `doctor`

The first start makes the folder .venv and installs into it. This file uses the standard library
only, and syntax that an old Python can read far enough to be told that it is too old.
"""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
STAMP = VENV / "installed.txt"  # written last, so that a broken-off install is done again
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "constraints.txt"
TORCH_BUILDS = "https://download.pytorch.org/whl/"
LONGEST_ROOT = 259 - len("/.venv/Lib/site-packages/") - 173  # torch's longest file name


def fingerprint() -> str:
    """Changes when the requirements do, or when the folder is moved."""
    parts = [(ROOT / "pyproject.toml").read_bytes(), CONSTRAINTS.read_bytes(), os.fsencode(ROOT)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def nvidia_card() -> tuple[float, int] | None:
    """The first card's compute capability, and its driver's major version."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, encoding="utf-8", errors="replace")
    found = re.match(r"(\d+\.\d+), (\d+)", answer.stdout)  # a very old driver cannot tell
    return (float(found[1]), int(found[2])) if found else (0.0, 0)


def torch_build(system: str, card: tuple[float, int] | None) -> tuple[str, str]:
    """Which of PyTorch's own builds to take ("" for pip's default), and any warning.

    uv's --torch-backend=auto goes by the driver alone, and so fails on cards before Turing.
    """
    if system == "darwin":
        return "", ""
    capability, driver = card or (0.0, 0)
    if capability >= 7.5 and driver >= 580:
        return "cu130" if system == "win32" else "", ""  # Windows's default has no CUDA
    if 5.0 <= capability <= 9.0 and driver >= 528:
        return "cu126", ""
    if 0 < capability < 5.0:
        return "cpu", "Your NVIDIA card is too old for PyTorch, so the course will use the CPU."
    advice = "Your NVIDIA driver is too old or not running, so the course will use the CPU."
    return "cpu", f"{advice} To use the card, update it and delete .venv." if card else ""


def torch_pin(system: str) -> str:
    """The tested version, or the last that a Mac has before macOS 14."""
    if system == "darwin" and int(platform.mac_ver()[0].split(".")[0]) < 14:
        return "torch==2.11.0"
    return next(pin for pin in CONSTRAINTS.read_text("utf-8").split() if pin.startswith("torch=="))


def long_paths_allowed() -> bool:
    if sys.platform != "win32":
        return True
    import ctypes

    return bool(ctypes.windll.ntdll.RtlAreLongPathsEnabled() & 1)


def obstacle() -> str:
    """Why no torch that the course can use would install here, and the way on. Or ""."""
    built_for = sysconfig.get_platform()
    if sys.platform == "darwin" and platform.machine() != "arm64":
        return (
            "This Python is for Intel Macs, for which pip has no PyTorch after 2.2. On a Mac with "
            "an Apple chip, install Python from python.org. On an Intel Mac, use Google Colab, "
            "as docs/setup.md describes."
        )
    if sys.platform == "win32" and built_for != "win-amd64":
        return (
            f"This Python is for {built_for}, for which pip has no PyTorch. Install python.org's "
            '"Windows installer (64-bit)", which also runs on ARM, and start this with that one.'
        )
    if len(str(ROOT)) > LONGEST_ROOT and not long_paths_allowed():
        return (
            f"This folder's path has {len(str(ROOT))} characters. Beyond {LONGEST_ROOT}, some of "
            "PyTorch's files pass Windows's limit. Move the folder to a place such as C:\\course."
        )
    return ""


def succeeds(*command: str | Path, quietly: bool = False) -> bool:
    # To standard error, so that `python start.py ... --json` prints nothing but its result.
    output = subprocess.DEVNULL if quietly else sys.stderr
    try:
        return subprocess.call(command, cwd=ROOT, stdout=output, stderr=output) == 0
    except OSError:
        return False


def install() -> None:
    if cause := obstacle():
        sys.exit(cause)
    build, warning = torch_build(sys.platform, nvidia_card())
    print(f"{warning}\nSetting up .venv. This takes a few minutes, once.".strip(), file=sys.stderr)
    usable = succeeds(PYTHON, "-m", "pip", "--version", quietly=True)
    if not usable and not succeeds(sys.executable, "-m", "venv", "--clear", VENV):
        sys.exit("Could not make .venv. On Debian or Ubuntu: sudo apt install python3-venv")
    pins = re.sub(r"(?m)^torch==\S+", torch_pin(sys.platform), CONSTRAINTS.read_text("utf-8"))
    (VENV / "constraints.txt").write_text(pins, encoding="utf-8")
    pip = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check"]
    pip += ["--constraint", ".venv/constraints.txt"]
    if build:
        source = ["--index-url", TORCH_BUILDS + build, "--retries", "1", "--timeout", "20"]
        if not succeeds(*pip, "--no-deps", *source, "torch"):
            print(f"PyTorch's {build} build is out of reach. Using the default.", file=sys.stderr)
    if not succeeds(*pip, "--editable", ".[dev]"):
        sys.exit("The installation failed; pip says why above. Run this again to go on with it.")
    STAMP.write_text(fingerprint(), encoding="utf-8")


def hand_over(command: list[str]) -> int:
    if os.name != "nt":
        os.execv(command[0], command)
    process = subprocess.Popen(command)  # Windows cannot replace a running program
    while process.poll() is None:
        try:
            process.wait()
        except KeyboardInterrupt:  # the command got the Ctrl-C too
            continue
    return process.returncode


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"The course needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    installed = STAMP.exists() and STAMP.read_text(encoding="utf-8") == fingerprint()
    if not (installed and PYTHON.exists()):
        install()
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["lab", *arguments]
    os.environ["PATH"] = str(PYTHON.parent) + os.pathsep + os.environ.get("PATH", "")
    return hand_over([str(PYTHON), "-m", "tutorial_lib", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
