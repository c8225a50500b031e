"""Decoding many files at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8
# Bounds both the results waiting in memory and the wait after Ctrl-C.
BATCH = 256


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`work` on each item, in order. It uses no more threads than OpenCV may, as that count is the user's setting."""
    with ThreadPoolExecutor(min(MOST_THREADS, cv2.getNumThreads())) as pool:
        for start in range(0, len(items), BATCH):
            yield from pool.map(work, items[start : start + BATCH])
