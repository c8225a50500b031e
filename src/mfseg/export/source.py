"""A finished run or shipped model, opened for export."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError

from mfseg.errors import InputError
from mfseg.export.checking import Outputs, Reference, sample_images
from mfseg.export.from_pixels import FromPixels
from mfseg.models import METADATA_FILE, find_onnx
from mfseg.training.weights import TrainedModel
from mfseg.transforms.outlining import per_image


class Source:
    """`changes` replace fields of the model's record."""

    def __init__(self, model: str | Path, **changes: Any) -> None:
        trained = TrainedModel(Path(model))
        self.folder, self.record = trained.folder, replace(trained.record, **changes)
        self.network = trained.fill(trained.build()).eval()

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.network, self.record, sample_images(self.record.size))

    @cached_property
    def metadata(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / METADATA_FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(self.folder / METADATA_FILE, "it is damaged") from error

    def graph(self) -> onnx.ModelProto:
        """The very graph that `mfseg predict` runs."""
        path = find_onnx(self.folder)
        try:
            return onnx.load(path, load_external_data=False)
        except DecodeError as error:
            raise InputError(path, "it is damaged") from error

    @torch.no_grad()
    def run(self, image: np.ndarray) -> Outputs:
        return per_image(FromPixels(self.network, self.record.normalisation)(torch.from_numpy(image)[None]))[0]
