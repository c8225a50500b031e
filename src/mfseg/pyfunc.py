"""What `mlflow.pyfunc.load_model` calls to run a logged model. It needs neither torch nor any pickle."""

from typing import Any

import numpy as np

from mfseg.inference.segmenter import Segmenter, load


class BatchSegmenter:
    def __init__(self, segment: Segmenter) -> None:
        self.segment = segment

    def predict(self, images: np.ndarray, params: dict[str, Any] | None = None) -> np.ndarray:
        """N x H x W x 3 uint8 RGB pictures of any size in, their N x H x W masks out."""
        return np.stack([self.segment(image).mask for image in images])


def _load_pyfunc(path: str) -> BatchSegmenter:
    return BatchSegmenter(load(path))
