"""Running a trained model on ONNX Runtime, without torch."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from mfseg.decoding import decode
from mfseg.errors import InputError, MfsegError
from mfseg.geometry import fit
from mfseg.measuring import Lesion, measure
from mfseg.models import RECORD_KEY, ModelRecord, find_onnx
from mfseg.outlines import Outlines


class Result:
    """The lesions found in one image, best score first. The mask and the measurements are made when first used."""

    def __init__(self, outlines: Outlines, image: np.ndarray, spacing_mm: tuple[float, float] | None) -> None:
        self.outlines = outlines
        self._image = image
        self._spacing_mm = spacing_mm

    @cached_property
    def mask(self) -> np.ndarray:
        """H x W uint8: 0 for background, else the class, from 1."""
        return self.outlines.class_map()

    @cached_property
    def lesions(self) -> list[Lesion]:
        return measure(self.outlines, self._image, self._spacing_mm)


class Segmenter:
    """A loaded model. Call it on an image, from as many threads as you like."""

    def __init__(self, session: onnxruntime.InferenceSession, record: ModelRecord) -> None:
        self.record = record
        self.class_names = tuple(record.class_names)
        self._session = session
        self._output_names = [output.name for output in session.get_outputs()]

    def __call__(self, image: np.ndarray, spacing_mm: tuple[float, float] | None = None) -> Result:
        """`image` is uint8, H x W x 3 (RGB) or H x W. A frame from `mfseg.read` brings its own scale; for any other
        array give `spacing_mm` as (row, column), or the measurements are in pixels."""
        pixels, placement = fit(_as_rgb(image), self.record.size)
        return Result(decode(self.outputs(pixels), placement, self.record.threshold), image, spacing_mm)

    def outputs(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """The network's own outputs for a picture that already has its input size."""
        values = self._session.run(self._output_names, {"image": pixels[None]})
        return {name: value[0] for name, value in zip(self._output_names, values, strict=True)}


def load(model: str | Path, threads: int = 1, device: str = "cpu") -> Segmenter:
    """Load a run folder or an exported `.onnx` file. `threads` work on each image; `device` is `cpu` or `cuda[:N]`."""
    path = find_onnx(model)
    if threads < 1:
        raise MfsegError(f"threads must be 1 or more, not {threads}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    provider, provider_options = _provider(device)
    content = path.read_bytes()
    try:
        # From bytes, a model cannot name other files as its weights.
        session = onnxruntime.InferenceSession(content, options, [provider], [provider_options])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(path, f"it is damaged, or not an ONNX model ({error})") from error
    if provider not in session.get_providers():
        raise MfsegError(f"ONNX Runtime could not start on {device}; check the CUDA and cuDNN libraries")
    return Segmenter(
        session, ModelRecord.from_json(session.get_modelmeta().custom_metadata_map.get(RECORD_KEY, ""), path)
    )


def _provider(device: str) -> tuple[str, dict[str, str]]:
    kind, _, number = device.partition(":")
    if kind == "cpu":
        return "CPUExecutionProvider", {}
    if kind != "cuda":
        raise MfsegError(f"unknown device {device!r}: use cpu, cuda or cuda:N")
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise MfsegError("predicting on a GPU needs the onnxruntime-gpu package in place of onnxruntime")
    return "CUDAExecutionProvider", {"device_id": number or "0"}


def _as_rgb(image: np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise MfsegError(f"expected an image array, such as mfseg.read(path)[0], not {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise MfsegError(f"expected a uint8 image, H x W x 3 or H x W, not {image.dtype} of shape {image.shape}")
    return image if image.ndim == 3 else np.dstack([image] * 3)
