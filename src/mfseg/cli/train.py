"""`mfseg train`: the bundle's own training config, under a shorter command."""

import argparse
from pathlib import Path

from mfseg.cli import ALL_DONE, training_options

EXAMPLE = "mfseg train data/ --out runs/breast --set batch_size=16"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="RUN", help="a new folder, or an unfinished run to resume")
    add("--seed", type=int, metavar="N")
    training_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = training_options.settings_from(args)

    from mfseg.training import train

    train(args.network, args.data, args.out, **{"paper": args.paper} | settings)
    return ALL_DONE
