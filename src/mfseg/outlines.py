"""The lesions of one image, drawn or predicted. Axes are (row, column) from the top left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Outline:
    """One lesion: boolean `pixels` cut to its tight box, whose first pixel is at (`top`, `left`)."""

    top: int
    left: int
    pixels: np.ndarray
    label: int = 1
    score: float = 1.0

    @classmethod
    def around(
        cls, pixels: np.ndarray, top: int = 0, left: int = 0, label: int = 1, score: float = 1.0
    ) -> "Outline | None":
        """All that is set in boolean `pixels` as one lesion, or None if nothing is."""
        x, y, width, height = cv2.boundingRect(pixels.view(np.uint8))
        return cls(top + y, left + x, pixels[y : y + height, x : x + width].copy(), label, score) if width else None

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def shared_area(self, other: "Outline") -> int:
        top, left = max(self.top, other.top), max(self.left, other.left)
        mine, theirs = (lesion.pixels[top - lesion.top :, left - lesion.left :] for lesion in (self, other))
        height, width = min(mine.shape[0], theirs.shape[0]), min(mine.shape[1], theirs.shape[1])
        return int(np.count_nonzero(mine[:height, :width] & theirs[:height, :width]))


def pieces(pixels: np.ndarray, top: int = 0, left: int = 0, label: int = 1) -> Iterator[Outline]:
    """Each 8-connected part of boolean `pixels` as a lesion."""
    whole = Outline.around(pixels, top, left)
    if whole is None:
        return
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats(whole.pixels.view(np.uint8), connectivity=8)
    for number in range(1, count):
        x, y, width, height = boxes[number, :4].tolist()
        yield Outline(whole.top + y, whole.left + x, numbers[y : y + height, x : x + width] == number, label)


@dataclass(frozen=True, eq=False)
class Outlines:
    """Lesions in an image of `shape`. They may touch or overlap; in a map, the earlier one lies on top.

    `ignored` holds the pixels that a drawn mask leaves undecided. They count in neither loss nor score.
    """

    shape: tuple[int, int]
    lesions: Sequence[Outline] = ()
    ignored: Outline | None = None

    @classmethod
    def from_class_map(cls, class_map: np.ndarray) -> "Outlines":
        """Each connected part of each class, from a map with 0 for background and classes from 1."""
        labels = range(1, int(class_map.max()) + 1)
        lesions = [lesion for label in labels for lesion in pieces(class_map == label, label=label)]
        return cls(class_map.shape, lesions)

    def class_map(self) -> np.ndarray:
        """uint8: 0 for background, else the lesion's class."""
        return self._paint([lesion.label for lesion in self.lesions], np.uint8)

    def instance_map(self) -> np.ndarray:
        """int32: 0 for background, else the lesion's place in `lesions`, from 1."""
        return self._paint(range(1, len(self.lesions) + 1), np.int32)

    def _paint(self, values: Sequence[int], dtype: type) -> np.ndarray:
        canvas: np.ndarray = np.zeros(self.shape, dtype)
        for lesion, value in zip(reversed(self.lesions), reversed(values), strict=True):
            np.copyto(canvas[lesion.window], value, where=lesion.pixels)
        return canvas
