"""What a model costs to run."""

import copy
import timeit
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from mfseg.inference.segmenter import load

TIMED_IMAGES, TURNS = 8, 3


@torch.no_grad()
def network_cost(network: nn.Module, size: int) -> dict[str, int]:
    """Its `parameters`, and the `macs` of its convolutions and matrix products in predicting one image."""
    own: Any = network
    network = (own.for_counting() if hasattr(own, "for_counting") else copy.deepcopy(own)).eval()
    parameters = list(network.parameters())
    with FlopCounterMode(display=False) as counter:
        network(parameters[0].new_zeros(1, 3, size, size))
    return {"parameters": sum(one.numel() for one in parameters), "macs": counter.get_total_flops() // 2}


def latency_ms(model: Path, images: Tensor) -> float:
    """The exported network on one CPU thread. `images` are real ones, as a detector's work depends on what it finds."""
    runtime = load(model, threads=1).runtime
    pixels = images[:TIMED_IMAGES].cpu().permute(0, 2, 3, 1).contiguous().numpy()
    # An image's best turn is the one that other work disturbed least.
    return 1000 * median(min(timeit.repeat(partial(runtime, one), number=1, repeat=TURNS)) for one in pixels)
