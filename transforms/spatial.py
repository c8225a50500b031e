"""Augmentations that move the image and its label together."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mfseg.transforms.batch import RandBatchTransform

CONTROL_POINTS = 7


class Tile(NamedTuple):
    """An image of the batch, and where its first pixel falls on a mosaic's canvas."""

    source: int
    top: int
    left: int


class RandWarpd(RandBatchTransform):
    """Flip, rotate, zoom, stretch, shift and bend, in a single resampling.

    Args:
        size: the output's side. It shows the middle of a larger input, such as a mosaic.
        rotate: the largest angle, in degrees.
        zoom: the least and greatest magnification.
        stretch: the largest change of width over height, as a logarithm.
        shift: the largest move, as a share of the side.
        elastic: the largest move of a control point of the bending, as a share of the side.
        flip: the chances of mirroring left to right, and top to bottom.
        fill: the grey, 0 to 1, of what comes into view from outside the image.
    """

    def __init__(
        self,
        size: int,
        rotate: float = 0,
        zoom: tuple[float, float] = (1, 1),
        stretch: float = 0,
        shift: float = 0,
        elastic: float = 0,
        flip: tuple[float, float] = (0, 0),
        fill: float = 0,
        prob: float = 1,
    ) -> None:
        super().__init__(prob)
        self.size, self.fill, self.flip, self.zoom = size, fill, flip, zoom
        self.rotate, self.stretch, self.shift, self.elastic = rotate, stretch, shift, elastic

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        """Where a coarse lattice of the output lies in the input, as complex x + iy from -1 to 1."""
        count = shape[0]
        edge = 1 - 1 / self.size
        line = np.linspace(-edge, edge, CONTROL_POINTS)
        widening = np.exp(self.spread(self.stretch, count, 1, 1) / 2)
        mirror_x, mirror_y = (np.where(self.R.random((count, 1, 1)) < chance, -1, 1) for chance in self.flip)
        points = line * mirror_x / widening + 1j * line[:, None] * mirror_y * widening
        points = points + self.spread(2 * self.shift, count, 1, 1, 2) @ (1, 1j)
        points = points + self.spread(2 * self.elastic, count, CONTROL_POINTS, CONTROL_POINTS, 2) @ (1, 1j)
        zoom = np.where(self.R.random((count, 1, 1)) < self.prob, self.R.uniform(*self.zoom, (count, 1, 1)), 1)
        points = points * np.exp(1j * np.radians(self.spread(self.rotate, count, 1, 1))) / zoom**self.strength
        return {"lattice": np.stack([points.real / shape[3], points.imag / shape[2]], axis=1) * self.size}

    def apply(self, data: Mapping[str, Any], lattice: Tensor) -> dict[str, Tensor]:
        # Bilinear enlargement as two matrix products, which takes a third of the time.
        identity = torch.eye(CONTROL_POINTS, device=lattice.device)
        weights = F.interpolate(identity[None], self.size, mode="linear", align_corners=True)[0]
        grid = (weights.T @ (lattice @ weights)).permute(0, 2, 3, 1)
        image = F.grid_sample(data["image"] - self.fill if self.fill else data["image"], grid, align_corners=False)
        label = F.grid_sample(data["label"], grid, mode="nearest", align_corners=False)
        return {"image": image.add_(self.fill) if self.fill else image, "label": label}


class RandMosaicd(RandBatchTransform):
    """Join each image and three others of its batch at a random point of a canvas twice their size.

    Follow it with `RandWarpd`, which cuts the canvas back. It rests in the `last_epochs` of training, which it learns
    from the batch's `epochs_left`, so that training ends on whole images.
    """

    def __init__(self, last_epochs: int = 10, fill: float = 0, prob: float = 1) -> None:
        super().__init__(prob)
        self.last_epochs, self.fill = last_epochs, fill

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        resting = data.get("epochs_left", self.last_epochs) < self.last_epochs
        return dict(data) if resting else super().__call__(data)

    def draw(self, shape: torch.Size) -> dict[str, Any]:
        count, _, height, width = shape
        mosaics = []
        for index, others in enumerate(zip(*(self.R.permutation(count) for _ in range(3)), strict=True)):
            row, column = (self.R.randint(side // 2, 3 * side // 2 + 1) for side in (height, width))
            corners = itertools.product((row - height, row), (column - width, column))
            tiles = [Tile(source, *corner) for source, corner in zip((index, *others), corners, strict=True)]
            mosaics.append(tiles if self.R.random() < self.prob else [Tile(index, height // 2, width // 2)])
        return {"mosaics": mosaics}

    def apply(self, data: Mapping[str, Any], mosaics: list[list[Tile]]) -> dict[str, Tensor]:
        image, label = data["image"], data["label"]
        count, _, height, width = image.shape
        images = image.new_full((count, image.shape[1], 2 * height, 2 * width), self.fill)
        labels = label.new_zeros(count, label.shape[1], 2 * height, 2 * width)
        highest_numbers = label[:, -1].amax(dim=(1, 2))
        for index, tiles in enumerate(mosaics):
            taken = 0
            for tile in tiles:
                _paste(images[index], image, tile)
                numbers = _paste(labels[index], label, tile)[1:]
                numbers += taken * (numbers > 0)
                taken = taken + highest_numbers[tile.source]
        return {"image": images, "label": labels}


def _paste(canvas: Tensor, batch: Tensor, tile: Tile) -> Tensor:
    """Copy as much of a tile as fits, and give that part of the canvas."""
    height, width = batch.shape[2:]
    place = canvas[:, max(tile.top, 0) : tile.top + height, max(tile.left, 0) : tile.left + width]
    part = batch[tile.source, :, max(-tile.top, 0) :, max(-tile.left, 0) :]
    return place.copy_(part[:, : place.shape[1], : place.shape[2]])
