"""`mfseg export`."""

import argparse
from pathlib import Path

from mfseg.errors import ALL_DONE, InputError, MfsegError

EXAMPLE = "mfseg export runs/breast --out breast.onnx"
FORMATS = {
    ".onnx": "ONNX",
    ".ts": "TorchScript",
    ".ptl": "TorchScript for the lite interpreter",
    ".zip": "a MONAI bundle",
    "": "a MONAI bundle's folder",
}
CHOICES = ", ".join(f"{suffix or 'no suffix'} for {kind}" for suffix, kind in FORMATS.items())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder or a name from `mfseg models`")
    add("--out", required=True, type=Path, metavar="PATH", help=CHOICES)
    add("--dense", action="store_true", help="ONNX with plain layers and fixed shapes, for GPUs and accelerators")
    add("--overwrite", action="store_true", help="replace the file if it exists")


def run(args: argparse.Namespace) -> int:
    from mfseg.storage.files import absolute
    from mfseg.storage.output_lock import locked_output

    out = absolute(args.out)
    with locked_output(out.parent, [out.name]):
        _check_request(args, out)
        _export(args.model, out, args.dense)
    print(f"wrote {args.out}: {FORMATS[out.suffix]}, checked against {args.model}")
    return ALL_DONE


def _export(model: str, out: Path, dense: bool) -> None:
    from mfseg.export import export_onnx
    from mfseg.export.bundle import export_bundle
    from mfseg.export.checking import sample_images
    from mfseg.export.onnx_file import save_onnx
    from mfseg.export.source import Source
    from mfseg.export.torchscript import export_torchscript

    source = Source(model)
    if dense:
        export_onnx(source.network, source.record, out, sample_images(source.record.size), dense=True)
    elif out.suffix == ".onnx":
        save_onnx(source.graph(), out, source.reference)
    elif out.suffix in (".ts", ".ptl"):
        export_torchscript(source.network, out, source.reference, source.metadata)
    else:
        export_bundle(source, out)


def _check_request(args: argparse.Namespace, out: Path) -> None:
    """Refuse a wrong request before torch is imported, which takes seconds."""
    from mfseg.storage.models import model_folder

    if out.suffix not in FORMATS:
        raise InputError(out, f"its suffix must name the format: {CHOICES}")
    if args.dense and out.suffix != ".onnx":
        raise MfsegError("--dense is for an .onnx file; TorchScript is always dense")
    if (folder := model_folder(args.model)) is None:
        raise InputError(args.model, "it is a lone file, and exporting needs a run folder or a shipped name")
    if out.resolve().is_relative_to((folder / "models").resolve()) and out.exists():
        raise InputError(out, "it is part of the model; choose another --out")
    if out.is_dir() and (out.suffix or any(out.iterdir())):
        raise InputError(out, "it is a folder, whose content would be lost; choose another --out")
    if out.is_file() and not (args.overwrite and out.suffix):
        raise InputError(out, "it exists; choose another --out" + (", or give --overwrite" if out.suffix else ""))
