"""Write version-N.tar.xz beside this file, for the present format. An archive that exists is never made again.

The networks are the real ones, with all but a few channels of each layer set to zero so that they compress.
"""

import json
import shutil
import tarfile
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import torch
from torch import nn

from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.export.trained_model import save_tensors
from mfseg.networks import MFANet, MFLUnet
from mfseg.storage.models import FORMAT_VERSION, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from mfseg.training import History, train

LIVE_CHANNELS = 8
ADAMW = {"_target_": "mfseg.training.adamw", "network": "@network", "lr": "@learning_rate", "weight_decay": 0}
WARP = {"_target_": "mfseg.transforms.RandWarpd", "size": 64, "flip": [0.5, 0], "shift": 0.1}
SETTINGS = {"size": 64, "epochs": 35, "batch_size": 4, "augmentation": [WARP], "threads": 1, "splits": "splits.csv"}
RECIPES = {
    "mflunet": {"learning_rate": 0.02, "epochs": 70, "thresholds": [0.3, 0.5]},
    "mfanet": {"learning_rate": 0.02, "optimizer": ADAMW, "thresholds": [0.05, 0.2]},
}
PARTS = ["test"] * 12 + ["val"] * 3 + ["train"] * 25


@torch.no_grad()
def thinned(network):
    """A channel that is neither written nor read gets no gradient, so it stays zero in training."""
    heads = [getattr(network, f"{kind}_heads", []) for kind in ("box", "class", "coefficient")]
    outputs = [head[-1] for levels in heads for head in levels]

    def thin(layer, inputs):
        is_transposed = isinstance(layer, nn.ConvTranspose2d)
        weight = layer.weight.transpose(0, 1) if is_transposed else layer.weight
        is_dead = inputs[0].abs().amax(dim=(0, 2, 3)) == 0
        if weight.ndim > 1 and layer.groups == 1:
            weight[:, is_dead] = 0
            is_dead = torch.arange(len(weight)) >= (len(weight) if layer in outputs else LIVE_CHANNELS)
        weight[is_dead] = 0
        if layer.bias is not None:
            layer.bias[is_dead] = 0

    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
            layer.register_forward_pre_hook(thin)
    with mock.patch("mfseg.networks.mfanet_blocks.PrototypeHead.forward", nn.Sequential.forward):
        network(torch.rand(4, 3, 64, 64))
    return network


def run(*words):
    assert main(list(words)) == 0


def make_finished():
    write_phantoms(Path("data"), len(PARTS), seed=0, shape=(40, 56))
    rows = (f"images/{number:03d}.png,{part}\n" for number, part in enumerate(PARTS))
    Path("splits.csv").write_text("image,split\n" + "".join(rows))
    for name, kind in (("mflunet", partial(MFLUnet, variant="deep")), ("mfanet", MFANet)):
        torch.manual_seed(0)
        start = Path("starts", name)
        save_tensors(thinned(kind()).state_dict(), start / WEIGHTS_FILE)
        (start / RECORD_FILE).write_text(ModelRecord({}, 64, "unit", ["lesion"], 0.5, 0, []).to_json())
        train(name, "data", f"runs/{name}", init=start, **SETTINGS | RECIPES[name])
        run("export", f"runs/{name}", "--out", f"exported/{name}.onnx")
        run("predict", "data/images", "--model", f"runs/{name}", "--out", f"predicted/{name}")
        shutil.copytree(f"predicted/{name}/masks", f"expected/{name}/masks")
        run("evaluate", "data", "--model", f"runs/{name}", "--splits", "splits.csv", "--out", f"scored/{name}")
        summary = json.loads(Path(f"scored/{name}/summary.json").read_bytes())
        figures = {key: summary[key] for key in ("images", "dice_mean", "dice_pooled", "lesion_f1")}
        Path(f"expected/{name}/figures.json").write_text(json.dumps(figures))


def make_unfinished():
    plain = History._begin

    def begin(history):
        if history.rows:
            raise KeyboardInterrupt
        plain(history)

    with mock.patch.object(History, "_begin", begin), suppress(KeyboardInterrupt):
        train("mflunet", "data", "runs/unfinished", init="runs/mflunet", epochs=2, size=64, splits="splits.csv")


def pack(archive):
    for file in [*Path("runs").glob("*/run.json"), *Path("runs").glob("*/configs/train.yaml")]:
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    # Like files lie together, where xz finds what they share.
    files = [file for part in ("data", "expected", "exported", "runs/*") for file in Path().glob(f"{part}/**/*.*")]
    files = [file for file in files if "mlartifacts" not in file.parts and not file.name.startswith(".")]
    with tarfile.open(archive, "x:xz", preset=9) as packed:
        for file in sorted(files, key=lambda file: (file.suffix, "mfanet" in str(file), file)):
            packed.add(file, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"version-{FORMAT_VERSION}.tar.xz")
    with TemporaryDirectory() as folder, chdir(folder):
        make_finished()
        make_unfinished()
        pack(archive)
