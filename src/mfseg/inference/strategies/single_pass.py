"""The plain way to run a model: shrink the window to the network's square, and run the network once."""

from dataclasses import dataclass

import numpy as np

from mfseg.geometry import Window, fit
from mfseg.inference.decoding import decode
from mfseg.inference.runtime import Runtime
from mfseg.outlines import Outlines
from mfseg.storage.models import ModelRecord


@dataclass(frozen=True)
class SinglePass:
    runtime: Runtime
    record: ModelRecord

    def __call__(self, image: np.ndarray, window: Window) -> Outlines:
        pixels, placement = fit(image, self.record.size, window)
        return decode(self.runtime(pixels), placement, self.record.decoding)
