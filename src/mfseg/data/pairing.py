"""Which file is the mask of which."""

import re
from pathlib import Path

_MASK = re.compile(r"(.*)_(mask|segmentation)(_\d+)?", re.IGNORECASE)


def without_masks(paths: list[Path]) -> list[Path]:
    masks = {mask for group in pair(paths).values() for mask in group}
    return [path for path in paths if path not in masks]


def pair(paths: list[Path]) -> dict[Path, list[Path]]:
    found: dict[str, list[Path]] = {}
    images = []
    for path in paths:
        match = _MASK.fullmatch(path.stem)
        if match or path.parent.name.lower() in ("mask", "masks", "instances", "ground truth"):
            found.setdefault(match[1] if match else path.stem, []).append(path)
        else:
            images.append(path)
    return {image: found.get(image.stem, []) for image in images}
