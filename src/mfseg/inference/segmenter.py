"""From an image to its lesions, without torch."""

from pathlib import Path

import numpy as np

from mfseg.errors import InputError, MfsegError
from mfseg.inference.decoding import can_decode
from mfseg.inference.runtime import Runtime, open_runtime
from mfseg.inference.strategies import Outliner
from mfseg.inference.strategies.single_pass import SinglePass
from mfseg.measuring.result import Result
from mfseg.outlines import Outlines
from mfseg.reading import Scan, tissue_window
from mfseg.reading.display import as_rgb
from mfseg.storage.models import RECORD_KEY, ModelRecord, find_onnx


class Segmenter:
    """A loaded model. Call it on an image, from as many threads as you like."""

    def __init__(self, runtime: Runtime, record: ModelRecord, accurate: bool = False) -> None:
        self.runtime, self.record, self.accurate = runtime, record, accurate
        self.class_names = tuple(record.class_names)
        self._outline: Outliner = SinglePass(runtime, record)
        if accurate:
            from mfseg.inference.strategies.test_time_augmentation import VotingViews

            self._outline = VotingViews(self._outline)

    def __call__(self, image: np.ndarray, spacing_mm: tuple[float, float] | None = None) -> Result:
        """`image` is uint8, H x W x 3 (RGB) or H x W. A frame from `mfseg.read` brings its own scale; for any other
        array give `spacing_mm` as (row, column), or the measurements are in pixels."""
        return Result(self.outlines(image), image, spacing_mm, self.record)

    def outlines(self, image: np.ndarray) -> Outlines:
        return self._outline(_checked(image), tissue_window(image))

    def caution(self, scan: Scan) -> str | None:
        """Why the outlines on `scan` are not to be trusted, if its DICOM modality shows it."""
        return self.record.caution(scan.modality)


def load(model: str | Path, threads: int = 1, device: str = "cpu", accurate: bool = False) -> Segmenter:
    """Load a run folder, an exported `.onnx` file or a shipped model.

    `threads` work on each image, and `device` is `cpu` or `cuda[:N]`. `accurate` lets mirrored and zoomed views vote.
    """
    path = find_onnx(model)
    runtime = open_runtime(path, threads, device)
    record = ModelRecord.from_json(runtime.metadata.get(RECORD_KEY, ""), path)
    inputs = [(one.name, one.shape[1:]) for one in runtime.session.get_inputs()]
    if inputs != [("image", [record.size, record.size, 3])] or not can_decode(runtime.names):
        raise InputError(path, "its network does not take or give what its record says; export it again")
    return Segmenter(runtime, record, accurate)


def _checked(image: np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise MfsegError(f"expected an image array, such as mfseg.read(path)[0], not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise MfsegError(f"expected a uint8 image, H x W x 3 or H x W, not {image.dtype} of shape {image.shape}")
    return image if image.ndim == 3 else as_rgb(image)
