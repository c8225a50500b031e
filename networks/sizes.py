"""The input check that both networks share."""

import torch
from torch import Tensor


def check_sides(image: Tensor, multiple: int) -> None:
    if torch.jit.is_tracing():
        return
    height, width = image.shape[-2:]
    if height % multiple or width % multiple:
        fits = " x ".join(str(-(-side // multiple) * multiple) for side in (height, width))
        raise ValueError(f"input sides must be multiples of {multiple}: got {height} x {width}; {fits} would work")
