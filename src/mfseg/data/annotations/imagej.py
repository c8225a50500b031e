"""ImageJ's and Fiji's regions of interest: single `.roi` files, and the ROI Manager's `.zip` archives."""

import re
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mfseg.data.annotations.drawings import Shape, Size
from mfseg.data.annotations.inventory import Inventory
from mfseg.data.annotations.polygons import ellipse, polygon
from mfseg.data.annotations.sidecars import Frames, sidecar_layout
from mfseg.data.file_names import words_of
from mfseg.data.samples import Layout
from mfseg.outlines import Outline
from mfseg.reading import open_scan
from mfseg.reading.folders import image_stem
from mfseg.reading.scan import check_size_at_once, naming_faults

if TYPE_CHECKING:
    from roifile import ImagejRoi

_COUNTER = re.compile(r"(?:[\W_]*\d+)+$")


def find(inventory: Inventory) -> list[Path]:
    return [path for path in inventory.with_suffix(".roi", ".zip") if path.is_file() and _holds_rois(path)]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    # Cellpose saves its own outlines as ROIs too, beside its masks.
    predicted = {image_stem(path.name).removesuffix("_cp_masks") for path in inventory.pictures if "_cp_" in path.name}
    return sidecar_layout(inventory, "ImageJ ROIs", files, partial(_frames, predicted))


def _holds_rois(path: Path) -> bool:
    if "roi" in path.name.lower():
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(_members(archive))
    except (zipfile.BadZipFile, OSError):
        return False


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [one for one in archive.infolist() if re.search(r"(^|/)[^./][^/]*\.roi$", one.filename, re.IGNORECASE)]


def _frames(predicted: set[str], path: Path, image: Path) -> Frames:
    from roifile import ImagejRoi

    with naming_faults(path, "is not readable as ImageJ ROIs"):
        if path.suffix.lower() == ".roi":
            rois = [ImagejRoi.frombytes(path.read_bytes())]
        else:
            with zipfile.ZipFile(path) as archive:
                if not (members := _members(archive)):
                    raise ValueError("it holds no .roi file")
                check_size_at_once(path, sum(member.file_size for member in members))
                rois = [ImagejRoi.frombytes(archive.read(member)) for member in members]
    is_loop = len(open_scan(image)) > 1
    frames: Frames = defaultdict(list)
    for roi in rois:
        # Positions count from 1. In a single picture they can only mean a channel.
        position = roi.position or max(roi.z_position, roi.t_position)
        shape = Shape(_class_name(roi, image), partial(_outline, roi), is_by_model=image_stem(image.name) in predicted)
        frames[position - 1 if is_loop and position else None].append(shape)
    return frames


def _class_name(roi: "ImagejRoi", image: Path) -> str | None:
    """The name that the user gave the ROI, less its image's name and any counter; or else its group.

    The names that ImageJ and other programs make up are full of digits.
    """
    name = _COUNTER.sub("", re.sub(rf"^{re.escape(image_stem(image.name))}(?![^\W_])", "", roi.name)).strip(" _-.")
    if set(words_of(name)) - {"roi", "rois", "selection", *words_of(image.name)} and not re.search(r"\d", name):
        return name
    return f"group {roi.group}" if roi.group else None


def _outline(roi: "ImagejRoi", size: Size) -> Outline:
    from roifile import ROI_SUBTYPE, ROI_TYPE

    if roi.composite:
        try:
            return polygon(list(roi.coordinates(multi=True)), size, holes=True)
        except RuntimeError as error:
            raise ValueError("it is a combination of curves, which is not read") from error
    if roi.roitype == ROI_TYPE.OVAL:
        whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
        x, y, width, height = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole
        return ellipse((x + width / 2, y + height / 2), (width / 2, height / 2), 0, size)
    if roi.roitype == ROI_TYPE.RECT or roi.subtype == ROI_SUBTYPE.ROTATED_RECT:
        raise ValueError("it has a box and no outline")
    if roi.roitype not in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        raise ValueError("it has a point or a line and no outline")
    return polygon([roi.coordinates()], size)
