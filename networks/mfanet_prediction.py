"""MFA-Net for one image at a time, doing only the work whose result will be read."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from mfseg.networks.anchors import expected_reach, relative_boxes
from mfseg.networks.mfanet_blocks import GSConv, merged_kernels, shares
from mfseg.networks.rewrites import InterleavedStem, convolution

# How many of its level's cells a head sees on every side.
HALO = 2
# The prototype head sees 1.5, and decoding reads 1.5 prototype cells, of half the size, past a grown box.
PROTOTYPE_HALO = 2.25
NEARLY_BEST = 0.98  # of the best score; rounding may reorder scores that are closer
NARROWEST = 2  # cells; export would treat a window of 0 or 1 as a special case


class SparseMFANet(nn.Module):
    """Gives `network`'s scores; its boxes and coefficients wherever a score is above `threshold`, or is the best and
    above `fallback`; and its prototypes within those boxes, grown by `margin` of their sides and 1.5 cells. Elsewhere
    the values mean nothing."""

    def __init__(self, network: Any, threshold: float, margin: float, fallback: float) -> None:
        super().__init__()
        self.network, self.threshold, self.margin = copy.deepcopy(network).eval(), threshold, margin
        self.fallback = min(fallback, threshold)
        self.prototype_head = FoldedPrototypes(self.network.prototype_head)
        _keep_blocked_layout(self.network)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        network = self.network
        levels = network.levels(image)
        scores = torch.cat(
            [head(x).flatten(2) for head, x in zip(network.class_heads, levels, strict=True)], 2
        ).sigmoid()
        passing = scores.amax(dim=1) > (NEARLY_BEST * scores.max()).clamp(self.fallback, self.threshold)
        maps: list[tuple[Tensor, ...]] = []
        for index, own in enumerate(passing.split([level.shape[2:].numel() for level in levels], dim=1)):
            within = _window(levels[index], _anchor_surrounds(levels[index]), own)
            maps.append((within(network.box_heads[index], expected_reach), within(network.coefficient_heads[index])))
        reach, coefficients = (torch.cat([x.flatten(2) for x in kind], 2) for kind in zip(*maps, strict=True))
        boxes = relative_boxes(reach, *image.shape[2:])

        starts, ends = boxes[0, :2], boxes[0, 2:]
        growth, (height, width) = self.margin * (ends - starts), levels[0].shape[2:]
        sides = boxes.new_tensor([[width], [height]] * 2)
        surrounds = torch.cat([starts - growth, 1 - ends - growth]) * sides - PROTOTYPE_HALO
        within = _window(levels[0], surrounds, passing)
        prototypes = within(self.prototype_head, scale=2)
        return {"scores": scores, "boxes": boxes, "coefficients": coefficients, "prototypes": prototypes}


class FoldedPrototypes(nn.Module):
    """The prototype head with its norms folded in, and its last layers run before the phases are woven together."""

    def __init__(self, head: Any) -> None:
        super().__init__()
        self.first = head[0]
        middle, last = (fuse_conv_bn_eval(layer, norm) for layer, norm, _ in (head[2], head[3]))
        kernel, bias_kernel = merged_kernels(head[1], middle.weight)
        self.merged = convolution(kernel, middle.bias.repeat(4), padding=1)
        self.merged_bias = convolution(bias_kernel, padding=1)
        self.last = convolution(last.weight.repeat(4, 1, 1, 1), last.bias.repeat(4), groups=4)

    def forward(self, level: Tensor) -> Tensor:
        x = self.merged(self.first(level)) + self.merged_bias(torch.ones_like(level[:, :1]))
        phases = F.silu(self.last(F.silu(x))).unflatten(1, (2, 2, -1))
        # One axis at a time, for which ONNX Runtime has a fast path.
        doubled = phases.movedim(2, 5).flatten(4).movedim(1, 3).flatten(2, 3)
        return doubled.narrow(2, 1, 2 * level.shape[2]).narrow(3, 1, 2 * level.shape[3])


@torch.no_grad()
def _keep_blocked_layout(network: Any) -> None:
    """Turn into convolutions the steps for which ONNX Runtime would leave its fast memory layout, and come back."""
    stem = network.backbone[0][0]
    stem[0] = InterleavedStem(stem[0])
    for block in [block for block in network.modules() if isinstance(block, GSConv)]:
        block.shuffle = convolution(block.shuffle(torch.eye(2 * block.dense_width)[..., None, None]).transpose(0, 1))
    for fuse, mix in zip(network.neck.fuse, network.neck.mix, strict=True):
        if fuse.weights is not None:
            scale, fuse.weights = shares(fuse.weights).repeat_interleave(torch.tensor(fuse.widths)), None
            for reader in (mix.enter, mix.bypass):
                reader[0].weight *= scale[:, None, None]


def _anchor_surrounds(level: Tensor) -> Tensor:
    """4 x anchors: the cells to the left, above, to the right and below that an anchor's heads do not see."""
    height, width = level.shape[2:]
    cells = [(column, row, width - 1 - column, height - 1 - row) for row in range(height) for column in range(width)]
    return level.new_tensor([[count - HALO for count in side] for side in zip(*cells, strict=True)])


def _window(level: Tensor, surrounds: Tensor, passing: Tensor) -> Callable[..., Tensor]:
    """Runs a head, which may enlarge `scale` times, on `level` less the surround that no `passing` anchor needs."""
    height, width = level.shape[2:]
    most = level.new_tensor([max(width - NARROWEST, 0), max(height - NARROWEST, 0)])
    spare = torch.where(passing, surrounds, height + width).amin(dim=1).clamp(min=0).floor()
    before = torch.minimum(spare[:2], most)
    after = torch.minimum(spare[2:], most - before)
    left, top, columns, rows = torch.cat([before, level.new_tensor([width, height]) - before - after]).long().tolist()
    for start, length, side in ((left, columns, width), (top, rows, height)):
        for fact in (start >= 0, length >= min(NARROWEST, side), start + length <= side):
            torch._check(fact)
    part = level.narrow(2, top, rows).narrow(3, left, columns)
    around = (left, width - left - columns, top, height - top - rows)
    return lambda head, then=_unchanged, scale=1: F.pad(then(head(part)), [scale * side for side in around])


def _unchanged(x: Tensor) -> Tensor:
    return x
