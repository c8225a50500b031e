"""Exact rewrites of trained layers that ONNX Runtime runs faster."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# On AVX-512, ONNX Runtime pools in its fast memory layout only if the channels are a multiple of this.
CHANNEL_BLOCK = 16


def convolution(weight: Tensor, bias: Tensor | None = None, groups: int = 1, **geometry: Any) -> nn.Conv2d:
    outputs, inputs, rows, columns = weight.shape
    layer = nn.Conv2d(inputs * groups, outputs, (rows, columns), groups=groups, bias=bias is not None, **geometry)
    layer.load_state_dict({"weight": weight} if bias is None else {"weight": weight, "bias": bias})
    return layer


class InterleavedStem(nn.Module):
    """A first convolution that reads each row's pixels as they lie, RGBRGB, so that nothing need be transposed."""

    def __init__(self, stem: Any) -> None:
        super().__init__()
        weight = stem.weight.permute(0, 2, 3, 1).flatten(2)[:, None]
        stride, padding = ((rows, stem.in_channels * columns) for rows, columns in (stem.stride, stem.padding))
        self.convolution = convolution(weight, stem.bias, stride=stride, padding=padding)

    def forward(self, image: Tensor) -> Tensor:
        return self.convolution(image.permute(0, 2, 3, 1).reshape(len(image), 1, image.shape[2], -1))


class BlockedPool(nn.Module):
    """A convolution, ReLU and 2 x 2 max pool, with spare channels to fill the last block."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.width = layer.out_channels
        spare = -self.width % CHANNEL_BLOCK
        weight = torch.cat([layer.weight, layer.weight.new_zeros(spare, *layer.weight.shape[1:])])
        self.convolution = convolution(weight, F.pad(layer.bias, (0, spare)), padding=layer.padding)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.convolution(x).relu(), 2)[:, : self.width]
