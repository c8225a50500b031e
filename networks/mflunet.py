"""MFLUnet, a U-Net of 38,757 parameters, and our `deep` variant of it.

After D. Cao, R. Zhang and Y. Zhang, "MFLUnet: multi-scale fusion lightweight Unet for medical image segmentation",
Biomedical Optics Express 15(10), 2024. Our own implementation; docs/networks.md lists where we had to choose.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import torch
from monai.utils import look_up_option
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from mfseg.networks import mflunet_deep
from mfseg.networks.depthwise import Depthwise
from mfseg.networks.rewrites import BlockedPool, InterleavedStem
from mfseg.networks.sizes import check_sides

WIDTHS = (16, 16, 24, 32, 48)
BACKGROUND_LOGIT = -2.0
# (kernel length, dilation) of each pair of strips
STRIPS = {"dilated": ((5, 1), (5, 2), (7, 3)), "undilated": ((5, 1), (9, 1), (19, 1))}

ABLATIONS = {"block", "fusion", "reduction"}  # the arguments that only the paper's layers have

Variant = Literal["fast", "paper", "deep"]
Block = Literal["dilated", "undilated", "single", "plain"]
Fusion = Literal["neighbours", "single", "none"]


class MSBDCB(nn.Module):
    """Multi-scale banded dilated convolution block: strips of three spans, after a kernel that fills their gaps."""

    def __init__(self, inputs: int, outputs: int, activation: nn.Module, block: Block = "dilated") -> None:
        super().__init__()
        self.local = Depthwise(inputs, (5, 5))
        self.branches = nn.ModuleList(
            [Depthwise(inputs, (7, 7), 3)]
            if block == "single"
            else [
                nn.Sequential(Depthwise(inputs, (1, length), dilation), Depthwise(inputs, (length, 1), dilation))
                for length, dilation in STRIPS[block]
            ]
        )
        self.mix = nn.Sequential(
            nn.Conv2d(inputs, inputs, 1), activation, Depthwise(inputs, (5, 5)), nn.Conv2d(inputs, outputs, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        total = local = self.local(x)
        for branch in self.branches:
            total = branch(local) + total
        return self.mix(total)


class ExtractionAndFusion(nn.Module):
    """Makes the skips of stages 1 to 3, each from thinned copies of its stage and, optionally, its two neighbours."""

    def __init__(self, reduction: int, neighbours: bool) -> None:
        super().__init__()
        self.reach = int(neighbours)
        stages = range(1 - self.reach, 4 + self.reach)
        thin = [width // reduction for width in WIDTHS]
        self.extract = nn.ModuleList(
            nn.Conv2d(WIDTHS[stage], thin[stage], 1) if reduction > 1 else nn.Identity() for stage in stages
        )
        self.fuse = nn.ModuleList(
            nn.Conv2d(sum(thin[stage - self.reach : stage + self.reach + 1]), WIDTHS[stage], 3, padding=1)
            for stage in (1, 2, 3)
        )

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        # The stem's copy is only used at half size, and halving before thinning gives the same for less work.
        used = [F.avg_pool2d(stages[0], 2), *stages[1:]] if self.reach else stages[1:4]
        thin = [extract(x) for extract, x in zip(self.extract, used, strict=True)]
        skips = []
        for index, fuse in enumerate(self.fuse):
            height = stages[index + 1].shape[2]
            skips.append(
                fuse(torch.cat([_resized(x, height) for x in thin[index : index + 2 * self.reach + 1]], dim=1))
            )
        return skips


class MFLUnet(nn.Module):
    """B x 3 x H x W in, one map of logits per class out; in training mode, a list of four, the finest first.

    `fast` and `deep` answer at a quarter of the input's size and `paper` at half: enlarge the logits bilinearly,
    then cut at 0.

    Args:
        classes: lesion classes, not counting the background.
        variant: `paper` has group norm and GELU. `fast` has batch norm, which folds away, and ReLU, and its last
            stage stays at stride 4 without the skip from the stem. It also starts from weights that train faster.
            `deep` has other layers, in `mflunet_deep`, and takes none of the arguments below.
        block: `dilated` strips; `undilated` strips of the same spans; a `single` dilated 7 x 7 kernel; or two `plain`
            3 x 3 convolutions in place of the whole block.
        fusion: skips are made from three `neighbours`, from a `single` stage, or are the stage itself (`none`).
        reduction: how many times thinner the fused copies are; 1 fuses the stages as they are.
    """

    def __init__(
        self,
        classes: int = 1,
        variant: Variant = "fast",
        block: Block = "dilated",
        fusion: Fusion = "neighbours",
        reduction: int = 8,
    ) -> None:
        super().__init__()
        for choice, kind in ((variant, Variant), (block, Block), (fusion, Fusion)):
            look_up_option(choice, get_args(kind))
        self.deep = mflunet_deep.DeepLayers() if variant == "deep" else None
        if self.deep is None:
            self._build(classes, variant == "paper", block, fusion, reduction)
        elif (block, fusion, reduction) != ("dilated", "neighbours", 8):
            raise ValueError("block, fusion and reduction are for the variants fast and paper; set variant too")
        else:
            self._add_heads(classes, mflunet_deep.WIDTHS[:-1])
            self._start_as_background()

    def _build(self, classes: int, paper: bool, block: Block, fusion: Fusion, reduction: int) -> None:
        self.stem_skip = paper
        activation = nn.GELU() if paper else nn.ReLU(inplace=True)
        norm: Callable[[int], nn.Module] = (lambda width: nn.GroupNorm(4, width)) if paper else nn.BatchNorm2d
        pool, double = nn.MaxPool2d(2), nn.Upsample(scale_factor=2.0, mode="bilinear")

        def body(inputs: int, outputs: int) -> nn.Module:
            if block != "plain":
                return MSBDCB(inputs, outputs, activation, block)
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), activation, nn.Conv2d(outputs, outputs, 3, padding=1)
            )

        def stage(layer: nn.Module, width: int, resize: nn.Module | None = None) -> nn.Module:
            return nn.Sequential(layer, norm(width), resize or nn.Identity(), activation)

        w0, w1, w2, w3, w4 = WIDTHS
        self.encoder = nn.ModuleList(
            [
                stage(nn.Conv2d(3, w0, 3, stride=2, padding=1), w0),
                stage(nn.Sequential(nn.Conv2d(w0, w0, 3, padding=1, groups=w0), nn.Conv2d(w0, w1, 1)), w1, pool),
                stage(body(w1, w2), w2, pool),
                stage(body(w2, w3), w3, pool),
                stage(body(w3, w4), w4),
            ]
        )
        self.skips = None if fusion == "none" else ExtractionAndFusion(reduction, fusion == "neighbours")
        self.decoder = nn.ModuleList(
            [stage(body(w4, w3), w3), stage(body(w3, w2), w2, double), stage(body(w2, w1), w1, double)]
        )
        self.last = stage(nn.Conv2d(w1, w0, 3, padding=1), w0, double if paper else None)
        self._add_heads(classes, (w0, w1, w2, w3))
        if not paper:
            self._start_transparent()
            self._start_as_background()

    def _add_heads(self, classes: int, widths: Sequence[int]) -> None:
        self.head = nn.Conv2d(widths[0], classes, 1)
        self.side_heads = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in widths[1:])

    def _start_as_background(self) -> None:
        for head in (self.head, *self.side_heads):
            nn.init.constant_(head.get_parameter("bias"), BACKGROUND_LOGIT)

    @torch.no_grad()
    def _start_transparent(self) -> None:
        """A block has no residual path, so with torch's starting weights little of the image gets through six of them.
        Here square depthwise kernels start near the identity, and the others keep a signal's size."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None and layer not in (self.head, *self.side_heads):
                layer.bias.zero_()
                if layer.groups == 1:
                    nn.init.orthogonal_(layer.weight)
                elif layer.kernel_size == (5, 5):
                    layer.weight.mul_(0.5)[:, :, 2, 2] += 1

    def forward(self, image: Tensor) -> Tensor | list[Tensor]:
        check_sides(image, 16)
        finest, *others = self._features(image) if self.deep is None else self.deep(image)
        if not self.training:
            return self.head(finest)
        return [self.head(finest)] + [head(x) for head, x in zip(self.side_heads, others, strict=True)]

    def _features(self, image: Tensor) -> list[Tensor]:
        x, stages = image, []
        for layer in self.encoder:
            x = layer(x)
            stages.append(x)
        skips = stages[1:4] if self.skips is None else self.skips(stages)
        decoded: list[Tensor] = []
        for index, layer in enumerate(self.decoder):
            x = layer(x) + skips[2 - index]
            decoded.insert(0, x)
        x = self.last(x)
        return [x + stages[0] if self.stem_skip else x, *decoded]

    def for_prediction(self, threshold: float, box_margin: float, fallback: float = 1) -> nn.Module:
        """A copy that gives the same logits faster on ONNX Runtime. It has no use for the arguments."""
        faster: Any = copy.deepcopy(self).eval()
        if faster.deep is not None:
            faster.deep.stem[0] = InterleavedStem(faster.deep.stem[0])
            return faster
        faster.encoder[0][0] = InterleavedStem(faster.encoder[0][0])
        for index in (1, 2, 3):
            body, norm, *_ = faster.encoder[index]
            if isinstance(norm, nn.BatchNorm2d) and (layers := getattr(body, "mix", body))[-1].kernel_size == (1, 1):
                layers[-1] = BlockedPool(fuse_conv_bn_eval(layers[-1], norm))
                faster.encoder[index] = body
        return faster


def _resized(x: Tensor, height: int) -> Tensor:
    """Bilinear. To halve that way is to average 2 x 2 cells, which has faster kernels."""
    if x.shape[2] == height:
        return x
    return F.avg_pool2d(x, 2) if x.shape[2] > height else F.interpolate(x, scale_factor=2, mode="bilinear")
