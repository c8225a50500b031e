"""A run folder fit to pass on: a complete MONAI bundle, with nothing in it about where its data lay."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.errors import InputError
from mfseg.export.float16 import store_kernels_as_float16, weights_as_float16
from mfseg.export.onnx_file import save_onnx
from mfseg.export.source import Source
from mfseg.export.torchscript import export_torchscript
from mfseg.export.trained_model import save_tensors
from mfseg.storage.files import scratch_in, write_json, write_text
from mfseg.storage.models import CARD_FILE, FORMAT_VERSION, METADATA_FILE, ONNX_FILE, RECORD_FILE, WEIGHTS_FILE
from mfseg.storage.network_spec import NetworkSpec
from mfseg.storage.runs import STATE_FILE

TORCHSCRIPT_FILE = Path("models/model.ts")
# `monai.bundle.load` initialises a config and returns its `network_def` in whatever mode that is then in.
EVAL_MODE = "$@network_def.eval()"


def export_bundle(source: Source, out: Path) -> None:
    """Write a new folder or, if `out` ends in .zip, an archive of one folder with its name."""
    is_zip = out.suffix == ".zip"
    with draft_folder(out.with_suffix("") if is_zip else out) as folder:
        write_bundle(source, folder)
        export_torchscript(source.network, folder / TORCHSCRIPT_FILE, source.reference, source.metadata, bare=True)
        finished = _zipped(folder) if is_zip else folder
        if out.is_dir():
            out.rmdir()  # Windows replaces no folder, even an empty one.
        finished.replace(out)


@contextmanager
def draft_folder(out: Path) -> Iterator[Path]:
    """A hidden folder with `out`'s name, on its file system, to be moved into place once it is complete."""
    with scratch_in(out.parent, out) as scratch:
        (folder := scratch / out.name).mkdir()
        yield folder


def write_bundle(source: Source, folder: Path) -> None:
    """Write the model with mfseg's own configs, and not the run's, in which any setting may hold a path."""
    if (name := source.metadata.get("name")) not in NETWORKS:
        raise InputError(source.folder / METADATA_FILE, f"its name is not one of {', '.join(NETWORKS)}")
    # Not copied with their modes, as an installed package may be read-only.
    for file in (*(BUNDLES / name / "configs").iterdir(), BUNDLES / name / "LICENSE"):
        write_text(folder / file.relative_to(BUNDLES / name), file.read_text(encoding="utf-8"))
    write_json(folder / STATE_FILE, {"format_version": FORMAT_VERSION, "finished": True, "settings": {}})
    _fit_configs(folder / "configs", source)
    write_model(source, folder)


def write_model(source: Source, folder: Path, float16: bool = False) -> None:
    """Write the weights, record, metadata and card, which are all that a shipped model holds."""
    write_text(folder / CARD_FILE, (source.folder / CARD_FILE).read_text(encoding="utf-8"))
    write_json(folder / METADATA_FILE, source.metadata)
    write_text(folder / RECORD_FILE, source.record.to_json())
    weights, graph = dict(source.network.state_dict()), source.graph()
    if float16:
        weights = weights_as_float16(weights)
        store_kernels_as_float16(graph)
    save_tensors(weights, folder / WEIGHTS_FILE)
    save_onnx(graph, folder / ONNX_FILE, source.reference)
    # Read back as a user's copy will be.
    source.reference.check("bundle", Source(folder).run, float16)


def _zipped(folder: Path) -> Path:
    """Zip the folder with no dates, so that one model always gives the same file."""
    with zipfile.ZipFile(path := folder.with_name(f"{folder.name}.zip"), "w") as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = zipfile.ZipInfo(file.relative_to(folder.parent).as_posix())
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return path


def _fit_configs(configs: Path, source: Source) -> None:
    train, inference = (yaml.safe_load((configs / f"{kind}.yaml").read_bytes()) for kind in ("train", "inference"))
    record, network = source.record, _network_config(source)
    # The number of classes follows whatever data it is trained on next.
    classes = {"classes": train["network_def"]["classes"]} if "classes" in network else {}
    train |= {"size": record.size, "normalisation": record.normalisation, "network_def": network | classes}
    write_text(configs / "train.yaml", yaml.safe_dump(train, sort_keys=False))
    # `monai.bundle.load` finds only JSON configs, and by default the training one, which it must open without data.
    note = "This is for monai.bundle.load. To train, run train.yaml."
    write_json(configs / "train.json", {"note": note, "network_def": network, "initialize": [EVAL_MODE]})
    inference |= {"network_def": network, "initialize": [*inference["initialize"], EVAL_MODE]}
    write_json(configs / "inference.json", inference)


def _network_config(source: Source) -> dict[str, Any]:
    """The network as a config's component. Arguments that would become code there are refused."""
    if not (spec := NetworkSpec.of(source.record.network)).is_plain:
        raise InputError(source.folder / RECORD_FILE, "its network's arguments are not plain words and numbers")
    kind = type(source.network)
    return {"_target_": f"{kind.__module__}.{kind.__name__}", **spec.arguments}
