"""The self-contained ONNX model: uint8 pixels in, the network's outputs out, and its record in the metadata."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from mfseg.decoding import decode
from mfseg.errors import MfsegError
from mfseg.files import replacing
from mfseg.geometry import Placement
from mfseg.models import RECORD_KEY, ModelRecord
from mfseg.segmenter import Segmenter, load
from mfseg.transforms import normalise
from mfseg.transforms.outlining import named, per_image

OPSET = 20
OUTPUT_TOLERANCE = 2e-3
MASK_TOLERANCE = 1e-3  # of the image's pixels


class FromPixels(nn.Module):
    def __init__(self, network: nn.Module, normalisation: Any) -> None:
        super().__init__()
        self.network, self.normalisation = network, normalisation

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return dict(named(self.network(normalise(image.float(), self.normalisation, white=255).permute(0, 3, 1, 2))))


@torch.no_grad()
def export_onnx(network: nn.Module, record: ModelRecord, path: Path, images: Tensor) -> None:
    """Write the model only if it gives what `network` gives on `images`, which are uint8, N x 3 x size x size."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    pixels = images.cpu().permute(0, 2, 3, 1).contiguous()
    expected = FromPixels(network, record.normalisation)(pixels)
    if hasattr(network, "for_prediction"):
        network = network.for_prediction(record.threshold, record.box_margin)
    model = to_onnx(FromPixels(network, record.normalisation), pixels[:1], list(expected))
    onnx.helper.set_model_props(model, {RECORD_KEY: record.to_json()})
    with replacing(path) as draft:
        onnx.save(model, draft)
        segment = load(draft)
        for image, outputs in zip(pixels.numpy(), per_image(expected), strict=True):
            _check(segment, image, outputs)


def to_onnx(module: nn.Module, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    # The exporter's notices are about torchvision and its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(), (example,), input_names=["image"], output_names=outputs, opset_version=OPSET, verbose=False
        )
    assert program is not None
    # Each node comes with a stack trace, which holds paths on this machine.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def _check(segment: Segmenter, image: np.ndarray, expected: dict[str, np.ndarray]) -> None:
    size, found = len(image), segment.runtime(image)
    whole = Placement((size, size), slice(0, size), slice(0, size))
    # Scores that differ by rounding can fall either side of the threshold, so masks are compared under torch's scores.
    first = next(iter(expected))
    masks = [
        decode(one, whole, segment.record.threshold, segment.record.box_margin).class_map()
        for one in (expected, found | {first: expected[first]})
    ]
    close = np.allclose(found[first], expected[first], rtol=OUTPUT_TOLERANCE, atol=OUTPUT_TOLERANCE)
    if not close or np.mean(masks[0] != masks[1]) > MASK_TOLERANCE:
        raise MfsegError("the ONNX model does not give what torch gives, so it was not written; model.pt is kept")
