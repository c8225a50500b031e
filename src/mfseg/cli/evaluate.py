"""`mfseg evaluate`."""

import argparse
from pathlib import Path

from mfseg.cli import data_options, site_options
from mfseg.errors import ALL_DONE, SOME_FAILED, MfsegError

EXAMPLE = "mfseg evaluate data/ --model runs/breast --out scores/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    site_options.add_arguments(parser, "score its test rows; default: the images that the model has not seen")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="a run folder, an .onnx file or a name from `mfseg models`")
    source.add_argument("--predictions", type=Path, metavar="DIR", help="masks from any tool, named like the images")
    add("--out", required=True, type=Path, metavar="DIR", help="where summary.json, cases.csv and report.html go")
    add("--accurate", action="store_true", help="as in predict: look at each image several times")
    add("--tolerance-px", type=float, metavar="X", help="how far a border may stray in surface Dice; default: 2")
    add("--tolerance-mm", type=float, metavar="X", help="the same, where images have a scale; default: 1")
    add_scoring_arguments(parser)


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `evaluate` and `compare` share."""
    add = parser.add_argument
    add("--no-pictures", dest="pictures", action="store_false", help="draw outlines on a blank, not on the images")
    add("--threads", type=int, metavar="N", help="images worked on at once; default: all cores")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    data_options.add_arguments(parser)


def use_threads(count: int | None) -> None:
    import cv2

    if count is not None:
        if count < 1:
            raise MfsegError(f"--threads must be 1 or more, not {count}")
        cv2.setNumThreads(count)


def run(args: argparse.Namespace) -> int:
    from mfseg.evaluating.evaluation import Evaluation
    from mfseg.evaluating.evaluation_results import REPORT_FILE, SUMMARY_FILE
    from mfseg.inference.segmenter import load
    from mfseg.metrics import Tolerance
    from mfseg.storage.output_lock import locked_output

    if args.accurate and args.model is None:
        raise MfsegError("--accurate is for --model; masks that are already made cannot be changed")
    use_threads(args.threads)
    given = {"px": args.tolerance_px, "mm": args.tolerance_mm}
    tolerance = Tolerance(**{unit: value for unit, value in given.items() if value is not None})
    segment = None if args.model is None else load(args.model, device=args.device, accurate=args.accurate)
    options, record = data_options.options_from(args), segment.record if segment else None
    evaluation = Evaluation(args.data, args.splits, args.out, options, record, args.model, tolerance, args.pictures)
    with locked_output(args.out, [SUMMARY_FILE]):
        if segment:
            evaluation.add_model(segment)
        else:
            evaluation.add_predictions(args.predictions)
        print(evaluation.write())
    print(f"See {args.out / REPORT_FILE}")
    return ALL_DONE if evaluation.is_complete else SOME_FAILED
