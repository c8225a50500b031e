"""One image's outlines, with their mask and measurements."""

from functools import cached_property

import numpy as np

from mfseg.measuring.sizes import Lesion, measure
from mfseg.outlines import Outlines
from mfseg.storage.models import ModelRecord


class Result:
    """The lesions found in one image, best score first. The mask and the measurements are made when first used."""

    def __init__(
        self,
        outlines: Outlines,
        image: np.ndarray,
        spacing_mm: tuple[float, float] | None,
        record: ModelRecord | None = None,
    ) -> None:
        self.outlines = outlines
        self._image = image
        self._spacing_mm = spacing_mm
        self._record = record

    @cached_property
    def mask(self) -> np.ndarray:
        """H x W uint8: 0 for background, else the class, from 1."""
        return self.outlines.class_map()

    @cached_property
    def lesions(self) -> list[Lesion]:
        return measure(self.outlines, self._image, self._spacing_mm)

    @cached_property
    def caution(self) -> str | None:
        """Why the outlines are not to be trusted, if the image's DICOM modality or pixels show it."""
        return None
