"""Every exported file is read back, and must give what the torch network gives."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from mfseg.data.phantoms import phantom
from mfseg.errors import MfsegError
from mfseg.export.from_pixels import FromPixels
from mfseg.geometry import Placement
from mfseg.inference.decoding import decode
from mfseg.storage.models import ModelRecord
from mfseg.transforms.outlining import per_image

# Of a logit or score, and the share of an image's pixels that may change class.
FLOAT32_TOLERANCES = 2e-3, 1e-3
FLOAT16_TOLERANCES = 5e-2, 1e-2
SAMPLE_COUNT = 6

Outputs = Mapping[str, np.ndarray]


class Reference:
    """What `network` gives on `images`, which are uint8, N x 3 x size x size."""

    def __init__(self, network: nn.Module, record: ModelRecord, images: Tensor) -> None:
        self.record, self.pixels = record, images.cpu().permute(0, 2, 3, 1).contiguous()
        with torch.no_grad():
            self.expected = per_image(FromPixels(network, record.normalisation)(self.pixels))
        self.names = list(self.expected[0])

    def check(self, what: str, run: Callable[[np.ndarray], Outputs], half: bool = False) -> None:
        """`run` takes one image's size x size x 3 pixels to its outputs."""
        output_tolerance, mask_tolerance = FLOAT16_TOLERANCES if half else FLOAT32_TOLERANCES
        first = self.names[0]
        for image, expected in zip(self.pixels.numpy(), self.expected, strict=True):
            found = run(image)
            if list(found) == self.names and found[first].shape == expected[first].shape:
                close = np.allclose(found[first], expected[first], rtol=output_tolerance, atol=output_tolerance)
                # Rounding can put a score either side of the threshold, so masks are compared under torch's scores.
                changed = self._mask(expected) != self._mask({**found, first: expected[first]})
                if close and changed.mean() <= mask_tolerance:
                    continue
            raise MfsegError(f"the {what} does not give what torch gives, so it was not written; model.pt is kept")

    def _mask(self, outputs: Outputs) -> np.ndarray:
        whole = Placement.of_whole((self.record.size, self.record.size))
        return decode(outputs, whole, self.record.decoding).class_map()


def sample_images(size: int) -> Tensor:
    """For a model whose data are not at hand: synthetic scans, tinted so that the channels' order matters."""
    random = np.random.default_rng(0)
    scans = [phantom(random, (size, size))[0] * random.uniform(0.8, 1, (3, 1, 1)) for _ in range(SAMPLE_COUNT)]
    return torch.from_numpy(np.array(scans, np.uint8))
