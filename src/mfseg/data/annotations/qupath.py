"""GeoJSON as QuPath exports it: one file for each image, in the pixels of its full resolution."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.data.annotations.drawings import Shape, Size, parsing
from mfseg.data.annotations.inventory import Inventory, unused
from mfseg.data.annotations.polygons import combined, polygon
from mfseg.data.annotations.sidecars import Frames, sidecar_layout
from mfseg.data.masks.ignored import IGNORE
from mfseg.data.samples import Layout
from mfseg.outlines import Outline
from mfseg.reading import open_scan

Json = dict[str, Any]
# What QuPath's commands and models make, by today's names and by those of version 0.2.
_DETECTED = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")
# QuPath's class for the area in which everything has been annotated.
_REGION = "Region*"


def find(inventory: Inventory) -> list[Path]:
    return inventory.json_files(lambda content: _top_features(content) is not None)


def read(inventory: Inventory, files: list[Path]) -> Layout:
    with_detections: list[Path] = []

    def frames(path: Path, image: Path) -> Frames:
        with parsing(path, "GeoJSON"):
            features = list(_with_children(_top_features(inventory.content(path)) or []))
            drawn = [feature for feature in features if not _is_detected(feature)]
            # Annotations with no class, beside detections, only mark where the detection was run.
            if len(drawn) < len(features) and any(_class_name(feature) not in (None, _REGION) for feature in drawn):
                with_detections.append(path)
                features = drawn
            elif len(drawn) < len(features):
                features = [feature for feature in features if _is_detected(feature) or _class_name(feature)]
            return _by_frame(features, is_loop=len(open_scan(image)) > 1)

    layout = sidecar_layout(inventory, "QuPath GeoJSON", files, frames)
    layout.problems += unused(inventory.root, with_detections, "sets of detections, which no person drew,")
    return layout


def _top_features(content: Any) -> list[Json] | None:
    """The features of a collection, of a bare list or of a single feature; None if this is not GeoJSON."""
    if isinstance(content, dict) and content.get("type") == "FeatureCollection":
        return content.get("features")
    listed = content if isinstance(content, list) else [content]
    return listed if listed and isinstance(listed[0], dict) and listed[0].get("type") == "Feature" else None


def _with_children(features: list[Json]) -> Iterator[Json]:
    for feature in features:
        if _object_type(feature) not in ("root", "PathRootObject"):
            yield feature
        yield from _with_children(_properties(feature).get("childObjects", []))


def _properties(feature: Json) -> Json:
    return feature.get("properties") or {}


def _object_type(feature: Json) -> Any:
    return _properties(feature).get("objectType") or _properties(feature).get("object_type") or feature.get("id")


def _is_detected(feature: Json) -> bool:
    return _object_type(feature) in _DETECTED


def _class_name(feature: Json) -> str | None:
    named = _properties(feature).get("classification")
    if isinstance(named, dict):
        named = named.get("name") or named.get("names")
    return ": ".join(named) if isinstance(named, list) else named and str(named)


def _by_frame(features: list[Json], is_loop: bool) -> Frames:
    planes: dict[int | None, list[Json]] = {} if features else {None: []}
    for feature in features:
        # QuPath leaves out the plane when it is the first.
        plane = feature["geometry"].get("plane", {})
        frame = max(int(plane.get("z", 0)), int(plane.get("t", 0)))
        planes.setdefault(frame if is_loop or frame else None, []).append(feature)
    return {frame: _shapes(own) for frame, own in planes.items()}


def _shapes(features: list[Json]) -> list[Shape]:
    regions = [feature["geometry"] for feature in features if _class_name(feature) == _REGION]
    shapes = [
        Shape(_class_name(feature), partial(_outline, feature["geometry"]), is_by_model=_is_detected(feature))
        for feature in features
        if _class_name(feature) != _REGION
    ]
    return [*shapes, Shape(IGNORE, partial(_outside, regions))] if regions else shapes


def _outside(regions: list[Json], size: Size) -> Outline | None:
    inside = [outline for region in regions if (outline := _outline(region, size))]
    return combined([Outline(0, 0, np.ones(size, bool))], inside)


def _outline(geometry: Json, size: Size) -> Outline | None:
    match geometry["type"]:
        case "Polygon":
            return _filled(geometry["coordinates"], size)
        case "MultiPolygon":
            # The parts do not overlap, so an island in a hole is simply inside three rings.
            return _filled([ring for part in geometry["coordinates"] for ring in part], size)
        case "GeometryCollection":
            return combined([outline for part in geometry["geometries"] if (outline := _outline(part, size))])
        case kind:
            raise ValueError(f"it has a {'point' if 'Point' in kind else 'line'} and no outline")


def _filled(rings: list[Any], size: Size) -> Outline:
    return polygon([np.array(ring, float)[:, :2] for ring in rings], size, holes=True)
