"""Outlines as COCO polygons: (x, y) from the top left corner of the top left pixel."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from mfseg.outlines import Outline, Outlines


def polygons(outline: Outline) -> list[np.ndarray]:
    """N x 2 corners for each piece of the lesion. They follow pixel edges, so filling them gives the same pixels."""
    # Contours run through the centres of border pixels. At twice the size, each of those lies next to one corner.
    doubled = outline.pixels.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour.reshape(-1, 2) + 1) // 2 + (outline.left, outline.top) for contour in contours]
    rings = [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in rings]
    parents = hierarchy[0, :, 3]
    for hole in np.flatnonzero(parents >= 0):
        rings[parents[hole]] = _with_hole(rings[parents[hole]], rings[hole])
    return [rings[index] for index in np.flatnonzero(parents < 0)]


def coco_frame(file_name: str, frame_index: int, outlines: Outlines) -> dict[str, Any]:
    """One entry for `coco_document`."""
    annotations = [
        {
            "category_id": lesion.label,
            "segmentation": [ring.ravel().tolist() for ring in polygons(lesion)],
            "bbox": [lesion.left, lesion.top, *lesion.pixels.shape[::-1]],
            "area": lesion.area,
            "score": float(lesion.score),
            "iscrowd": 0,
        }
        for lesion in outlines.lesions
    ]
    height, width = outlines.shape
    return {"file_name": file_name, "frame": frame_index, "height": height, "width": width, "annotations": annotations}


def coco_document(frames: Iterable[dict[str, Any]], class_names: Sequence[str]) -> dict[str, Any]:
    images, annotations = [], []
    for image_id, frame in enumerate(frames, 1):
        images.append({"id": image_id} | {key: value for key, value in frame.items() if key != "annotations"})
        annotations += [{"image_id": image_id} | annotation for annotation in frame["annotations"]]
    return {
        "info": {"description": "Lesions outlined by mfseg"},
        "images": images,
        "annotations": [{"id": number} | annotation for number, annotation in enumerate(annotations, 1)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(class_names, 1)],
    }


def _with_hole(ring: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """COCO has no holes: go to the hole, round it and back along a seam of no width."""
    distances = np.abs(ring[:, None] - hole).sum(axis=2)
    leave, enter = np.unravel_index(distances.argmin(), distances.shape)
    return np.concatenate([ring[: leave + 1], hole[enter:], hole[: enter + 1], ring[leave:]])
