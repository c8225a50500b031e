"""Augmentations that move the image and its label together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mfseg.transforms.batch import RandBatchTransform

CONTROL_POINTS = 7
# For each mosaic: how far its join is moved down and right, and whether it has all four tiles.
Layouts = list[tuple[list[int], bool]]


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
        points = points * np.exp(1j * np.radians(self.spread(self.rotate, count, 1, 1))) / zoom
        return {"lattice": np.stack([points.real / shape[3], points.imag / shape[2]], axis=1) * self.size}

    def apply(self, data: Mapping[str, Any], lattice: Tensor) -> dict[str, Tensor]:
        grid = F.interpolate(lattice, (self.size, self.size), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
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
        count, _, *sides = shape
        joined = self.R.random(count) < self.prob
        tiles = np.stack([np.arange(count), *(self.R.permutation(count) for _ in range(3))], axis=1)
        # An image left alone is the first tile, moved to the middle.
        moves = [np.where(joined, self.R.randint(-side // 2, side // 2 + 1, count), side // 2) for side in sides]
        return {"tiles": tiles, "layouts": list(zip(np.stack(moves, axis=1).tolist(), joined.tolist(), strict=True))}

    def apply(self, data: Mapping[str, Any], tiles: Tensor, layouts: Layouts) -> dict[str, Tensor]:
        labels = data["label"][tiles]
        if labels.shape[2] == 2:
            numbers = labels[:, :, 1]
            counts = numbers.amax(dim=(2, 3), keepdim=True)
            numbers += (counts.cumsum(dim=1) - counts) * (numbers > 0)
        return {"image": _tiled(data["image"][tiles], layouts, self.fill), "label": _tiled(labels, layouts, 0)}


def _tiled(tiles: Tensor, layouts: Layouts, fill: float) -> Tensor:
    count, _, channels, height, width = tiles.shape
    canvas = tiles.new_full((count, channels, 2 * height, 2 * width), fill)
    for index, ((down, right), joined) in enumerate(layouts):
        for tile in range(4 if joined else 1):
            top, left = tile // 2 * height + down, tile % 2 * width + right
            place = canvas[index, :, max(top, 0) : top + height, max(left, 0) : left + width]
            place.copy_(tiles[index, tile, :, max(-top, 0) :, max(-left, 0) :][:, : place.shape[1], : place.shape[2]])
    return canvas
