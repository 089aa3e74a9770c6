"""How `course train mlm` takes a corpus ten times as large: python benchmarks/corpus_size.py

Both corpora are the Dutch debates with each sentence's words shuffled, once and ten times over.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tutorial_lib.data import corpora

STEPS = 200


def write_corpus(file: Path, copies: int) -> None:
    rng, sentences = random.Random(0), [text.split() for text in corpora.dutch().train]
    with file.open("w", encoding="utf-8") as out:
        for _ in range(copies):
            out.writelines(" ".join(rng.sample(words, len(words))) + "\n" for words in sentences)


def measure(file: Path, out: Path) -> tuple[float, float, float]:
    """Seconds until the token file is whole, and the most resident megabytes before and after."""
    command = [sys.executable, "-m", "tutorial_lib", "train", "mlm", "--scale", "laptop"]
    command += ["--data", str(file), "--steps", str(STEPS), "--out", str(out)]
    started, seconds, peaks = time.monotonic(), 0.0, [0, 0]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        process = psutil.Process(run.pid)
        while run.poll() is None:
            if not seconds and (out / "tokens.bin").exists():
                seconds = time.monotonic() - started
            peaks[seconds > 0] = max(peaks[seconds > 0], process.memory_info().rss)
            time.sleep(0.05)
    if run.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return seconds, peaks[0] / 1e6, peaks[1] / 1e6


def main() -> None:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            write_corpus(file := Path(folder, f"{copies}.txt"), copies)
            found.append(measure(file, Path(folder, f"model {copies}")))
            size = file.stat().st_size / 1e6
            print(f"{size:.1f} MB of text: prepared in {found[-1][0]:.0f} s", end="")
            print(" with {:.0f} MB, and trained with {:.0f} MB".format(*found[-1][1:]))
    seconds, _, memory = (large / small for small, large in zip(*found, strict=True))
    print(f"Preparation takes {seconds:.1f} times as long. Training memory: {memory - 1:+.1%}")


if __name__ == "__main__":
    main()
