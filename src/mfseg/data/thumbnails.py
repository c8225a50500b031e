"""The small grey copy that a data set keeps of each case."""

import cv2
import numpy as np

from mfseg.reading import tissue_window

SIZE = 96


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Square, so that a copy stretched to a square gives the same one."""
    grey = cv2.cvtColor(np.asarray(image)[tissue_window(image)], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
