"""The blocks of MFA-Net."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfseg.networks.depthwise import Depthwise


def normed(convolution: nn.Conv2d, linear: bool = False) -> nn.Sequential:
    norm = nn.BatchNorm2d(convolution.out_channels, eps=1e-3, momentum=0.03)
    return nn.Sequential(convolution, norm, nn.Identity() if linear else nn.SiLU())


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, linear: bool = False) -> nn.Sequential:
    return normed(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), linear)


class C2f(nn.Module):
    """A chain of units on half of the channels; every link's output is kept and mixed at the end."""

    def __init__(self, inputs: int, outputs: int, units: int = 1, residual: bool = True) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        # As two convolutions, not one that is then split: slicing makes ONNX Runtime change its memory layout.
        self.bypass, self.enter = conv(inputs, half, 1), conv(inputs, half, 1)
        self.units = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(units))
        self.leave = conv((2 + units) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        kept = [self.bypass(x), self.enter(x)]
        for unit in self.units:
            kept.append(unit(kept[-1]) + kept[-1] if self.residual else unit(kept[-1]))
        return self.leave(torch.cat(kept, dim=1))


class SPPF(nn.Module):
    """Spatial pyramid pooling: maxima over 1, 5, 9 and 13 cells."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = conv(width, width // 2, 1)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.leave = conv(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.enter(x)]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        return self.leave(torch.cat(pooled, dim=1))


class CBAM(nn.Module):
    """Attention over channels, then over places."""

    def __init__(self, width: int, ratio: int = 32) -> None:
        super().__init__()
        self.channels = nn.Sequential(
            nn.Conv2d(width, width // ratio, 1, bias=False), nn.ReLU(), nn.Conv2d(width // ratio, width, 1, bias=False)
        )
        self.places = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.channels(x.mean((2, 3), keepdim=True)) + self.channels(x.amax((2, 3), keepdim=True))).sigmoid()
        return x * self.places(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], dim=1)).sigmoid()


class GSConv(nn.Module):
    """Half of the channels from a full convolution and half from a depthwise one on those, shuffled together."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, linear: bool = False) -> None:
        super().__init__()
        self.dense_width = outputs // 2
        self.dense = conv(inputs, outputs // 2, kernel, stride, linear)
        self.sparse = normed(Depthwise(outputs // 2, (5, 5), bias=False), linear)
        self.shuffle: nn.Module = nn.ChannelShuffle(outputs // 2)  # even channels, then odd

    def forward(self, x: Tensor) -> Tensor:
        dense = self.dense(x)
        return self.shuffle(torch.cat([dense, self.sparse(dense)], dim=1))


class VoVGSCSP(nn.Module):
    """Half of the channels pass a residual pair of GSConvs; the other half go round it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.bypass = conv(inputs, half, 1), conv(inputs, half, 1)
        self.body = nn.Sequential(GSConv(half, half, 1), GSConv(half, half, 3, linear=True))
        self.shortcut = conv(half, half, 1, linear=True)
        self.leave = conv(outputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        entered = self.enter(x)
        return self.leave(torch.cat([self.bypass(x), self.body(entered) + self.shortcut(entered)], dim=1))


class Fuse(nn.Module):
    """Concatenation; if `weighted`, each input is first scaled by its learned share (Bi-FPN)."""

    def __init__(self, widths: Sequence[int], weighted: bool) -> None:
        super().__init__()
        self.widths = widths
        self.weights = nn.Parameter(torch.ones(len(widths))) if weighted else None

    def forward(self, maps: list[Tensor]) -> Tensor:
        if self.weights is not None:
            maps = [x * share for x, share in zip(maps, shares(self.weights), strict=True)]
        return torch.cat(maps, dim=1)


def shares(weights: Tensor) -> Tensor:
    return weights.relu() / (weights.relu().sum() + 1e-4)


class PrototypeHead(nn.Sequential):
    """A convolution, a learned doubling and two more. The middle two run as one, at 40% of their cost."""

    def __init__(self, width: int, prototypes: int) -> None:
        double = nn.ConvTranspose2d(width, width, 2, stride=2)
        super().__init__(conv(width, width, 3), double, conv(width, width, 3), conv(width, prototypes, 1))

    def forward(self, level: Tensor) -> Tensor:
        first, double, middle, last = self
        layer, norm, activation = middle.children()
        kernel, bias_kernel = merged_kernels(double, layer.weight)
        parts = ((first(level), kernel), (torch.ones_like(level[:1, :1]), bias_kernel))
        phases, bias = (F.conv2d(x, weight, padding=1).permute(0, 2, 3, 1) for x, weight in parts)
        woven = (phases + bias).unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return last(activation(norm(woven[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2))))


def merged_kernels(double: Any, weight: Any) -> tuple[Tensor, Tensor]:
    """A 2 x 2 transposed convolution and the 3 x 3 `weight` after it, as one 2 x 2 kernel with four times the outputs.

    Each of the four fine cells round a corner of the coarse grid depends only on the 2 x 2 coarse cells round it. The
    doubling's bias stops at the map's edge, so it gets a second kernel, to run over a map of ones.
    """
    with_bias = torch.cat([double.weight, double.bias[None, :, None, None].expand(1, -1, 2, 2)])
    merged = F.conv2d(with_bias, weight, padding=2)
    phases = torch.cat([merged[..., row::2, column::2].flip(2, 3) for row in (0, 1) for column in (0, 1)], dim=1)
    return phases[:-1].transpose(0, 1), phases[-1:].transpose(0, 1)
