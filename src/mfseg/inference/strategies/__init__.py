"""Ways to run a model on a picture.

Each is an `Outliner`. `SinglePass` runs the network once, and the others are built on one outliner or several, so they
work with any network and with each other. `Segmenter` puts them together.
"""

from typing import Protocol

import numpy as np

from mfseg.geometry import Window
from mfseg.outlines import Outlines


class Outliner(Protocol):
    def __call__(self, image: np.ndarray, window: Window) -> Outlines:
        """The lesions in the `window` of an H x W x 3 uint8 `image`, best first, placed in the whole image."""
