"""The self-contained ONNX model: uint8 pixels in, the network's outputs out, and its record in the metadata."""

import copy
import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.fx import config as fx_config

from mfseg.export.checking import Reference
from mfseg.export.float16 import has_float16_kernels
from mfseg.export.from_pixels import FromPixels
from mfseg.inference.segmenter import load
from mfseg.storage.files import replacing
from mfseg.storage.models import RECORD_KEY, ModelRecord

OPSET = 20


def export_onnx(network: nn.Module, record: ModelRecord, path: Path, images: Tensor, dense: bool = False) -> None:
    """Write the model only if it gives what `network` gives on `images`, which are uint8, N x 3 x size x size.

    If `dense`, the layers stay as they were trained, and every shape is fixed.
    """
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    reference = Reference(network, record, images)
    with torch.no_grad():
        if hasattr(network, "for_prediction") and not dense:
            network = network.for_prediction(**record.decoding._asdict())
        model = to_onnx(FromPixels(network, record.normalisation), reference.pixels[:1], reference.names)
    save_onnx(model, path, reference)


def save_onnx(model: onnx.ModelProto, path: Path, reference: Reference) -> None:
    onnx.helper.set_model_props(model, {RECORD_KEY: reference.record.to_json()})
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())
        reference.check("ONNX model", load(draft).runtime, has_float16_kernels(model))


def to_onnx(module: nn.Module, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    # The exporter's notices are about torchvision and its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), _without_overheads():
        program = torch.onnx.export(
            module.eval(), (example,), input_names=["image"], output_names=outputs, opset_version=OPSET, verbose=False
        )
    assert program is not None
    # Each node comes with notes on its source, which may hold paths on this machine.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


@contextmanager
def _without_overheads() -> Iterator[None]:
    """Switch off the exporter's stack traces and the garbage collector, which both slow it down."""
    was_collecting = gc.isenabled()
    was_traceless = getattr(fx_config, "do_not_emit_stack_traces", False)  # torch 2.11 lacks it
    gc.disable()
    fx_config.do_not_emit_stack_traces = True
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = was_traceless
        if was_collecting:
            gc.enable()
