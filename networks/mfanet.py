"""MFA-Net, an instance segmenter of 2,827,613 parameters: a detector whose masks are mixed from shared prototypes.

After J. Zhao, H. Tao, S. Liu, M. Li and H. Jin, "MFA-Net: Multiscale Feature Attention Network for Medical Image
Segmentation", Electronics 15(2), 2026. Our own implementation; docs/networks.md lists where we had to choose.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfseg.networks.anchors import BINS, STRIDES, expected_reach, relative_boxes
from mfseg.networks.mfanet_blocks import CBAM, SPPF, C2f, Fuse, GSConv, PrototypeHead, VoVGSCSP, conv
from mfseg.networks.mfanet_prediction import SparseMFANet
from mfseg.networks.sizes import check_sides

LEVEL_WIDTHS = (64, 128, 256)
PROTOTYPES = 32


class Neck(nn.Module):
    """Passes features from the coarsest level to the finest, and back."""

    def __init__(self, slim: bool, weighted: bool, skip: bool) -> None:
        super().__init__()
        self.skip = skip
        fine, middle, coarse = LEVEL_WIDTHS
        joins = ((coarse, middle), (middle, fine), (fine, middle, middle)[: 2 + skip], (middle, coarse))
        self.fuse = nn.ModuleList(Fuse(widths, weighted) for widths in joins)
        self.mix = nn.ModuleList(
            VoVGSCSP(sum(widths), widths[1]) if slim else C2f(sum(widths), widths[1], residual=False)
            for widths in joins
        )
        self.halve = nn.ModuleList((GSConv if slim else conv)(width, width, 3, 2) for width in (fine, middle))

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        between = self._join(0, [F.interpolate(coarse, scale_factor=2), middle])
        p3 = self._join(1, [F.interpolate(between, scale_factor=2), fine])
        p4 = self._join(2, [self.halve[0](p3), between, middle][: 2 + self.skip])
        return [p3, p4, self._join(3, [self.halve[1](p4), coarse])]

    def _join(self, index: int, maps: list[Tensor]) -> Tensor:
        return self.mix[index](self.fuse[index](maps))


class MFANet(nn.Module):
    """B x 3 x H x W in; out, by name, what `mfseg.inference.decoding` turns into lesions.

    For each of A anchors there are `scores` (B x classes x A), `boxes` (B x 4 x A: left, top, right, bottom as shares
    of the input's sides) and `coefficients` (B x 32 x A) for the `prototypes` (B x 32 x H/4 x W/4). In training mode
    `class_logits` and `distances` (B x 64 x A) stand in place of the first two.

    Args:
        classes: lesion classes, not counting the background.
        attention: CBAM at the end of the backbone.
        slim_neck: GSConv and VoV-GSCSP in the neck.
        weighted_fusion: learned weights where the neck joins levels.
        same_level_skip: the backbone's middle level also enters the neck's second pass.
    """

    def __init__(
        self,
        classes: int = 1,
        attention: bool = True,
        slim_neck: bool = True,
        weighted_fusion: bool = True,
        same_level_skip: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(conv(3, 16, 3, 2), conv(16, 32, 3, 2), C2f(32, 32), conv(32, 64, 3, 2), C2f(64, 64, 2)),
                nn.Sequential(conv(64, 128, 3, 2), C2f(128, 128, 2)),
                nn.Sequential(
                    conv(128, 256, 3, 2), C2f(256, 256), SPPF(256), CBAM(256) if attention else nn.Identity()
                ),
            ]
        )
        self.neck = Neck(slim_neck, weighted_fusion, same_level_skip)
        self.box_heads = nn.ModuleList(_head(width, 64, 4 * BINS, bias=1.0) for width in LEVEL_WIDTHS)
        # Scores start as if a 640-pixel image held five objects, so that background does not swamp the first steps.
        self.class_heads = nn.ModuleList(
            _head(width, 64, classes, bias=math.log(5 / (classes * (640 / stride) ** 2)))
            for width, stride in zip(LEVEL_WIDTHS, STRIDES, strict=True)
        )
        self.coefficient_heads = nn.ModuleList(_head(width, PROTOTYPES, PROTOTYPES) for width in LEVEL_WIDTHS)
        self.prototype_head = PrototypeHead(LEVEL_WIDTHS[0], PROTOTYPES)

    def levels(self, image: Tensor) -> list[Tensor]:
        """The features that the heads read, at strides 8, 16 and 32."""
        check_sides(image, STRIDES[-1])
        stages = [image]
        for stage in self.backbone:
            stages.append(stage(stages[-1]))
        return self.neck(*stages[1:])

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        levels = self.levels(image)
        class_logits, distances, coefficients = (
            torch.cat([head(level).flatten(2) for head, level in zip(heads, levels, strict=True)], dim=2)
            for heads in (self.class_heads, self.box_heads, self.coefficient_heads)
        )
        masks = {"coefficients": coefficients, "prototypes": self.prototype_head(levels[0])}
        if self.training:
            return {"class_logits": class_logits, "distances": distances, **masks}
        boxes = relative_boxes(expected_reach(distances), *image.shape[2:])
        return {"scores": class_logits.sigmoid(), "boxes": boxes, **masks}

    @property
    def attention_kernel(self) -> list[int] | None:
        """The shape of the one convolution whose sigmoid is the spatial attention, by which a report finds it."""
        return next((list(block.places.weight.shape) for block in self.modules() if isinstance(block, CBAM)), None)

    def for_counting(self) -> nn.Module:
        """A copy whose work is counted layer by layer, as published figures are, and not with kernels merged."""
        plain: Any = copy.deepcopy(self)
        plain.prototype_head = nn.Sequential(*plain.prototype_head)
        return plain

    def for_prediction(self, threshold: float, box_margin: float, fallback: float = 1) -> nn.Module:
        """A module that finds the same lesions in one image, for less work."""
        return SparseMFANet(self, threshold, box_margin, fallback)


def _head(inputs: int, width: int, outputs: int, bias: float | None = None) -> nn.Sequential:
    last = nn.Conv2d(width, outputs, 1)
    if bias is not None and last.bias is not None:
        nn.init.constant_(last.bias, bias)
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), last)
