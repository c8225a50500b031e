"""The answer to a request for an outline."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.errors import MfsegError
from mfseg.inference.segmenter import Segmenter
from mfseg.label.volumes import MASK_SUFFIXES, MASK_TYPES, write_mask
from mfseg.measuring.result import Result
from mfseg.outlines import Outlines
from mfseg.reading import open_scan
from mfseg.reading.scan import check_size_at_once
from mfseg.writing.coco import polygons

SIZES = ("unit", "area", "longest_diameter", "perpendicular_diameter")


def numbered(classes: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(classes, 1)}


def outline(
    segmenter: Segmenter, image: Path, request: Mapping[str, Any], folder: Path
) -> tuple[Path | None, dict[str, Any]]:
    """Outline an image. Returns a mask file in `folder`, unless only polygons are asked for, and the JSON answer."""
    only_polygons = request.get("output") == "json"
    suffix = _choice(request, "result_extension", MASK_SUFFIXES)
    dtype = np.dtype(_choice(request, "result_dtype", MASK_TYPES))
    scan, classes = open_scan(image), segmenter.class_names
    check_size_at_once(image, len(scan) * scan.shape[0] * scan.shape[1] * dtype.itemsize)
    class_maps, lesions, annotations = np.zeros((len(scan), *scan.shape), dtype), [], []
    for index, result in enumerate(map(segmenter, scan)):
        class_maps[index] = result.mask
        lesions += _sizes(index, result, classes)
        if only_polygons or not request.get("result_extension"):
            annotations.append({"frame": index, "annotation": {"elements": _elements(result.outlines, classes)}})
    warnings = [*scan.warnings, *filter(None, [segmenter.caution(scan)])]
    facts = {"label_names": numbered(classes), "lesions": lesions, "warnings": warnings}
    facts |= {"annotations": annotations} if annotations else {}
    if only_polygons:
        return None, facts
    write_mask(path := folder / f"{os.urandom(8).hex()}{suffix}", scan, class_maps)
    return path, facts


def _choice(request: Mapping[str, Any], key: str, choices: Sequence[str]) -> str:
    if (value := request.get(key) or choices[0]) not in choices:
        raise MfsegError(f"{key} is {value!r}; it must be one of {', '.join(choices)}")
    return value


def _sizes(frame: int, result: Result, classes: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {"frame": frame, "class": classes[lesion.label - 1], "score": lesion.score}
        | {name: getattr(lesion, name) for name in SIZES}
        for lesion in result.lesions
    ]


def _elements(outlines: Outlines, classes: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {"label": classes[lesion.label - 1], "contours": [ring.tolist() for ring in polygons(lesion)]}
        for lesion in outlines.lesions
    ]
