"""From a label as a client sends it to class maps that lie on the image."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.data.annotations.polygons import filled
from mfseg.data.masks.legend import Legend, Meaning
from mfseg.data.masks.segment_names import typed_segment_names
from mfseg.data.masks.values import value_text
from mfseg.data.samples import MaskFile, Sample
from mfseg.data.survey import examine
from mfseg.errors import InputError
from mfseg.outlines import Outlines
from mfseg.reading import Scan
from mfseg.reading.formats import format_of
from mfseg.reading.scan import check_size_at_once
from mfseg.storage.results_folder import grey_step
from mfseg.writing.nifti import write_nifti

HELPER_SEGMENTS = ("background", "foreground_scribbles", "background_scribbles")


def read_correction(
    path: Path, scan: Scan, classes: Sequence[str], segments: Any = None
) -> tuple[np.ndarray, list[str]]:
    """F x H x W class numbers, and what had to be assumed. `segments` is the client's list of what it drew."""
    check_size_at_once(scan.path, len(scan) * scan.shape[0] * scan.shape[1])
    if path.suffix == ".json":
        return _from_polygons(path, scan, classes), []
    if path.suffix == ".bin":
        with tempfile.TemporaryDirectory() as folder:
            write_nifti(Path(folder, "label.nii"), scan, _from_buffer(path, scan))
            return read_correction(Path(folder, "label.nii"), scan, classes, segments)
    found = examine(scan.path.parent, True, Sample(scan.path, [MaskFile(path)]))
    notes = [problem.cause for problem in found.problems]
    if not found.frames:
        raise InputError(path, notes[-1])
    if len(found.frames) != len(scan):
        raise InputError(path, f"has 1 frame and its image has {len(scan)}")
    layers = [layer for frame in found.frames.values() for layer in frame]
    # Slicer's own file says which value each segment has, and that is not its place once one has been deleted.
    names = (typed_segment_names(path) if format_of(path) == "nrrd" else {}) or _segment_names(segments)
    labels = {region.value: _class_of(region.value, classes, names, path) for one in layers for region in one.regions}
    legend = Legend(Meaning.CLASSES, tuple(classes), labels)
    return np.stack([legend.outlines(layers, scan.shape).class_map() for layers in found.frames.values()]), notes


def _segment_names(segments: Any) -> dict[int, Any]:
    """The name of each value, from the list that a client sends with its label."""
    listed = [one for one in segments if isinstance(one, dict)] if isinstance(segments, list) else []
    # OHIF gives each segment's value. Slicer numbers them in order, whatever its `idx` says.
    values = [one.get("segmentIndex", one.get("index", place)) for place, one in enumerate(listed, 1)]
    return {value: one.get("name") for value, one in zip(values, listed, strict=True) if isinstance(value, int)}


def _class_of(value: int, classes: Sequence[str], names: dict[int, Any], path: Path) -> int:
    """The class of a label's value, or 0 for one of the segments that Slicer's module keeps for itself."""
    if names.get(value) in HELPER_SEGMENTS and names[value] not in classes:
        return 0
    if len(classes) == 1:
        return 1
    if value in names:
        return _class_named(names[value], classes, path)
    if names:
        raise InputError(path, f"has the value {value_text(value)}, which none of its segments has")
    for step in (1, grey_step(len(classes))):
        if value in range(step, step * len(classes) + 1, step):
            return value // step
    raise InputError(path, f"has the value {value_text(value)}, but the classes are 1 to {len(classes)}")


def _class_named(name: Any, classes: Sequence[str], path: Path) -> int:
    if len(classes) > 1 and name not in classes:
        raise InputError(path, f"has a segment called {name!r}, but the classes are {', '.join(classes)}")
    return classes.index(name) + 1 if name in classes else 1


def _from_buffer(path: Path, scan: Scan) -> np.ndarray:
    """The class maps in the bare voxels that OHIF sends, row by row, of one or two bytes each."""
    shape = (len(scan), *scan.shape)
    width, rest = divmod(path.stat().st_size, int(np.prod(shape)))
    if rest or width not in (1, 2):
        raise InputError(path, f"has {path.stat().st_size:,} bytes, but its image has {np.prod(shape):,} pixels")
    return np.fromfile(path, f"<u{width}").reshape(shape)


def _from_polygons(path: Path, scan: Scan, classes: Sequence[str]) -> np.ndarray:
    """The class maps of polygons, in the form in which the server gives an outline to CVAT."""
    class_maps = np.zeros((len(scan), *scan.shape), np.uint8)
    try:
        for entry in json.loads(path.read_bytes())["annotations"]:
            lesions = [
                filled([np.array(contour, float)], scan.shape, _class_named(element["label"], classes, path))
                for element in entry["annotation"]["elements"]
                for contour in element["contours"]
            ]
            drawn = Outlines(scan.shape, list(filter(None, lesions))).class_map()
            np.copyto(class_maps[entry.get("frame", 0)], drawn, where=drawn > 0)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(path, f"is not polygons in the form that an outline comes in ({error!r})") from error
    return class_maps
