"""Users' files as a viewer shows them. Axes are (row, column) from the top left, and scale is in millimetres."""

from mfseg.reading.display import upright
from mfseg.reading.folders import find_images
from mfseg.reading.formats import exif_orientation, open_scan, read, read_stored
from mfseg.reading.frame import Frame, Region, tissue_window
from mfseg.reading.scan import NotAnImage, Scan

__all__ = [
    "Frame",
    "NotAnImage",
    "Region",
    "Scan",
    "exif_orientation",
    "find_images",
    "open_scan",
    "read",
    "read_stored",
    "tissue_window",
    "upright",
]
