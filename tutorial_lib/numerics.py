"""Keep torch's arithmetic on the CPU the same from one process to the next."""

import torch

VECTOR_FUNCTIONS = ("cos", "erf", "exp", "log", "log2", "sin", "sqrt", "tan", "tanh")


def choose_kernels() -> None:
    """Call each of MKL's vector functions once, on a tensor too small to be shared out.

    MKL 2024, inside torch, chooses a function's kernel at its first call. If several threads make
    that call together, one of them now and then gets a kernel that is wrong in the fourth digit.
    A proof would fail, or a resumed run drift: https://github.com/pytorch/pytorch/issues/188792
    """
    for dtype in (torch.float32, torch.float64):
        for name in VECTOR_FUNCTIONS:
            getattr(torch, name)(torch.ones(1, dtype=dtype, device="cpu"))
