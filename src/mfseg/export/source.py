"""A finished run or shipped model, opened for export."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from mfseg.errors import InputError
from mfseg.export.checking import Outputs, Reference, sample_images
from mfseg.export.from_pixels import FromPixels
from mfseg.export.trained_model import TrainedModel
from mfseg.inference.segmenter import load
from mfseg.reading.scan import naming_faults
from mfseg.storage.models import METADATA_FILE, RECORD_FILE, find_onnx
from mfseg.storage.runs import read_state
from mfseg.transforms.outlining import per_image


class Source:
    """`changes` replace fields of the model's record."""

    def __init__(self, model: str | Path, **changes: Any) -> None:
        trained = TrainedModel(Path(model))
        self.folder, self.record = trained.folder, replace(trained.record, **changes)
        read_state(self.folder)  # For its check of the version.
        self.network = trained.fill(trained.build()).eval()

    @cached_property
    def reference(self) -> Reference:
        with naming_faults(self.folder / RECORD_FILE, "it does not fit its network"):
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
        load(path)  # It refuses a damaged or foreign file by name.
        return onnx.load_model_from_string(path.read_bytes())

    @torch.no_grad()
    def run(self, image: np.ndarray) -> Outputs:
        return per_image(FromPixels(self.network, self.record.normalisation)(torch.from_numpy(image)[None]))[0]
