"""Augmentations of brightness, colour and texture, and the normalising that follows them."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
import torch
from monai.transforms import Transform
from monai.utils import look_up_option
from torch import Tensor
from torch.nn import functional as F

from mfseg.transforms.batch import RandBatchTransform

Normalisation = Literal["standard", "unit"]

GREY = np.full((3, 3), 1 / 3)
QUARTER_HUE_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


class RandColourd(RandBatchTransform):
    """Brightness, contrast, saturation, hue and RGB shift, as one linear map of each pixel's colour.

    Each argument is the largest change: `gain`, `contrast` (about mid-grey), `saturation` and `tint` (each channel's
    own gain) as shares; `hue` as a share of a full turn; `brightness` and `rgb_shift` as amounts added, with white 1.
    `grey` is the chance that an image loses all its colour.
    """

    def __init__(
        self,
        gain: float = 0,
        brightness: float = 0,
        contrast: float = 0,
        saturation: float = 0,
        hue: float = 0,
        rgb_shift: float = 0,
        prob: float = 1,
        tint: float = 0,
        grey: float = 0,
    ) -> None:
        super().__init__(prob)
        self.gain, self.brightness, self.contrast = gain, brightness, contrast
        self.saturation, self.hue, self.rgb_shift, self.tint = saturation, hue, rgb_shift, tint
        self.grey = grey

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        gain, brightness, contrast, saturation, turn = (
            self.spread(limit, shape[0], 1, 1)
            for limit in (self.gain, self.brightness, self.contrast, self.saturation, 2 * np.pi * self.hue)
        )
        colour = (1 + saturation) * (np.cos(turn) * (np.eye(3) - GREY) + np.sin(turn) * QUARTER_HUE_TURN)
        shift, tint = (self.spread(limit, shape[0], 3, 1) for limit in (self.rgb_shift, self.tint))
        is_coloured = self.R.random((shape[0], 1, 1)) >= self.grey
        return {
            "matrix": (1 + gain) * (1 + contrast) * np.where(is_coloured, (GREY + colour) * (1 + tint), GREY),
            "offset": brightness - contrast / 2 + shift * is_coloured,
        }

    def apply(self, data: Mapping[str, Any], matrix: Tensor, offset: Tensor) -> dict[str, Tensor]:
        image = data["image"]
        return {"image": torch.baddbmm(offset, matrix, image.flatten(2)).clamp_(0, 1).view(image.shape)}


class RandGammad(RandBatchTransform):
    """Raise the image to a power between 1 / `gamma` and `gamma`."""

    def __init__(self, gamma: float, prob: float = 1) -> None:
        super().__init__(prob)
        self.gamma = gamma

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        return {"power": np.exp(self.spread(np.log(self.gamma), shape[0], 1, 1, 1))}

    def apply(self, data: Mapping[str, Any], power: Tensor) -> dict[str, Tensor]:
        # Several times faster than pow() with a tensor as the exponent, and the floor keeps log() off its slow path.
        return {"image": data["image"].clamp(min=1e-6).log2_().mul_(power).exp2_()}


class RandSharpnessd(RandBatchTransform):
    """Move the image towards a blurred copy, or as far away from it, by up to `amount`; at 1, all the way."""

    def __init__(self, amount: float, prob: float = 1) -> None:
        super().__init__(prob)
        self.amount = amount

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        blur = self.spread(self.amount, shape[0], 1, 1).repeat(shape[1], axis=0)
        return {"kernels": (blur / 9 + (1 - blur) * np.pad([[1.0]], 1))[:, None]}

    def apply(self, data: Mapping[str, Any], kernels: Tensor) -> dict[str, Tensor]:
        image = data["image"]
        return {"image": F.conv2d(image.flatten(0, 1), kernels, padding=1, groups=len(kernels)).view(image.shape)}


class RandNoised(RandBatchTransform):
    """Add grey noise of a standard deviation up to `std`, and multiply by grain (`speckle`) and by a gain that drifts
    smoothly across the image (`shading`), each up to that share."""

    def __init__(self, std: float = 0, speckle: float = 0, shading: float = 0, prob: float = 1) -> None:
        super().__init__(prob)
        self.std, self.speckle, self.shading = std, speckle, shading

    def draw(self, shape: torch.Size) -> dict[str, np.ndarray]:
        count, _, height, width = shape
        # One pattern serves the batch, each image at its own strength and sign: drawing noise costs more than using it.
        return {
            "noise": np.random.default_rng(self.R.randint(2**31)).standard_normal((height, width), np.float32),
            "std": self.spread(self.std, count, 1, 1, 1),
            "speckle": self.spread(self.speckle, count, 1, 1, 1),
            "shading": 1 + self.spread(self.shading, count, 1, 4, 3),
        }

    def apply(
        self, data: Mapping[str, Any], noise: Tensor, std: Tensor, speckle: Tensor, shading: Tensor
    ) -> dict[str, Tensor]:
        height, width = noise.shape
        grain = F.interpolate(noise[None, None, : height // 2, : width // 3], (height, width), mode="bilinear")
        gain = F.interpolate(shading, (height, width), mode="bilinear", align_corners=True).addcmul_(speckle, grain)
        return {"image": torch.addcmul(std * noise, data["image"], gain).clamp_(0, 1)}


def to_unit(image: Tensor) -> Tensor:
    """uint8 to float32 between 0 and 1."""
    return image.float().mul_(1 / 255)


def normalise(image: Tensor, rule: Normalisation, white: float = 1) -> Tensor:
    """What a network is given, from images between 0 and `white`. The exported model holds this same function.

    `unit` scales white to 1; `standard` gives each image a mean of 0 and a standard deviation of 1.
    """
    if look_up_option(rule, get_args(Normalisation)) == "unit":
        return image if white == 1 else image * (1 / white)
    floor = (0.01 * white) ** 2
    # The same sum, in the form that each of ONNX Runtime and torch runs fastest.
    if torch.compiler.is_exporting():
        return F.instance_norm(image.reshape(len(image), 1, -1), eps=floor).view(image.shape)
    return F.layer_norm(image, image.shape[1:], eps=floor)


class Normalised(Transform):
    """`normalise` a batch's images, and lay them out channels last, where convolutions are fastest."""

    def __init__(self, rule: Normalisation) -> None:
        self.rule = look_up_option(rule, get_args(Normalisation))

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data, "image": normalise(data["image"], self.rule).contiguous(memory_format=torch.channels_last)}
