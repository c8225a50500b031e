"""Networks from stored weights. Nothing that a model holds is run as code."""

import inspect
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import monai.networks.nets
import torch
from monai.networks import copy_model_state
from torch import Tensor, nn

import mfseg.networks
from mfseg.errors import InputError
from mfseg.export.output_adapter import with_plain_outputs
from mfseg.storage.config_values import path_setting
from mfseg.storage.files import replacing
from mfseg.storage.models import RECORD_FILE, WEIGHTS_FILE, model_folder, read_record
from mfseg.storage.network_spec import NetworkSpec


def save_tensors(content: Any, path: Path) -> None:
    # Given a path, torch would put the draft's random name into the file, and not say why a write failed.
    torch.save(content, saved := BytesIO())
    with replacing(path) as draft:
        draft.write_bytes(saved.getbuffer())


def load_tensors(path: Path) -> Any:
    content = path.read_bytes()
    try:
        # torch writes checksums but never reads them.
        if zipfile.ZipFile(BytesIO(content)).testzip():
            raise zipfile.BadZipFile
        return torch.load(BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling raises every kind on damaged bytes.
        raise InputError(path, "it is damaged, or holds more than tensors and numbers") from error


class TrainedModel:
    """The `record` and the torch network of a run folder or a shipped model."""

    def __init__(self, model_dir: Any) -> None:
        model = path_setting("model_dir", model_dir)
        if (folder := model_folder(model)) is None:
            raise InputError(model, "a lone file holds no torch network; give its run folder, or a shipped name")
        self.folder, self.record = folder, read_record(folder)

    def build(self) -> nn.Module:
        spec = NetworkSpec.of(self.record.network)
        # Some of MONAI's networks would download starting weights, a few of them unasked.
        arguments = {key: value for key, value in spec.arguments.items() if not key.startswith("pretrained")}
        kind = getattr(mfseg.networks if spec.is_ours else monai.networks.nets, spec.name, None)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise InputError(
                self.folder, f"{spec.target} is not one of mfseg's or MONAI's networks; give it as --network_def"
            )
        if "pretrained" in inspect.signature(kind).parameters:
            arguments["pretrained"] = False
        try:
            return with_plain_outputs(kind(**arguments))
        except (TypeError, ValueError) as error:
            raise InputError(self.folder / RECORD_FILE, f"its network cannot be built: {error}") from error

    def weights(self) -> dict[str, Tensor]:
        weights = load_tensors(self.folder / WEIGHTS_FILE)
        if not (isinstance(weights, dict) and all(map(torch.is_tensor, weights.values()))):
            raise InputError(self.folder / WEIGHTS_FILE, "it does not hold a network's weights")
        return weights

    def fill(self, network: nn.Module) -> nn.Module:
        try:
            network.load_state_dict(self.weights())
        except RuntimeError:
            raise self.mismatch(network) from None
        return network

    def mismatch(self, network: nn.Module) -> InputError:
        return InputError(self.folder, f"its weights are for another network than this {type(network).__name__}")


def prepared(network: nn.Module, device: str | torch.device, init: Any = None) -> nn.Module:
    """`network` on `device`, channels last. With `init`, a model, it starts from those of its weights that fit."""
    if init is not None:
        model = TrainedModel(path_setting("init", init))
        _, copied, fresh = copy_model_state(network, model.weights())
        if len(fresh) > len(copied):
            raise model.mismatch(network)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
