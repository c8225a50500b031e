"""Scoring a model on a data set, reporting the scores, and comparing several models."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Import on first use: `mfseg models` needs only the report's text."""
    if name == "Evaluation":
        return import_module(f"{__name__}.evaluation").Evaluation
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
