"""The campaigns of `faults.py`. Each module's `run` yields the name of each trial, and its fault or None."""

from collections.abc import Iterator

Trials = Iterator[tuple[str, str | None]]
