"""`mfseg compare`."""

import argparse
from pathlib import Path

from mfseg.cli import data_options
from mfseg.cli.evaluate import add_scoring_arguments, use_threads
from mfseg.errors import ALL_DONE

EXAMPLE = "mfseg compare runs/first runs/second their_scores --out comparison/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a model, an experiment, a folder from evaluate or an MLflow run's id")
    add("--out", required=True, type=Path, metavar="DIR", help="where comparison.html and the tables go")
    add("--by", default="dice_mean", metavar="FIGURE", help="the figure that ranks; default: dice_mean")
    add("--baseline", metavar="NAME", help="the row that differences are taken from; default: the first given")
    add(
        "--data",
        action="append",
        type=Path,
        metavar="DIR",
        help="score every model on this; default: each run's own data. Repeat it for several sites",
    )
    add(
        "--splits",
        action="append",
        type=Path,
        metavar="CSV",
        help="score every model on its test rows; default: each run's own. Give one table, or one for each data folder",
    )
    add("--tracking-uri", metavar="URI", help="default: MLFLOW_TRACKING_URI, else sqlite:///mlflow.db")
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from mfseg.evaluating.comparing import PAGE_FILE, Scoring, compare

    use_threads(args.threads)
    options = data_options.options_from(args)
    scoring = Scoring(args.data, args.splits, options, args.tracking_uri, args.device, args.pictures)
    print(compare(args.runs, args.out, scoring, args.by, args.baseline))
    print(f"\nSee {args.out / PAGE_FILE}")
    return ALL_DONE
