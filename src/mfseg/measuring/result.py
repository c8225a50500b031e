"""One image's outlines, with their mask and measurements."""

from functools import cached_property

import numpy as np

from mfseg.measuring.appearance import shows_nothing, strangeness
from mfseg.measuring.sizes import Lesion, measure
from mfseg.outlines import Outlines
from mfseg.storage.models import ModelRecord

UNFAMILIAR = "it is unlike the images that the model was trained on: do not trust the outlines"


class Result:
    """The lesions found in one image, best score first. The mask and the measurements are made when first used.

    Given the model's `record`, it has no lesions in a picture of nothing, whatever the network made of that.
    """

    def __init__(
        self,
        outlines: Outlines,
        image: np.ndarray,
        spacing_mm: tuple[float, float] | None,
        record: ModelRecord | None = None,
    ) -> None:
        self._appearance = record.appearance if record else None
        is_blank = outlines.lesions and self._appearance and shows_nothing(image, self._appearance)
        self.outlines = Outlines(outlines.shape) if is_blank else outlines
        self._image = image
        self._spacing_mm = spacing_mm

    @cached_property
    def mask(self) -> np.ndarray:
        """H x W uint8: 0 for background, else the class, from 1."""
        return self.outlines.class_map()

    @cached_property
    def lesions(self) -> list[Lesion]:
        return measure(self.outlines, self._image, self._spacing_mm)

    @cached_property
    def caution(self) -> str | None:
        """A warning if the image is unlike all that the model was trained on, and otherwise None."""
        return UNFAMILIAR if self._appearance and strangeness(self._image, self._appearance) > 1 else None
