"""The stock choice: MONAI's UNet, in MONAI's own pipelines (stock_train.yaml and stock_inference.yaml)."""

from pathlib import Path

from monai.networks.nets import UNet

TRAIN, INFERENCE = (Path(__file__).with_name(f"stock_{kind}.yaml") for kind in ("train", "inference"))


def stock_unet() -> UNet:
    return UNet(2, 3, 1, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2)
