"""`mfseg bundle`: an installed bundle's configs, for `python -m monai.bundle`."""

import argparse
import shutil
from pathlib import Path

from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.errors import ALL_DONE, InputError
from mfseg.storage.models import SHIPPED

EXAMPLE = "mfseg bundle mflunet --out my_bundle"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--out", type=Path, metavar="DIR", help="copy the bundle to this new folder, to edit it")


def run(args: argparse.Namespace) -> int:
    folder = BUNDLES / args.network
    if args.out:
        if args.out.exists():
            raise InputError(args.out, "it exists already; use a new folder")
        folder = shutil.copytree(
            folder, args.out, ignore=shutil.ignore_patterns(SHIPPED), copy_function=shutil.copyfile
        )
    print(folder / "configs" / "train.yaml")
    return ALL_DONE
