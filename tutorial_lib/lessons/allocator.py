"""Keep one training step's freed memory for the next step."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
MB = 2**20


def keep_freed_memory() -> None:
    """Linux's C library hands large freed blocks back, and the system wipes them for each reuse.

    A step frees all its activations, so a small model would spend much of its time on that.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * MB)  # larger blocks still go back at once
        libc.mallopt(M_TRIM_THRESHOLD, 512 * MB)  # and so does more spare memory than this
