"""The options of every command that trains."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mfseg.bundles import NETWORKS
from mfseg.cli import data_options, site_options
from mfseg.errors import MfsegError

SETTINGS = ("splits", "epochs", "init", "seed", "threads", "device")
INIT_HELP = (
    "a run folder or shipped model to start from, or none for random weights; default: mflunet-general if it fits"
)


def add_arguments(parser: argparse.ArgumentParser, with_model: bool = True) -> None:
    add = parser.add_argument
    site_options.add_arguments(parser, "columns image,group,split; default: a seeded split, which is saved")
    if with_model:
        add("--network", choices=NETWORKS, default=NETWORKS[0], help=f"default: {NETWORKS[0]}")
        add("--paper", action="store_true", help="use the recipe of the network's paper")
        add("--init", type=_model, metavar="MODEL", help=INIT_HELP)
    add("--epochs", type=int, metavar="N")
    add("--threads", type=int, metavar="N", help="default: all cores")
    add("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="any other setting of the bundle's train.yaml")
    data_options.add_arguments(parser)


def settings_from(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords for `train`."""
    settings = {name: value for name in SETTINGS if (value := getattr(args, name, None)) is not None}
    if len(settings.get("splits", ())) == 1:
        settings["splits"] = settings["splits"][0]
    settings |= parse_settings(args.set)
    if options := data_options.options_from(args):
        settings["data_options"] = options
    return settings


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    from mfseg.cli.yaml_values import read_yaml

    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise MfsegError(f"a setting is written KEY=VALUE, not {pair!r}")
        settings[key] = text if text.startswith(("@", "$")) else read_yaml(text, key)
    return settings


def _model(text: str) -> str | Path:
    """As a Path, a folder's name is never read as config syntax."""
    return Path(text) if text != "none" and Path(text).exists() else text
