"""The options of every command that reads a data set."""

import argparse
from typing import Any

from mfseg.data.options import HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("when the data folder is ambiguous")
    for name, text in HELP.items():
        group.add_argument(f"--{name.replace('_', '-')}", help=text)


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """The data options that were given, as keywords for `find_dataset`."""
    return {name: getattr(args, name) for name in HELP if getattr(args, name) is not None}
