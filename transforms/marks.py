"""Writing on images, as scanners and their operators do."""

import string
from collections.abc import Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from mfseg.transforms.batch import RandBatchTransform

SHEETS = 64
LETTERS = [*string.ascii_uppercase, *string.digits, *"  .:/"]


class RandMarksd(RandBatchTransform):
    """Burn text and pairs of calipers into the image, anywhere, and leave the label as it is.

    In many data sets only lesions bear calipers, and a network that learns this fails on unmarked scans.
    """

    def draw(self, shape: torch.Size) -> dict[str, Any]:
        count, _, height, width = shape
        chosen = np.flatnonzero(self.R.random(count) < self.prob)
        corners = self.R.randint(0, (SHEETS, height, width), (len(chosen), 3))
        sheets = _sheets(height, width)
        ink = np.zeros((len(chosen), 1, height, width), np.uint8)
        for one, (sheet, top, left) in zip(ink, corners, strict=True):
            one[0] = np.roll(sheets[sheet], (top, left), (0, 1))
        return {"chosen": chosen, "ink": ink, "strength": self.R.uniform(0.5, 1, (len(chosen), 1, 1, 1)) / 255}

    def apply(self, data: Mapping[str, Any], chosen: Tensor, ink: Tensor, strength: Tensor) -> dict[str, Tensor]:
        image = data["image"]
        return {"image": image.index_copy(0, chosen, image[chosen].lerp_(image.new_ones(()), ink * strength))}


@cache
def _sheets(height: int, width: int) -> list[np.ndarray]:
    """Drawn once, at a scanner's usual size, and shrunk as a scan is."""
    random, side = np.random.default_rng(0), 512
    sheets = []
    for _ in range(SHEETS):
        sheet = np.zeros((side, side), np.uint8)
        for _ in range(random.integers(4)):
            text, place = "".join(random.choice(LETTERS, random.integers(2, 14))), random.integers(side, size=2)
            cv2.putText(sheet, text, place.tolist(), cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.4, 0.8), 255)
        centre = random.uniform(side / 4, 3 * side / 4, 2)
        for shape in (cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS)[: random.integers(3)]:
            reach = random.uniform(-side / 4, side / 4, 2)
            line = np.linspace(centre - reach, centre + reach, 2 + int(np.hypot(*reach) / 4)).astype(int)
            for end in line[[0, -1]]:
                cv2.drawMarker(sheet, end.tolist(), 255, shape, int(random.integers(8, 16)), 2)
            for dot in line if random.random() < 0.5 else ():
                cv2.circle(sheet, dot.tolist(), 1, 255, cv2.FILLED)
        sheets.append(cv2.resize(sheet, (width, height), interpolation=cv2.INTER_AREA))
    return sheets
