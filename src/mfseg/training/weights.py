"""Networks from stored weights. Nothing that a model holds is run as code."""

import pickle
from pathlib import Path
from typing import Any

import monai.networks.nets
import torch
from monai.networks import copy_model_state
from torch import nn

import mfseg.networks
from mfseg.errors import InputError
from mfseg.models import WEIGHTS_FILE, model_folder, read_record
from mfseg.training.configs import path_setting


def load_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(path, "it is damaged, or holds more than tensors and numbers") from error


class TrainedModel:
    """The `record` and the torch network of a run folder or a shipped model."""

    def __init__(self, model_dir: Any) -> None:
        model = path_setting("model_dir", model_dir)
        if (folder := model_folder(model)) is None:
            raise InputError(model, "a lone file holds no torch network; give its run folder, or a shipped name")
        self.folder, self.record = folder, read_record(folder)

    def build(self) -> nn.Module:
        arguments = dict(self.record.network)
        target = arguments.pop("_target_")
        package, _, name = target.rpartition(".")
        kind = getattr(mfseg.networks if package.startswith("mfseg.") else monai.networks.nets, name, None)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise InputError(
                self.folder, f"{target} is not one of mfseg's or MONAI's networks; give it as --network_def"
            )
        return kind(**arguments)

    def fill(self, network: nn.Module) -> nn.Module:
        network.load_state_dict(load_tensors(self.folder / WEIGHTS_FILE))
        return network


def prepared(network: nn.Module, device: str | torch.device, init: Any = None) -> nn.Module:
    """`network` on `device`, channels last. With `init`, a model, it starts from those of its weights that fit."""
    if init is not None:
        folder = TrainedModel(path_setting("init", init)).folder
        _, copied, fresh = copy_model_state(network, load_tensors(folder / WEIGHTS_FILE))
        if len(fresh) > len(copied):
            raise InputError(folder, f"its weights are for another network than {type(network).__name__}")
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
