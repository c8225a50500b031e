"""`mfseg train`: the bundle's own training config, under a shorter command."""

import argparse
from pathlib import Path

from mfseg.bundles import NETWORKS
from mfseg.cli import ALL_DONE, data_options
from mfseg.errors import MfsegError

EXAMPLE = "mfseg train data/ --out runs/breast --set batch_size=16"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of images and their masks")
    add("--out", required=True, type=Path, metavar="RUN", help="a new folder, or an unfinished run to resume")
    add("--network", choices=NETWORKS, default=NETWORKS[0], help=f"default: {NETWORKS[0]}")
    add("--splits", type=Path, metavar="CSV", help="columns image,group,split; default: a seeded split, which is saved")
    add("--epochs", type=int, metavar="N")
    add("--init", type=Path, metavar="MODEL", help="a run folder whose weights to start from")
    add("--seed", type=int, metavar="N")
    add("--threads", type=int, metavar="N", help="default: all cores")
    add("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    add("--paper", action="store_true", help="use the recipe of the network's paper")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any other setting of the bundle's train.yaml")
    data_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import yaml

    settings = {name: getattr(args, name) for name in ("splits", "epochs", "init", "seed", "threads", "device")}
    settings = {name: value for name, value in settings.items() if value is not None}
    for setting in args.set:
        key, equals, text = setting.partition("=")
        if not equals:
            raise MfsegError(f"--set takes KEY=VALUE, not {setting!r}")
        try:
            # YAML would take 1e-3 for text.
            settings[key] = int(text) if text.isdecimal() else float(text)
        except ValueError:
            settings[key] = yaml.safe_load(text)
    if options := data_options.options_from(args):
        settings["data_options"] = options

    from mfseg.training import train

    train(args.network, args.data, args.out, paper=args.paper, **settings)
    return ALL_DONE
