"""Lesion segmentation for 2D medical images: `read` a file, `load` a model, call the model on a frame."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mfseg.inference.segmenter import load
    from mfseg.reading import read

__all__ = ["load", "read"]
__version__ = "0.1.0"

# Both libraries report usage unless these are set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

_HOMES = {"read": "mfseg.reading", "load": "mfseg.inference.segmenter"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import mfseg` is instant and predicting never loads torch."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in ("evaluating", "networks", "training", "transforms"):
        return import_module(f"mfseg.{name}")
    raise AttributeError(f"module 'mfseg' has no attribute {name!r}")
