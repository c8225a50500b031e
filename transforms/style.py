"""Making an image look as if another scanner, or other settings, had made it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mfseg.transforms.batch import RandBatchTransform

DEPTH_BANDS = 5


class RandStyled(RandBatchTransform):
    """Change the image's brightness, and not its colours, in three ways.

    Args:
        tone: how far the grey curve bends, as a share of white.
        texture: the largest change in the strength of fine detail, as a logarithm. Coarser detail changes half as much.
        depth: the largest change of gain from each fifth of the height to the next, as a logarithm. It tends to fade.
    """

    def __init__(self, tone: float = 0, texture: float = 0, depth: float = 0, prob: float = 1) -> None:
        super().__init__(prob)
        self.tone, self.texture, self.depth = tone, texture, depth

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        count = shape[0]
        steps = self.spread(self.depth, count, 1, DEPTH_BANDS, 1) - np.abs(
            self.spread(0.6 * self.depth, count, 1, 1, 1)
        )
        return {
            "bends": self.spread(self.tone, count, 2, 1, 1),
            "detail": np.exp(self.spread(self.texture, count, 2, 1, 1) * np.array([1, 0.5])[:, None, None]),
            "gains": np.exp(steps.cumsum(axis=2)),
        }

    def apply(self, data: Mapping[str, Any], bends: Tensor, detail: Tensor, gains: Tensor) -> dict[str, Tensor]:
        image = data["image"]
        grey = image.mean(dim=1, keepdim=True)
        small = F.avg_pool2d(grey, 4)
        smooth = _enlarged(F.avg_pool2d(small, 8, ceil_mode=True), small)
        # The fine detail is `grey` less the enlarged `small`; taking the latter off here saves an enlargement.
        coarse = smooth + (small - smooth) * detail[:, 1:] - small * detail[:, :1]
        styled = _enlarged(coarse, grey).addcmul_(grey, detail[:, :1]).clamp_(0, 1)
        angle = math.pi * styled
        styled.addcmul_(angle.sin(), bends[:, :1]).addcmul_(angle.mul_(2).sin_(), 0.7 * bends[:, 1:])
        styled *= F.interpolate(gains, (grey.shape[2], 1), mode="bilinear", align_corners=True)
        return {"image": (image + styled.sub_(grey)).clamp_(0, 1)}


def _enlarged(small: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(small, like.shape[2:], mode="bilinear")
