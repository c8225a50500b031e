"""MONAI dictionary transforms.

Loading takes one item at a time. Augmentation takes whole batches, on any device: `image` is B x 3 x H x W from 0 to
1, and `label` is B x 1 x H x W classes, or B x 2 x H x W with each lesion's number second.
"""

from mfseg.transforms.intensity import (
    Normalised,
    RandColourd,
    RandGammad,
    RandNoised,
    RandSharpnessd,
    normalise,
    to_unit,
)
from mfseg.transforms.loading import LoadCased, LoadFramed
from mfseg.transforms.marks import RandMarksd
from mfseg.transforms.negatives import RandBlankd, RandHealthyd
from mfseg.transforms.outlining import Outlined
from mfseg.transforms.spatial import RandMosaicd, RandWarpd
from mfseg.transforms.style import RandStyled

__all__ = [
    "LoadCased",
    "LoadFramed",
    "Normalised",
    "Outlined",
    "RandBlankd",
    "RandColourd",
    "RandGammad",
    "RandHealthyd",
    "RandMarksd",
    "RandMosaicd",
    "RandNoised",
    "RandSharpnessd",
    "RandStyled",
    "RandWarpd",
    "normalise",
    "to_unit",
]
