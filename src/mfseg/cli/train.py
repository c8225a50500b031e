"""`mfseg train`: the bundle's own training config, under a shorter command."""

import argparse
from pathlib import Path

from mfseg.cli import training_options
from mfseg.errors import ALL_DONE, MfsegError

EXAMPLE = "mfseg train data/ --out runs/breast --set batch_size=16"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="RUN", help="a new folder, or an unfinished run to resume")
    add("--seed", type=int, metavar="N")
    training_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = training_options.settings_from(args)
    for key, option in {"network": "--network", "out": "--out", "data": "DATA"}.items():
        if key in settings:
            raise MfsegError(f"give {option}, not --set {key}")

    from mfseg.training import train

    train(args.network, args.data, args.out, **{"paper": args.paper} | settings)
    return ALL_DONE
