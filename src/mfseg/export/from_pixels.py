"""The one interface of exported models."""

from typing import Any

from torch import Tensor, nn

from mfseg.transforms import normalise
from mfseg.transforms.outlining import named


class FromPixels(nn.Module):
    """B x size x size x 3 uint8 RGB in; the network's outputs, by name, out."""

    def __init__(self, network: nn.Module, normalisation: Any) -> None:
        super().__init__()
        self.network, self.normalisation = network, normalisation

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return dict(named(self.network(self.normalised(image))))

    def normalised(self, image: Tensor) -> Tensor:
        return normalise(image.float(), self.normalisation, white=255).permute(0, 3, 1, 2)
