"""Telling a loop whose empty frames are healthy from one that was outlined only on some of its frames."""

from bisect import bisect
from collections.abc import Mapping

import cv2
import numpy as np

# In pixels of the small pictures: how much is compared round a lesion, and how far it may move between frames.
MARGIN, REACH = 3, 4
SAME_VIEW_CORRELATION = 0.8


def is_partly_outlined(pictures: Mapping[int, np.ndarray], masks: Mapping[int, np.ndarray]) -> bool:
    """Whether the frames without a mask still show the lesion, going by a loop's small `pictures` and `masks`.

    They do if most of them look like the nearest outlined frame where its lesion is. They also do if the outlined
    frames mostly stand alone and their neighbours look like them, since a lesion does not come and go like that.
    """
    outlined = sorted(number for number, mask in masks.items() if mask.any())
    empty = pictures.keys() - masks.keys()
    if not outlined or not empty:
        return False
    shows_lesion = {}
    for number in empty:
        place = bisect(outlined, number)
        nearest = min(outlined[max(place - 1, 0) : place + 1], key=lambda other: abs(other - number))
        shows_lesion[number] = _is_same_view(pictures[nearest], masks[nearest], pictures[number])
    alone = [number for number in outlined if number - 1 not in masks and number + 1 not in masks]
    neighbours = [shows_lesion[other] for number in alone for other in (number - 1, number + 1) if other in empty]
    has_key_frames = 2 * len(alone) > len(outlined) and 2 * sum(neighbours) >= max(len(neighbours), 1)
    return has_key_frames or 2 * sum(shows_lesion.values()) > len(empty)


def _is_same_view(picture: np.ndarray, mask: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` shows, at or near the same place, what `picture` shows in the box round `mask`."""
    left, top, width, height = cv2.boundingRect(mask)

    def around(pixels: np.ndarray, margin: int) -> np.ndarray:
        smooth = cv2.GaussianBlur(pixels, (5, 5), 1.0)
        return smooth[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]

    lesion = around(picture, MARGIN)
    # A flat patch correlates with anything.
    if lesion.min() == lesion.max():
        return False
    correlations = cv2.matchTemplate(around(other, MARGIN + REACH), lesion, cv2.TM_CCOEFF_NORMED)
    return bool(correlations.max() >= SAME_VIEW_CORRELATION)
