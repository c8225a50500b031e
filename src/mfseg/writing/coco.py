"""Outlines as COCO polygons: (x, y) from the top left corner of the top left pixel."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mfseg.errors import MfsegError
from mfseg.outlines import Outline, Outlines
from mfseg.storage.files import write_json
from mfseg.storage.results_records import replacing_table
from mfseg.writing.jobs import Job

Entry = dict[str, Any]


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


def coco_frame(job: Job, frame_index: int, outlines: Outlines, class_names: Sequence[str]) -> Entry:
    """A COCO image that holds its own annotations, each with its class by name."""
    annotations = [
        {
            "category_id": class_names[lesion.label - 1],
            "segmentation": [ring.ravel().tolist() for ring in polygons(lesion)],
            "bbox": [lesion.left, lesion.top, *lesion.pixels.shape[::-1]],
            "area": lesion.area,
            "score": float(lesion.score),
            "iscrowd": 0,
        }
        for lesion in outlines.lesions
    ]
    height, width = outlines.shape
    place = {"file_name": job.file, "frame": frame_index, "name": job.name}
    return place | {"height": height, "width": width, "annotations": annotations}


def update_coco(path: Path, names: Collection[str], frames: Iterable[Entry], class_names: Sequence[str]) -> None:
    """In the COCO file at `path`, put `frames` in place of the images of `names`, and keep the other images."""
    kept = [frame for frame in _frames_in(path) if frame["name"] not in names]
    labels = {name: label for label, name in enumerate(class_names, 1)}
    images: list[Entry] = []
    annotations: list[Entry] = []
    for image_id, frame in enumerate(sorted([*kept, *frames], key=lambda frame: frame["name"]), 1):
        images.append({key: value for key, value in frame.items() if key != "annotations"} | {"id": image_id})
        for annotation in frame["annotations"]:
            label = labels.setdefault(annotation["category_id"], len(labels) + 1)
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": image_id, "category_id": label})
    categories = [{"id": label, "name": name} for name, label in labels.items()]
    info = {"description": "Lesions outlined by mfseg"}
    with replacing_table(path) as draft:
        write_json(draft, {"info": info, "images": images, "annotations": annotations, "categories": categories})


def _frames_in(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    try:
        document = json.loads(path.read_bytes())
        classes = {category["id"]: category["name"] for category in document["categories"]}
        frames = {image["id"]: image | {"name": image["name"], "annotations": []} for image in document["images"]}
        for annotation in document["annotations"]:
            named = annotation | {"category_id": classes[annotation["category_id"]]}
            frames[annotation["image_id"]]["annotations"].append(named)
    except (ValueError, KeyError, TypeError) as error:
        raise MfsegError(f"{path} is not as mfseg writes it and is left as it is: move it and predict again") from error
    return list(frames.values())


def _with_hole(ring: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Join `hole` to `ring` by a seam of no width, since a COCO polygon cannot have holes."""
    distances = np.abs(ring[:, None] - hole).sum(axis=2)
    leave, enter = np.unravel_index(distances.argmin(), distances.shape)
    return np.concatenate([ring[: leave + 1], hole[enter:], hole[: enter + 1], ring[leave:]])
