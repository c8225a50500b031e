"""The arguments that name several data folders and their split tables."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser, splits_help: str) -> None:
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA", help="a folder of images and their masks, or one for each site")
    each = "Repeat it for several folders, in their order, with `none` for a folder that has no table"
    add("--splits", action="append", type=Path, metavar="CSV", help=f"{splits_help}. {each}")
