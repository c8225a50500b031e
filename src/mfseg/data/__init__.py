"""Data sets as people keep them.

`find_dataset` pairs images with masks in one folder or several, `split` divides the cases without leaks, and
`read_predictions(dataset, cases, folder)` gives another tool's masks: `.outlines(case)`, `.missing`, `.problems`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mfseg.data.dataset import Case, Dataset
    from mfseg.data.options import DataOptions
    from mfseg.data.predictions import Predictions, read_predictions
    from mfseg.data.problems import Problem
    from mfseg.data.sites import find_dataset
    from mfseg.data.splitting.splits import Splits, split

__all__ = [
    "Case",
    "DataOptions",
    "Dataset",
    "Predictions",
    "Problem",
    "Splits",
    "find_dataset",
    "read_predictions",
    "split",
]

_HOMES = {
    "Case": "dataset",
    "DataOptions": "options",
    "Dataset": "dataset",
    "Predictions": "predictions",
    "read_predictions": "predictions",
    "Problem": "problems",
    "Splits": "splitting.splits",
    "find_dataset": "sites",
    "split": "splitting.splits",
}


def __getattr__(name: str) -> Any:
    """Import each name on first use, since predicting needs none of them and must start quickly."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
