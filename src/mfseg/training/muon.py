"""Muon: momentum whose update to each layer is orthogonalised, so that all of the layer's directions learn at one pace.

After K. Jordan and others, "Muon: an optimizer for hidden layers in neural networks", 2024. Torch's own takes only
matrices, one at a time. These networks have hundreds of small kernels, which here are stacked and treated together.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# Of the odd polynomial that draws singular values towards 1, and how often it is applied.
LINEAR, CUBIC, QUINTIC, ROUNDS = 3.4445, -4.7750, 2.0315, 5
UPDATE_SIZE = 0.2  # root mean square; about AdamW's, so that rates and decays mean much the same
BLOCK = 32  # sides are padded to multiples of this, so that few stacks are needed


class Muon(torch.optim.Optimizer):
    """A kernel counts as a matrix with a row for each output channel, and a bias or norm's scale as one row, which
    does not decay."""

    def __init__(self, network: nn.Module, lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        parameters = list(network.parameters())
        # In a tensor, the rate can change under a captured CUDA graph.
        rate = torch.tensor(float(lr), device=parameters[0].device)
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay, "momentum": momentum})
        alike = defaultdict(list)
        for one in parameters:
            alike[tuple(side if side == 1 else BLOCK * math.ceil(side / BLOCK) for side in _sides(one))].append(one)
        self._stacks = [_Stack(members, sides) for sides, members in alike.items()]
        self._slots = {one: slot for stack in self._stacks for one, slot in stack.slots.items()}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        parameters = [one for one in group["params"] if one.grad is not None]
        gradients, slots = [one.grad for one in parameters], [self._slots[one] for one in parameters]
        for one in parameters:
            if not self.state[one]:
                self.state[one]["momentum"] = torch.zeros_like(one)
        momenta = [self.state[one]["momentum"] for one in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        torch._foreach_copy_(slots, torch._foreach_lerp(gradients, momenta, group["momentum"]))  # Nesterov's look ahead
        for stack in self._stacks:
            stack.orthogonalise(group["lr"])
        if kernels := [one for one in parameters if one.ndim > 1]:
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(parameters, slots)


class _Stack:
    """Matrices padded with zeros, which stay zeros, to the same `sides`. A slot shows one in its parameter's shape."""

    def __init__(self, parameters: Sequence[Tensor], sides: tuple[int, ...]) -> None:
        matrices = parameters[0].new_zeros(len(parameters), *sides)
        self.slots = {
            one: matrix[: _sides(one)[0], : _sides(one)[1]].view(one.shape)
            for one, matrix in zip(parameters, matrices, strict=True)
        }
        self._wide = matrices if sides[0] <= sides[1] else matrices.mT
        self._sizes = matrices.new_tensor([[[UPDATE_SIZE * math.sqrt(max(_sides(one)))]] for one in parameters])

    def orthogonalise(self, rate: Tensor) -> None:
        x = self._wide / (torch.linalg.matrix_norm(self._wide, keepdim=True) + 1e-12)
        for _ in range(ROUNDS if x.shape[1] > 1 else 0):
            square = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=CUBIC, alpha=QUINTIC), x, beta=LINEAR)
        torch.mul(x, self._sizes * rate, out=self._wide)


def _sides(parameter: Tensor) -> tuple[int, int]:
    rows = len(parameter) if parameter.ndim > 1 else 1
    return rows, parameter.numel() // rows
