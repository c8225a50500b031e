"""MONAI Label's stock inference task round the stock UNet, set up for 2D pictures as its sample apps are."""

from collections.abc import Callable, Sequence

from monai.transforms import AsDiscreted, LoadImaged, RepeatChanneld, Resized, ScaleIntensityd, SqueezeDimd
from monailabel.tasks.infer.basic_infer import BasicInferTask

from peers.stock import stock_unet


class StockTask(BasicInferTask):
    def __init__(self) -> None:
        super().__init__(
            None, stock_unet(), "segmentation", {"lesion": 1}, 2, "MONAI UNet", config={"logging": "ERROR"}
        )

    def pre_transforms(self, data: object = None) -> Sequence[Callable]:
        return [
            LoadImaged("image", reader="PILReader", ensure_channel_first=True),
            Resized("image", (256, 256), mode="bilinear"),
            ScaleIntensityd("image"),
            _as_rgb,
        ]

    def inverse_transforms(self, data: object = None) -> Sequence[Callable]:
        return []

    def post_transforms(self, data: object = None) -> Sequence[Callable]:
        return [AsDiscreted("pred", threshold=0), SqueezeDimd("pred", 0)]


def _as_rgb(data: dict) -> dict:
    """Last, so that a grey picture costs the other steps only one channel."""
    return RepeatChanneld("image", 3)(data) if len(data["image"]) == 1 else data
