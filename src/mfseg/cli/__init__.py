"""The `mfseg` command. Each sub-command is a module with `add_arguments(parser)`, `run(args)` and an `EXAMPLE`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from mfseg import __version__
from mfseg.errors import BUG_NOTE, INTERRUPTED, NOT_STARTED, REFUSALS, TRACEBACK_VARIABLE, print_refusal

COMMANDS = {
    "demo": "train, evaluate and predict on synthetic ultrasound",
    "inspect": "say what a data folder holds and what is wrong with it",
    "train": "train a network on a folder of images and masks",
    "predict": "outline and measure lesions",
    "evaluate": "score a model, or another tool's masks, against drawn masks",
    "compare": "set runs side by side, on the same cases",
    "experiment": "train and score several seeds, folds or settings",
    "export": "write a model as ONNX, TorchScript or a MONAI bundle",
    "models": "list the models that come with mfseg",
    "bundle": "print the path of a network's training config, or copy its bundle",
    "label": "annotate with MONAI Label",
}


def main(argv: Sequence[str] | None = None) -> int:
    # A file's name may not fit the encoding, as in any output that is redirected on Windows.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="mfseg", description="Lesion segmentation for 2D medical images.", epilog="example: mfseg demo"
    )
    parser.add_argument("--version", action="version", version=f"mfseg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported: start-up is most of the time that one image takes.
        if words[:1] == [name]:
            module = import_module(f"mfseg.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--traceback", action="store_true", help="show where in the code each error arose")
            command.epilog = f"example: {module.EXAMPLE}"
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    if args.traceback:
        os.environ[TRACEBACK_VARIABLE] = "1"  # Child processes should hear of it too.
    try:
        return args.run(args)
    except REFUSALS as error:
        print_refusal(error)
        return NOT_STARTED
    except Exception as error:
        error.add_note(BUG_NOTE)
        raise
    except KeyboardInterrupt:
        print("\nmfseg: interrupted", file=sys.stderr)
        return INTERRUPTED
