"""The layers of MFLUnet's `deep` variant, which does its work on small maps, where a layer costs almost nothing."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from mfseg.networks.depthwise import Depthwise

# At strides 4, 8, 16, 32 and 64. ONNX Runtime keeps its fast memory layout only for multiples of 16 channels.
WIDTHS = (16, 16, 48, 96, 128)
BLOCKS = (0, 1, 1, 2, 1)
FIRST_WIDE_STAGE = 3  # from here on, halving is depthwise and a stage ends in a channel gate
EXPANSION, GATE_WIDTH = 2, 16
RESIDUAL_SCALE = 0.3  # at the start, so that the image gets through all the blocks


class InvertedResidual(nn.Module):
    """A depthwise 5 x 5 kernel, then a widening and a narrowing of the channels, added to the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = _pointwise(EXPANSION * width, width, linear=True)
        nn.init.constant_(narrow.get_parameter("1.weight"), RESIDUAL_SCALE)
        self.layers = nn.Sequential(_depthwise(width, 5), _pointwise(width, EXPANSION * width), narrow)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class ChannelGate(nn.Module):
    """Scales each channel by what the whole image holds (squeeze and excitation)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        squeeze, excite = nn.Conv2d(width, GATE_WIDTH, 1), nn.Conv2d(GATE_WIDTH, width, 1)
        self.layers = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.layers(x)


class DeepLayers(nn.Module):
    """B x 3 x H x W in; out, the decoder's features at strides 4, 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _normed(nn.Conv2d(3, WIDTHS[0], 4, stride=4, bias=False))
        self.encoder = nn.ModuleList(_stage(number) for number in range(1, len(WIDTHS)))
        self.narrow = nn.ModuleList(_pointwise(coarse, fine, linear=True) for fine, coarse in pairwise(WIDTHS))
        self.decoder = nn.ModuleList(nn.Sequential(_depthwise(one, 3), _pointwise(one, one)) for one in WIDTHS[:-1])

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image)]
        for stage in self.encoder:
            maps.append(stage(maps[-1]))
        for level in reversed(range(len(self.decoder))):
            coarse = F.interpolate(self.narrow[level](maps[level + 1]), scale_factor=2.0, mode="bilinear")
            if coarse.shape != maps[level].shape:  # Halving an odd side rounds up.
                coarse = coarse[..., : maps[level].shape[2], : maps[level].shape[3]]
            maps[level] = self.decoder[level](maps[level] + coarse)
        return maps[:-1]


def _stage(number: int) -> nn.Sequential:
    inputs, outputs = WIDTHS[number - 1 : number + 1]
    blocks = [InvertedResidual(outputs) for _ in range(BLOCKS[number])]
    if number < FIRST_WIDE_STAGE:
        return nn.Sequential(_normed(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False)), *blocks)
    halve = _normed(nn.Conv2d(inputs, inputs, 3, 2, 1, groups=inputs, bias=False), linear=True)
    return nn.Sequential(halve, _pointwise(inputs, outputs), *blocks, ChannelGate(outputs))


class _BatchNorm(nn.BatchNorm2d):
    """It takes a batch of one image whose map has shrunk to one cell, by using its running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == x.shape[1]:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


def _normed(convolution: nn.Conv2d, linear: bool = False) -> nn.Sequential:
    return nn.Sequential(convolution, _BatchNorm(convolution.out_channels), *[nn.ReLU(inplace=True)] * (not linear))


def _pointwise(inputs: int, outputs: int, linear: bool = False) -> nn.Sequential:
    return _normed(nn.Conv2d(inputs, outputs, 1, bias=False), linear)


def _depthwise(width: int, side: int) -> nn.Sequential:
    return _normed(Depthwise(width, (side, side), bias=False), linear=True)
