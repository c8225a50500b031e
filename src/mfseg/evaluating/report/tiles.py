"""The images that a page embeds. `templates/tiles.html` draws the outlines over them, as vectors."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.writing.pictures import TRUTH_COLOUR, class_colour

LONGEST_SIDE, JPEG_QUALITY = 480, 78


@dataclass(frozen=True)
class EmbeddedImage:
    """`url` holds a small copy of the image. The height and width are the original's, in which outlines are given."""

    url: str
    height: int
    width: int


class Gallery:
    """The images of `cases`, each embedded once, under its hash.

    They are looked for in `folders`. With no folders, no image is embedded and outlines are drawn on a blank.
    """

    def __init__(self, cases: Sequence[ScoredCase], folders: Sequence[Path]) -> None:
        self.images: dict[str, EmbeddedImage] = {}
        for case in cases:
            found = (picture for folder in folders if (picture := case.picture(folder)) is not None)
            if (picture := next(found, None)) is not None:
                self.images[case.image_hash] = EmbeddedImage(data_url(picture), *case.shape)
        self.is_complete = not folders or all(case.image_hash in self.images for case in cases)
        # All tiles have one shape, so that their rows line up.
        self.aspect = float(np.clip(np.median([case.shape[1] / case.shape[0] for case in cases] or [1]), 1, 2))
        self.truth_colour = _css(TRUTH_COLOUR)

    @staticmethod
    def class_colour(label: int) -> str:
        return _css(class_colour(label))


def data_url(picture: np.ndarray) -> str:
    """An RGB picture as a JPEG in a data URL, shrunk to at most `LONGEST_SIDE` pixels."""
    scale = min(1, LONGEST_SIDE / max(picture.shape[:2]))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    small = cv2.cvtColor(cv2.resize(np.asarray(picture), size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    encoded = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def _css(colour: tuple[int, int, int]) -> str:
    return f"#{bytes(colour).hex()}"
