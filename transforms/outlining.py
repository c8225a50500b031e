"""Post-processing, by the same code that `mfseg.load` uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform
from torch import Tensor

from mfseg.inference.decoding import decode
from mfseg.storage.models import Decoding


def named(outputs: Tensor | Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    return {"logits": outputs} if isinstance(outputs, Tensor) else outputs


def per_image(outputs: Tensor | Mapping[str, Tensor]) -> list[dict[str, np.ndarray]]:
    arrays = {name: output.detach().float().cpu().contiguous().numpy() for name, output in named(outputs).items()}
    return [dict(zip(arrays, one, strict=True)) for one in zip(*arrays.values(), strict=True)]


class Outlined(Transform):
    """Add `outlines`: for each image of a batch, the lesions that `decode` finds in `pred`, at the size of the
    picture that its `placement` describes."""

    def __init__(self, threshold: float, box_margin: float = 0, fallback: float = 1) -> None:
        self.decoding = Decoding(threshold, box_margin, fallback)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        images = zip(per_image(data["pred"]), data["placement"], strict=True)
        return {**data, "outlines": [decode(outputs, placement, self.decoding) for outputs, placement in images]}
