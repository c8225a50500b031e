"""A network's spatial attention, read from a copy of its ONNX graph, so that predicting pays nothing for it."""

from pathlib import Path

import cv2
import numpy as np
from onnxruntime import InferenceSession

from mfseg.geometry import fit
from mfseg.inference.runtime import open_session
from mfseg.storage.models import record_in

OPACITY = 0.5


class Attention:
    """Call it on a picture for the weight, from 0 to 1, that the network gives each of its coarsest cells."""

    def __init__(self, session: InferenceSession) -> None:
        self._session, self._size = session, session.get_inputs()[0].shape[1]

    @classmethod
    def of(cls, model: Path) -> "Attention | None":
        """None if the model's record names no attention, or its graph holds none."""
        import onnx  # Slow to import, and needed only here.

        whole = onnx.load_model_from_string(model.read_bytes())
        graph, kernel = whole.graph, record_in(whole, model).attention_kernel
        kernels = {weights.name for weights in graph.initializer if list(weights.dims) == kernel}
        logits = {node.output[0] for node in graph.node if node.op_type == "Conv" and node.input[1] in kernels}
        gate = next((node for node in graph.node if node.op_type == "Sigmoid" and node.input[0] in logits), None)
        if gate is None:
            return None
        del graph.output[:]
        graph.output.add(name=gate.output[0])
        return cls(open_session(whole.SerializeToString()))

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": fit(picture, self._size)[0][None]})[0][0, 0]


def tinted(picture: np.ndarray, window: tuple[slice, slice], weights: np.ndarray) -> np.ndarray:
    """A copy of `picture` with `weights` stretched over its `window`: dark for the least, yellow for the greatest."""
    canvas = np.array(picture)
    smooth = cv2.resize(weights, canvas[window].shape[1::-1], interpolation=cv2.INTER_LINEAR)
    levels = (255 * (smooth - weights.min()) / max(np.ptp(weights), 1e-6)).clip(0, 255).astype(np.uint8)
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    canvas[window] = cv2.addWeighted(canvas[window], 1 - OPACITY, colours, OPACITY, 0)
    return canvas
