"""The small grey copy that a data set keeps of each case."""

import cv2
import numpy as np

from mfseg.reading import tissue_window

SIZE = 96


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Shrink an image's tissue to a grey square, so that a stretched copy of the image gives the same thumbnail."""
    grey = cv2.cvtColor(np.asarray(image)[tissue_window(image)], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
