"""What the checks work on, and how they report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from mfseg.data.masks.legend import Legend
from mfseg.data.masks.turns import TURN_NAMES, swaps_axes
from mfseg.data.masks.values import Layer
from mfseg.data.problems import Kind, Problem, relative_name, some

# A fault in this share of the masks, and in two at least, is about the whole data set and stops the reading.
WIDESPREAD = 0.1
# The frames of a loop are so alike that together they count for no more than this many pictures.
MOST_WEIGHT_OF_A_LOOP = 3


@dataclass(eq=False)
class Subject:
    """One labelled frame under test. `picture` is a small grey copy of the whole frame, whose real size is `shape`."""

    name: str
    picture: np.ndarray
    shape: tuple[int, int]
    layers: list[Layer]
    legend: Legend
    exif_orientation: int = 1
    frames_in_file: int = 1
    is_left_out: bool = False

    @property
    def path(self) -> Path:
        """Its first mask file."""
        return self.layers[0].path

    @property
    def possible_turns(self) -> list[int]:
        """The turns after which its masks would still have the image's size."""
        return [turn for turn in TURN_NAMES if self.shape[0] == self.shape[1] or not swaps_axes(turn)]

    @cached_property
    def mask(self) -> np.ndarray:
        """255 on its lesions, at the size of `picture`."""
        return self.shrunk(self.layers)

    @property
    def has_lesion(self) -> bool:
        # A lesion of a few pixels may vanish from the small mask.
        return bool(self.mask.any() or self.legend.foreground(self.layers, self.shape).any())

    def shrunk(self, layers: Sequence[Layer]) -> np.ndarray:
        """255 on the lesions of `layers`, at the size of `picture`."""
        lesions = self.legend.foreground(layers, self.shape).view(np.uint8)
        size = self.picture.shape[::-1]
        # Averaging over a fourfold sample is nearly as smooth as averaging over every pixel, and much quicker.
        sampled = cv2.resize(lesions, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST_EXACT)
        return cv2.resize(sampled * np.uint8(255), size, interpolation=cv2.INTER_AREA)

    def set_layers(self, layers: list[Layer]) -> None:
        self.layers = layers
        vars(self).pop("mask", None)


def weights_of(subjects: Sequence[Subject]) -> np.ndarray:
    """How much each subject counts as evidence: nothing if its mask is empty, and little as one frame of a loop."""
    return np.array([one.mask.any() * min(1, MOST_WEIGHT_OF_A_LOOP / one.frames_in_file) for one in subjects], float)


def is_widespread(count: int, total: int) -> bool:
    return count >= max(2, WIDESPREAD * total)


@dataclass
class Report:
    """The problems that the checks have found in the data set at `root`."""

    root: Path
    problems: list[Problem] = field(default_factory=list)

    def files(self, subjects: Sequence[Subject]) -> str:
        """The first few of their mask files, as text."""
        return some(dict.fromkeys(relative_name(one.path, self.root) for one in subjects), 3)

    def corrected(self, subjects: Sequence[Subject], how: str, check: str) -> None:
        """Note that the masks of `subjects` were changed; `how` follows "3 masks" in the sentence."""
        cause = f"{len(subjects)} masks {how} ({self.files(subjects)}); --skip-checks {check} takes them as they are"
        self.problems.append(Problem(Kind.CORRECTED, self.root.name, cause))

    def leave_out(self, subject: Subject, cause: str, check: str, path: Path | None = None) -> None:
        subject.is_left_out = True
        cause = f"{cause}, so {subject.name} is not used; if the mask is right, give --skip-checks {check}"
        self.problems.append(Problem(Kind.MISFIT, relative_name(path or subject.path, self.root), cause, left_out=True))
