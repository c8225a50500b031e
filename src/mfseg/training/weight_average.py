"""The running average of a network's weights: this is what is validated and saved."""

import copy
import math

import torch
from torch import Tensor, nn


class Average:
    """Follows the weights and norm statistics with a decay of `decay` x (1 - exp(-updates / `ramp`)); 0 copies them."""

    def __init__(self, network: nn.Module, decay: float, ramp: float) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self.decay, self.ramp = decay, ramp
        self._averaged, self._followed = _floats(self.network), _floats(network)

    def update(self, updates: int) -> None:
        torch._foreach_lerp_(self._averaged, self._followed, 1 - self.decay * (1 - math.exp(-updates / self.ramp)))


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
