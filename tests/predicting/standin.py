"""A model without weights: bright red pixels are class 1, and bright green ones without red are class 2."""

import numpy as np
from reading.samples import picture

from mfseg.measuring.result import Result
from mfseg.outlines import Outlines
from mfseg.storage.models import ModelRecord
from mfseg.writing import write_picture
from mfseg.writing.results import grey_levels


class Threshold:
    def __init__(self, *class_names):
        self.record = ModelRecord({}, 64, "unit", list(class_names or ["lesion"]), 0.5, 0, [])

    def outlines(self, image):
        return Outlines.from_class_map(class_map(image))

    def __call__(self, image, spacing_mm=None):
        return Result(self.outlines(image), image, spacing_mm)


def class_map(pixels):
    return np.select([pixels[..., 0] > 127, pixels[..., 1] > 200], [1, 2]).astype(np.uint8)


def save(path, shift=0):
    write_picture(path, picture(shift))
    return path


def write_mask(job, frame_index, frame_count, class_map, class_count, out):
    """Save one mask where a prediction would, with no record of it."""
    write_picture(path := out / job.mask_file(frame_index, frame_count), grey_levels(class_map, class_count))
    return path
