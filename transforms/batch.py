"""What the random transforms share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from torch import Tensor


class RandBatchTransform(RandomizableTransform):
    """Draws for each image on the host, then changes the whole batch where it lies. `prob` applies per image, and
    the batch's `strength`, if it has one, scales every range."""

    strength = 1.0

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, self.strength = data["image"], data.get("strength", 1.0)
        draws = {
            name: on_device(torch.from_numpy(drawn), image.device) if isinstance(drawn, np.ndarray) else drawn
            for name, drawn in self.draw(image.shape).items()
        }
        return {**data, **self.apply(data, **draws)}

    @abstractmethod
    def draw(self, shape: torch.Size) -> dict[str, Any]:
        """The draws for a batch of images of `shape`, named as `apply` takes them. Arrays reach it as tensors."""

    @abstractmethod
    def apply(self, data: Mapping[str, Any], *args: Any, **draws: Any) -> dict[str, Tensor]:
        """The entries of `data` that change."""

    def spread(self, limit: float, count: int, *shape: int) -> np.ndarray:
        """Uniform within `limit` of 0, or all 0 for an image that `prob` passes over."""
        chosen = self.R.random((count, *[1] * len(shape))) < self.prob
        return self.R.uniform(-limit, limit, (count, *shape)) * (self.strength * chosen)


def on_device(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.device.type == device.type and tensor.dtype != torch.float64:
        return tensor
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    # From pinned memory, the copy does not wait for the GPU's queue.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
