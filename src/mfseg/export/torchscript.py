"""TorchScript, for LibTorch, MONAI's tools and the phones' lite interpreter."""

import json
import warnings
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data.torchscript_utils import METADATA_FILENAME
from torch import Tensor, nn
from torch.jit.mobile import _load_for_lite_interpreter

from mfseg.export.checking import Outputs, Reference
from mfseg.export.from_pixels import FromPixels
from mfseg.storage.files import replacing
from mfseg.storage.models import RECORD_FILE
from mfseg.transforms.outlining import per_image

LITE_SUFFIX = ".ptl"


class InFloat32(FromPixels):
    """The lite interpreter takes a traced Python number for a float64 tensor, and MFA-Net's boxes would follow it."""

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return {name: output.float() for name, output in super().forward(image).items()}


@torch.no_grad()
def export_torchscript(
    network: nn.Module, path: Path, reference: Reference, metadata: dict[str, Any], bare: bool = False
) -> None:
    """It takes pixels as the ONNX model does or, if `bare`, the normalised B x 3 x H x W that `network` takes."""
    whole = InFloat32(network, reference.record.normalisation).eval()
    prepare = whole.normalised if bare else nn.Identity()
    is_lite, saved = path.suffix == LITE_SUFFIX, BytesIO()
    extra_files = {RECORD_FILE.name: reference.record.to_json().encode()}
    # torch calls all of TorchScript deprecated, and warns of shapes that the trace fixes; they are fixed anyway.
    with warnings.catch_warnings(action="ignore"), replacing(path) as draft:
        traced = torch.jit.trace(
            network if bare else whole, prepare(reference.pixels[:1]), strict=False, check_trace=False
        )
        if is_lite:
            saved.write(torch.jit.freeze(traced)._save_to_buffer_for_lite_interpreter(_extra_files=extra_files))
        else:
            # As MONAI saves it, but with no time stamp, so that one model always gives the same file.
            torch.jit.save(traced, saved, extra_files | {METADATA_FILENAME: json.dumps(metadata).encode()})
        _write_without_sources(saved, draft)
        module = (_load_for_lite_interpreter if is_lite else torch.jit.load)(BytesIO(draft.read_bytes()))

        def run(image: np.ndarray) -> Outputs:
            return per_image(module(prepare(torch.from_numpy(image)[None])))[0]

        reference.check("TorchScript model", run)


def _write_without_sources(saved: BytesIO, path: Path) -> None:
    """Copy the archive without its debugging records, which hold paths on this machine, and without their hash."""
    with zipfile.ZipFile(saved) as archive, zipfile.ZipFile(path, "w") as trimmed:
        for name in archive.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                trimmed.writestr(zipfile.ZipInfo(name), archive.read(name))
