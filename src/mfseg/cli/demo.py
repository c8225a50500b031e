"""`mfseg demo`: make synthetic ultrasound images, then train, evaluate and predict on them."""

import argparse
import itertools
import shlex
from pathlib import Path

from mfseg.bundles import NETWORKS
from mfseg.cli import main
from mfseg.errors import ALL_DONE, InputError

EXAMPLE = "mfseg demo --out my-demo"
IMAGES, NEW_IMAGES = 200, 12
# Any other network starts from random weights and is slower, so it gets more epochs of smaller images.
EPOCHS, OTHER_EPOCHS, OTHER_SIZE = 8, 16, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="a new folder; default: mfseg-demo, numbered if that is taken")
    add("--network", choices=NETWORKS, default=NETWORKS[0], help=f"default: {NETWORKS[0]}")
    add("--epochs", type=int, metavar="N", help="how long to train; default: enough for a fair model")
    add("--data-only", action="store_true", help="make the images and masks, and stop there")


def run(args: argparse.Namespace) -> int:
    from mfseg.data.phantoms import write_phantoms

    names = (Path("mfseg-demo" + f"-{number}" * (number > 1)) for number in itertools.count(1))
    out = args.out or next(name for name in names if not name.exists())
    if any(out.glob("*")):
        raise InputError(out, "it is not empty; use a new folder")
    data, new, model = out / "data", out / "new", out / "run"
    print(f"Making {IMAGES} synthetic ultrasound images with masks in {data}, and {NEW_IMAGES} more in {new}")
    write_phantoms(data, IMAGES, seed=0)
    write_phantoms(new, NEW_IMAGES, seed=1)
    if args.data_only:
        return ALL_DONE
    is_default = args.network == NETWORKS[0]
    recipe = ["--network", args.network, "--epochs", args.epochs or (EPOCHS if is_default else OTHER_EPOCHS)]
    recipe += [] if is_default else ["--set", f"size={OTHER_SIZE}"]
    for command in (
        ["train", data, "--out", model, *recipe],
        ["evaluate", data, "--model", model, "--splits", model / "splits.csv", "--out", out / "scores"],
        ["predict", new / "images", "--model", model, "--out", out / "results"],
    ):
        words = [str(word) for word in command]
        print(f"\n$ mfseg {shlex.join(words)}", flush=True)
        if (status := main(words)) != ALL_DONE:
            return status
    print(f"\nOpen {out / 'scores' / 'report.html'} and the pictures in {out / 'results' / 'overlays'}")
    return ALL_DONE
