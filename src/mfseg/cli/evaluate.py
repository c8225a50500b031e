"""`mfseg evaluate`."""

import argparse
from pathlib import Path

from mfseg.cli import ALL_DONE, SOME_FAILED, data_options

EXAMPLE = "mfseg evaluate data/ --model runs/breast --out scores/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of images and their masks")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="a run folder or an .onnx file")
    source.add_argument("--predictions", type=Path, metavar="DIR", help="masks from any tool, named like the images")
    add("--out", required=True, type=Path, metavar="DIR", help="where summary.json, cases.csv and report.html go")
    add("--splits", type=Path, metavar="CSV", help="score its test rows; default: the images the model has not seen")
    add("--threads", type=int, metavar="N", help="images worked on at once; default: all cores")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    data_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import cv2

    from mfseg.evaluating import Evaluation
    from mfseg.segmenter import load

    if args.threads:
        cv2.setNumThreads(args.threads)
    segment = load(args.model, device=args.device) if args.model else None
    options = data_options.options_from(args)
    evaluation = Evaluation(args.data, args.splits, args.out, options, segment.record if segment else None)
    if segment:
        evaluation.add_model(segment)
    else:
        evaluation.add_predictions(args.predictions)
    print(evaluation.write())
    return ALL_DONE if evaluation.is_complete else SOME_FAILED
