"""MFA-Net's anchors and boxes. A box is (left, top, right, bottom) in input pixels, along dimension 1."""

import math

import torch
from torch import Tensor

STRIDES = (8, 16, 32)
BINS = 16
TINY = 1e-7


def anchor_grid(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The centre (2 x A, as x and y) and stride (A) of every cell of every level, row by row."""
    centres, strides = [], []
    for stride in STRIDES:
        xs, ys = ((torch.arange(side // stride, device=device) + 0.5) * stride for side in (width, height))
        centres.append(torch.stack(torch.meshgrid(xs, ys, indexing="xy")).flatten(1))
        strides.append(torch.full_like(centres[-1][0], stride))
    return torch.cat(centres, dim=1), torch.cat(strides)


def expected_reach(distances: Tensor) -> Tensor:
    """B x 64 x ... logits, 16 bins for each side, to the B x 4 x ... distances from the anchor, in strides."""
    bins = torch.arange(BINS, device=distances.device, dtype=distances.dtype).view(-1, *[1] * (distances.ndim - 2))
    return (distances.unflatten(1, (4, BINS)).softmax(dim=2) * bins).sum(dim=2)


def boxes_from(reach: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    return torch.cat([centres - reach[:, :2] * strides, centres + reach[:, 2:] * strides], dim=1)


def relative_boxes(reach: Tensor, height: int, width: int) -> Tensor:
    """The boxes of all anchors, as shares of the input's sides."""
    return boxes_from(reach, *anchor_grid(height, width, reach.device)) / reach.new_tensor([[width], [height]] * 2)


def complete_iou(one: Tensor, other: Tensor) -> Tensor:
    """IoU, less penalties for the distance between the centres and for unlike proportions (Zheng et al., 2020)."""
    starts, ends = (one[:, :2], other[:, :2]), (one[:, 2:], other[:, 2:])
    sides = [end - start for start, end in zip(starts, ends, strict=True)]
    shared = _area((torch.minimum(*ends) - torch.maximum(*starts)).clamp(min=0))
    iou = shared / (_area(sides[0]) + _area(sides[1]) - shared + TINY)
    offset = ((starts[0] + ends[0] - starts[1] - ends[1]) / 2).square().sum(dim=1)
    diagonal = (torch.maximum(*ends) - torch.minimum(*starts)).square().sum(dim=1)
    angles = [torch.atan(side[:, 0] / (side[:, 1] + TINY)) for side in sides]
    unlike = (2 / math.pi * (angles[0] - angles[1])).square()
    weight = (unlike / (1 - iou + unlike + TINY)).detach()
    return iou - offset / (diagonal + TINY) - weight * unlike


def _area(sides: Tensor) -> Tensor:
    return sides[:, 0] * sides[:, 1]
