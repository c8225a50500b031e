"""Depthwise convolution whose backward pass is fast on a CPU.

oneDNN has a vectorised weight gradient only for undilated kernels at most 3 wide and no taller than the input; any
other shape is about 20 times slower. `Depthwise` restates its gradients, exactly, in those shapes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FAST_WIDTH = 3
FAST_SIDE_PADDING = 4  # with more, the forward pass leaves its vectorised kernel too
WANTED = [False, True, True]  # gradients of: input, weight, bias


class Depthwise(nn.Conv2d):
    """A depthwise convolution with "same" padding. Kernel sides are odd."""

    def __init__(self, channels: int, kernel: tuple[int, int], dilation: int = 1, bias: bool = True) -> None:
        padding = (kernel[0] // 2 * dilation, kernel[1] // 2 * dilation)
        super().__init__(channels, channels, kernel, padding=padding, dilation=dilation, groups=channels, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):
            return super().forward(x)
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return _Convolve.apply(x, self.weight.to(x.dtype), bias, self.dilation[0])


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.dilation = dilation
        return _convolve(x, weight, bias, dilation)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        x, weight = context.saved_tensors
        input_gradient = _convolve(gradient, weight.flip(2, 3), None, context.dilation)
        _, _, rows, columns = weight.shape
        weight_gradient, bias_gradient = _kernel_gradients(x, gradient, rows, columns, context.dilation)
        return input_gradient, weight_gradient, bias_gradient if context.needs_input_grad[2] else None, None


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    rows, columns = (side // 2 * dilation for side in weight.shape[2:])
    if columns > FAST_SIDE_PADDING:
        x, columns = F.pad(x, (columns, columns)), 0
    return F.conv2d(x, weight, bias, padding=(rows, columns), dilation=dilation, groups=len(weight))


def _kernel_gradients(x: Tensor, gradient: Tensor, rows: int, columns: int, dilation: int) -> tuple[Tensor, Tensor]:
    """The gradients of the weight and the bias."""
    if columns > rows:
        weight, bias = _kernel_gradients(_transposed(x), _transposed(gradient), columns, rows, dilation)
        return weight.mT, bias
    # A dilated kernel is a dense one of which only every `dilation`-th weight is used.
    height, width = (rows - 1) * dilation + 1, (columns - 1) * dilation + 1
    margin = height // 2 if height > x.shape[2] else 0
    padding = [height // 2, width // 2]
    if height > x.shape[2] or width > FAST_WIDTH:
        x, padding = F.pad(x, (width // 2, width // 2, margin, margin)), [height // 2 - margin, 0]
    parts = []
    for first in range(0, width, FAST_WIDTH):
        kernel = x.new_empty(x.shape[1], 1, height, min(FAST_WIDTH, width - first))
        shifted = x[..., first : first + gradient.shape[3] + kernel.shape[3] - 1]
        _, weight, bias = torch.ops.aten.convolution_backward(
            gradient, shifted, kernel, [len(kernel)], [1, 1], padding, [1, 1], False, [0, 0], len(kernel), WANTED
        )
        parts.append(weight)
    return torch.cat(parts, dim=3)[..., ::dilation, ::dilation], bias


def _transposed(x: Tensor) -> Tensor:
    return x.mT.contiguous(memory_format=torch.channels_last)
