"""Masks and overlays as pictures."""

from pathlib import Path

import cv2
import numpy as np

from mfseg.files import replacing
from mfseg.outlines import Outlines
from mfseg.reading.display import as_rgb

TRUTH_COLOUR = (0, 255, 0)
CLASS_COLOURS = ((255, 0, 255), (255, 200, 0), (0, 200, 255), (255, 70, 40), (150, 130, 255), (255, 255, 255))
PIXELS_PER_LINE_WIDTH = 400


def overlay(image: np.ndarray, outlines: Outlines, truth: Outlines | None = None) -> np.ndarray:
    """An RGB copy of `image` with `truth` outlined in green and `outlines` in a colour for each class."""
    canvas = np.array(as_rgb(image), order="C")
    thickness = max(1, round(max(canvas.shape[:2]) / PIXELS_PER_LINE_WIDTH))
    strokes = [(lesion, TRUTH_COLOUR) for lesion in (truth.lesions if truth else ())]
    strokes += [(lesion, CLASS_COLOURS[(lesion.label - 1) % len(CLASS_COLOURS)]) for lesion in outlines.lesions]
    for lesion, colour in strokes:
        borders, _ = cv2.findContours(
            lesion.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(lesion.left, lesion.top)
        )
        cv2.drawContours(canvas, borders, -1, colour, thickness)
    return canvas


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Save RGB or grey pixels in the format that the suffix names."""
    encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)[1]
    with replacing(path) as draft:
        draft.write_bytes(encoded.data)
