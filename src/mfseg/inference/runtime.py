"""Running an exported network on ONNX Runtime."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, OrtValue

from mfseg.errors import MfsegError
from mfseg.reading.scan import naming_faults

logger = logging.getLogger(__name__)

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CHECKED_INPUTS = 4
# A GPU multiplies at reduced precision, and the two sessions may pick different algorithms.
TOLERANCE = 0.05


class Runtime:
    """Call it on size x size x 3 uint8 pixels for the network's outputs, by name."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self.names = [output.name for output in session.get_outputs()]
        self.metadata = session.get_modelmeta().custom_metadata_map

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        try:
            outputs = self.run(pixels[None])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise MfsegError(f"the model is damaged, or cannot be run here: {error}") from error
        return {name: value[0] for name, value in zip(self.names, outputs, strict=True)}

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        return self.session.run(self.names, {"image": batch})


class CudaGraphRuntime(Runtime):
    """Runs a second session, made by `capture`, on fixed buffers, which lets it replay a CUDA graph.

    Its first few different inputs are checked against the plain session, which takes over if they differ or fail.
    """

    def __init__(
        self, session: InferenceSession, capture: Callable[[], InferenceSession], device: tuple[str, int]
    ) -> None:
        super().__init__(session)
        self.capture, self.device = capture, device
        self.failed = False
        self._checked_inputs: set[bytes] = set()
        # A graph must be replayed by the thread that captured it.
        self._thread = ThreadPoolExecutor(1)

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        return super().run(batch) if self.failed else self._thread.submit(self._checked, batch).result()

    def _checked(self, batch: np.ndarray) -> list[np.ndarray]:
        if len(self._checked_inputs) >= CHECKED_INPUTS and not self.failed:
            return self._replayed(batch)
        plain = super().run(batch)
        try:
            if not self._checked_inputs:
                self._bind(batch, plain)
            self._checked_inputs.add(batch.tobytes())
            if not self.failed and not all(map(_close, self._replayed(batch), plain)):
                raise RuntimeError("its result differs from the plain session's")
        except Exception as error:  # As above.
            logger.warning("predicting goes on without a CUDA graph, more slowly: %s", error)
            self.failed = True
        return plain

    def _bind(self, batch: np.ndarray, outputs: list[np.ndarray]) -> None:
        self._captured = self.capture()
        self._binding = self._captured.io_binding()
        self._input, *self._outputs = (
            OrtValue.ortvalue_from_numpy(np.zeros_like(one), *self.device) for one in (batch, *outputs)
        )
        self._binding.bind_ortvalue_input("image", self._input)
        for name, output in zip(self.names, self._outputs, strict=True):
            self._binding.bind_ortvalue_output(name, output)

    def _replayed(self, batch: np.ndarray) -> list[np.ndarray]:
        self._input.update_inplace(batch)
        self._captured.run_with_iobinding(self._binding)
        return [output.numpy().copy() for output in self._outputs]


def open_runtime(path: Path, threads: int, device: str) -> Runtime:
    if threads < 1:
        raise MfsegError(f"threads must be 1 or more, not {threads}")
    if device == "cpu":
        session = _open(path, threads, CPU)
        with naming_faults(path, "it is damaged"):
            return Runtime(session)
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise MfsegError(f"unknown device {device!r}: use cpu, cuda or cuda:N")
    if CUDA not in onnxruntime.get_available_providers():
        raise MfsegError("predicting on a GPU needs the onnxruntime-gpu package in place of onnxruntime")
    # Without torch, nothing else would find the CUDA libraries that pip installed.
    onnxruntime.preload_dlls()
    number = match[1] or "0"
    # A search for the best algorithm would be repeated for every new shape.
    plain = _open(path, threads, CUDA, device_id=number, cudnn_conv_algo_search="HEURISTIC")
    if CUDA not in plain.get_providers():
        raise MfsegError(f"ONNX Runtime could not start on {device}; check the CUDA and cuDNN libraries")
    return CudaGraphRuntime(
        plain, lambda: _open(path, threads, CUDA, device_id=number, enable_cuda_graph="1"), ("cuda", int(number))
    )


def open_session(content: bytes, threads: int = 1, provider: str = CPU, **provider_options: str) -> InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Left on, the fallback would print a banner and swap in another session under the threads that share this one.
    return InferenceSession(content, options, [provider], [provider_options], enable_fallback=False)


def _open(path: Path, threads: int, provider: str, **provider_options: str) -> InferenceSession:
    content = path.read_bytes()
    with naming_faults(path, "it is damaged, or not a model that ONNX Runtime can run here"):
        return open_session(content, threads, provider, **provider_options)


def _close(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE)
