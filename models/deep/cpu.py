"""Settings of the process that matter for training on a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def cpu_settings(threads: int) -> Iterator[None]:
    _keep_freed_memory()
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    # Adam's moments for unused weights decay into denormal numbers, which some processors handle very slowly.
    torch.set_flush_denormal(True)
    try:
        with _blas().limit(limits=threads):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _keep_freed_memory() -> None:
    """glibc hands each step's activations back to the system, and the next step faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
