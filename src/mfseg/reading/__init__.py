"""Users' files as a viewer shows them. Axes are (row, column) from the top left, and scale is in millimetres."""

from mfseg.reading.formats import find_images, read, read_stored
from mfseg.reading.frame import Frame, Region, tissue_window
from mfseg.reading.pictures import exif_orientation, upright
from mfseg.reading.scan import NotAnImage, Scan

__all__ = [
    "Frame",
    "NotAnImage",
    "Region",
    "Scan",
    "exif_orientation",
    "find_images",
    "read",
    "read_stored",
    "tissue_window",
    "upright",
]
