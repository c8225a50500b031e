"""Copy the training rows of several data sets into one, to train the general model on.

python scripts/pool_training_rows.py DATA busi ddti isic2016 dsb2018 [--out DIR]

DATA holds a folder for each set, and splits/NAME.csv. The pool is written in the same way, under the names joined by
+. It validates on a few of the training rows, so the sets' own validation and test rows stay unseen.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from mfseg.data import find_dataset, split
from mfseg.geometry import fit
from mfseg.storage.files import write_csv

SIZE, VALIDATE_ONE_IN = 256, 25


def pool(data: Path, names: list[str], parent: Path) -> None:
    out = parent / "+".join(names)
    for folder in ("images", "masks"):
        (out / folder).mkdir(parents=True)
    rows = []
    for name in names:
        dataset = find_dataset(data / name)
        splits = split(dataset, data / "splits" / f"{name}.csv", 0, find_copies=False)
        groups: dict[str, int] = {}
        for number, case in enumerate(splits.train):
            frame, truth = dataset.load(case)
            pixels, placement = fit(frame, SIZE)
            file, group = f"{name}-{number}.png", groups.setdefault(splits.group_of(case), len(groups))
            Image.fromarray(pixels).save(out / "images" / file)
            Image.fromarray(np.uint8(255) * (placement.shrink(truth, SIZE).class_map() > 0)).save(out / "masks" / file)
            part = "train" if group % VALIDATE_ONE_IN else "val"
            rows.append({"image": f"images/{file}", "group": f"{name}-{group}", "split": part})
    write_csv(parent / "splits" / f"{out.name}.csv", list(rows[0]), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="default: the working directory")
    args = parser.parse_args()
    pool(args.data, args.names, args.out)
