"""Letting other people's networks stand in a bundle."""

from typing import Any

from torch import Tensor, nn


def with_plain_outputs(network: nn.Module) -> nn.Module:
    """`network`, giving one map of logits when predicting, and a map or a list of them, finest first, in training."""
    network.register_forward_hook(_plain)
    return network


def _plain(network: nn.Module, inputs: Any, outputs: Any) -> Any:
    if isinstance(outputs, Tensor):
        # DynUNet stacks its deep supervision along a new axis.
        return list(outputs.unbind(1)) if outputs.ndim == 5 else outputs
    if isinstance(outputs, list | tuple) and not network.training:
        return outputs[0]
    return outputs
