"""Turning some of a batch's images into ones that hold no lesion. Put these before the other augmentations."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from mfseg.transforms.batch import RandBatchTransform
from mfseg.transforms.marks import LETTERS

BLANKS = 64
MARGIN, NARROWEST_STRIP = 0.04, 0.15  # shares of the width


class RandBlankd(RandBatchTransform):
    """Replace the image by a picture of nothing: a flat level, a ramp, noise or a page of text."""

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        chosen = np.flatnonzero(self.R.random(shape[0]) < self.prob)
        return {"chosen": chosen, "blanks": _blanks(*shape[2:])[self.R.randint(BLANKS, size=len(chosen))]}

    def apply(self, data: Mapping[str, Any], chosen: Tensor, blanks: Tensor) -> dict[str, Tensor]:
        if not len(chosen):
            return {}
        return {
            "image": data["image"].index_copy(0, chosen, blanks / 255),
            "label": data["label"].index_fill(0, chosen, 0),
        }


class RandHealthyd(RandBatchTransform):
    """Fill the image with the tissue on one side of its lesions, mirrored again and again, if there is enough of it."""

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        return {"wanted": self.R.random(shape[0]) < self.prob, "phase": self.R.randint(shape[3], size=shape[0])}

    def apply(self, data: Mapping[str, Any], wanted: Tensor, phase: Tensor) -> dict[str, Tensor]:
        image, label = data["image"], data["label"]
        width = image.shape[3]
        marked = (label[:, 0] != 0).any(dim=1).byte()
        left, right = (side.argmax(dim=1, keepdim=True) - round(MARGIN * width) for side in (marked, marked.flip(1)))
        strip = torch.maximum(left, right).clamp(min=1)
        chosen = wanted[:, None] & (strip >= NARROWEST_STRIP * width)
        columns = torch.arange(width, device=image.device)
        within = (columns + phase[:, None]) % (2 * strip)
        within = torch.minimum(within, 2 * strip - 1 - within)
        sources = torch.where(chosen, torch.where(left >= right, within, width - 1 - within), columns)
        return {
            "image": image.gather(3, sources[:, None, None].expand_as(image)),
            "label": label * ~chosen[..., None, None],
        }


@cache
def _blanks(height: int, width: int) -> np.ndarray:
    """uint8, N x 3 x H x W."""
    random, side = np.random.default_rng(0), 512
    pictures = []
    for number in range(BLANKS):
        first, second = random.uniform(0, 255, (2, random.choice([1, 1, 3])))
        if number % 4 == 0:
            picture = np.full((1, 1, 3), (0, 255, first)[number % 3])
        elif number % 4 == 1:
            line, angle = np.linspace(-0.5, 0.5, side), np.pi / 4 * random.integers(8)
            picture = first + (second - first) * (0.5 + line * np.cos(angle) + line[:, None] * np.sin(angle))[..., None]
        elif number % 4 == 2:
            cells = random.integers(side // 4, side)
            picture = random.normal(first, random.uniform(5, 90), (cells, cells, len(first)))
        else:
            picture = _page(random, side)[..., None]
        pixels = np.broadcast_to(picture, (*picture.shape[:2], 3)).clip(0, 255).astype(np.uint8, order="C")
        pictures.append(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).transpose(2, 0, 1))
    return np.array(pictures)


def _page(random: np.random.Generator, side: int) -> np.ndarray:
    page, scale = np.full((side, side), random.integers(200, 256), np.uint8), random.uniform(0.4, 1.5)
    for row in range(30, int(side * random.uniform(0.4, 1)), int(scale * random.uniform(28, 50))):
        words = " ".join("".join(random.choice(LETTERS, random.integers(2, 9))).lower() for _ in range(12))
        cv2.putText(page, words, (20, row), cv2.FONT_HERSHEY_SIMPLEX, scale, 0, 1 + int(scale))
    return page if random.random() < 0.75 else 255 - page
