"""A stream of tokens on disk: nothing but 64-bit integers, as a model takes them."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from tutorial_lib.files import atomic_file


def write_tokens(path: Path, texts: Iterable[list[int]]) -> None:
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        for ids in texts:
            array("q", ids).tofile(file)


def map_tokens(path: Path) -> Int[Tensor, " token"]:
    """A tensor whose memory is the file. The system reads a page when it is first touched."""
    return torch.from_numpy(np.memmap(path, np.int64, "r+"))  # torch has no read-only tensors
