"""Loading through mfseg's own reader: rows first, upright, and in the colours that a viewer shows.

Both transforms give `image`, uint8 of 3 x `size` x `size`, and its `placement` in the picture.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from mfseg.data import Dataset
from mfseg.data.splitting.perceptual_hash import perceptual_hash
from mfseg.geometry import fit
from mfseg.outlines import Outlines
from mfseg.reading import read

IGNORED = -1


class LoadFramed(Transform):
    """Load `image`: a path, with the number of a `frame` if it is not the first, or a frame already read."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        source = data["image"]
        pixels, placement = fit(
            source if isinstance(source, np.ndarray) else read(source)[data.get("frame", 0)], self.size
        )
        return {**data, "image": torch.from_numpy(pixels).permute(2, 0, 1), "placement": placement}


class LoadCased(LoadFramed):
    """Load a `case` of `dataset`, and add its `label`, its `truth` at the picture's own size, and its `digest`.

    The label is the class map, int16 of 1 x `size` x `size`, with -1 where the truth is ignored. With `instances`, a
    second channel numbers the lesions.
    """

    def __init__(self, dataset: Dataset, size: int, instances: bool = False) -> None:
        super().__init__(size)
        self.dataset, self.instances = dataset, instances

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        frame, truth = self.dataset.load(data["case"])
        loaded = super().__call__({**data, "image": frame, "truth": truth, "digest": perceptual_hash(frame)})
        small = loaded["placement"].shrink(truth, self.size)
        # Smallest on top, so that a lesion drawn inside another is not lost.
        small = replace(small, lesions=sorted(small.lesions, key=lambda lesion: lesion.area))
        maps = [small.class_map(), small.instance_map()] if self.instances else [small.class_map()]
        label = np.stack(maps).astype(np.int16)
        for ignored in (
            loaded["placement"].shrink(Outlines(truth.shape, [*filter(None, [truth.ignored])]), self.size).lesions
        ):
            label[0][ignored.window][ignored.pixels & (label[0][ignored.window] == 0)] = IGNORED
        return {**loaded, "label": torch.from_numpy(label)}
