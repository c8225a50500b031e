"""Settings of the whole process that a run changes, and puts back when it ends."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# glibc cannot be asked for its settings. These are its own in a program that has freed large arrays.
USUAL_ALLOCATOR = {M_MMAP_MAX: 65536, M_TRIM_THRESHOLD: 64 << 20}
KEEPING_ALLOCATOR = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1}


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Let torch and OpenCV use `count` threads, or as many as they do now."""
    before = torch.get_num_threads(), cv2.getNumThreads()
    if count is not None:
        _set_threads(count, count)
    try:
        yield
    finally:
        if count is not None:
            _set_threads(*before)


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """By default glibc hands each large tensor back to the system, and every step pays to fault its pages in again."""
    _set_allocator(KEEPING_ALLOCATOR)
    try:
        yield
    finally:
        _set_allocator(USUAL_ALLOCATOR)


def _set_threads(for_torch: int, for_opencv: int) -> None:
    torch.set_num_threads(for_torch)
    cv2.setNumThreads(for_opencv)


def _set_allocator(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        for setting, value in settings.items():
            glibc.mallopt(setting, value)
        glibc.malloc_trim(0)
