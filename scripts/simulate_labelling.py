"""Does labelling the images that the model is least sure of beat random order?

python scripts/simulate_labelling.py BUSI_FOLDER SPLITS_CSV

The `train` rows are the folder to label, and the data set's masks stand in for the annotator. Choosing, holding out,
training and serving are those of `mfseg label`, starting with no model. The served model is scored on the `val` rows.
"""

import argparse
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mean, stdev

from mfseg.data import Dataset, Splits, find_dataset, split
from mfseg.label.fine_tuning import FineTuning
from mfseg.label.sample_selection import Chooser
from mfseg.label.served import Served
from mfseg.label.studies import FINAL, LABELS, Studies
from mfseg.metrics import summarise, tally
from mfseg.writing import write_picture

ORDERS = ("least_sure", "random")


def labelling(
    folder: Path, dataset: Dataset, parts: Splits, order: str, seed: int, args: argparse.Namespace
) -> Iterator[float]:
    """The Dice after each further batch of labels."""
    served = Served(studies := Studies(folder))
    chooser = Chooser(studies, seed, seconds=math.inf)
    while True:
        for image_id in list(islice(chooser.offers(served.segmenter() if order == "least_sure" else None), args.batch)):
            mask = dataset.outlines(parts.train[int(image_id)]).class_map()
            write_picture(folder / LABELS / FINAL / f"{image_id}.png", mask)
        # A shipped model may have learnt these very images.
        start = {} if served.model else {"init": None}
        FineTuning(served).run(epochs=args.epochs, size=args.size, seed=seed, threads=1, val_interval=5, **start)
        segmenter = served.segmenter()
        yield summarise([tally(truth, segmenter(frame).outlines) for frame, truth in map(dataset.load, parts.val)])[
            "dice_mean"
        ]


def both_orders(dataset: Dataset, parts: Splits, seed: int, args: argparse.Namespace) -> dict[str, list[float]]:
    """With no model the first batch is random in both, so they share it and its training."""
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "first")
        first.mkdir()
        for number, case in enumerate(parts.train):
            shutil.copyfile(case.image, first / f"{number}{case.image.suffix}")
        start = next(labelling(first, dataset, parts, "random", seed, args))
        folders = {order: shutil.copytree(first, Path(scratch, order)) for order in ORDERS}
        return {
            order: [start, *islice(labelling(folder, dataset, parts, order, seed, args), args.rounds)]
            for order, folder in folders.items()
        }


def spread(values: list[float]) -> str:
    return f"{100 * mean(values):.1f} ± {100 * stdev(values) / len(values) ** 0.5:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("splits", type=Path)
    for name, default in {"seeds": 4, "batch": 20, "rounds": 3, "epochs": 60, "size": 96}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error("the noise needs two seeds or more")
    logging.disable(logging.WARNING)
    dataset = find_dataset(args.data)
    parts = split(dataset, args.splits, find_copies=False)
    results = []
    for seed in range(args.seeds):
        results.append(both_orders(dataset, parts, seed, args))
        print(f"seed {seed}: {results[-1]}", flush=True)
    print("\nDice, as the mean and its standard error over the seeds\n")
    print("| labels | least sure | random | difference |\n|---|---|---|---|")
    rows = {str(args.batch * (turn + 1)): [turn] for turn in range(args.rounds + 1)}
    for name, turns in (rows | {"mean after the first": range(1, args.rounds + 1)}).items():
        chosen, drawn = ([mean(result[order][turn] for turn in turns) for result in results] for order in ORDERS)
        gains = [one - other for one, other in zip(chosen, drawn, strict=True)]
        print(f"| {name} | {spread(chosen)} | {spread(drawn)} | {spread(gains)} |")


if __name__ == "__main__":
    main()
