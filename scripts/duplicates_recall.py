"""Compare the near-duplicates that mfseg finds with a published list.

python scripts/duplicates_recall.py BUSI_FOLDER busi_published_duplicates.csv
"""

import argparse
import csv
import time
from itertools import combinations
from pathlib import Path

from mfseg.data import find_dataset, split


def pairs_in(sets: list[list[str]]) -> set[tuple[str, str]]:
    return {pair for names in sets for pair in combinations(sorted(names), 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("published", type=Path, help="semicolon CSV whose Filename cells read {name&name&...}")
    args = parser.parse_args()
    with args.published.open(encoding="utf-8-sig", newline="") as file:
        listed = pairs_in([row["Filename"].strip("{}").split("&") for row in csv.DictReader(file, delimiter=";")])
    started = time.process_time()
    dataset = find_dataset(args.data)
    checked = time.process_time()
    splits = split(dataset)
    ended = time.process_time()
    found = pairs_in([[case.image.stem for case in cases] for cases in splits.copies])
    part_of = {case.image.stem: part for part in ("train", "val", "test") for case in getattr(splits, part)}
    print(f"listed pairs found: {len(listed & found)} of {len(listed)} ({len(listed & found) / len(listed):.1%})")
    print(f"other pairs joined: {len(found - listed)}; largest set: {max(map(len, splits.copies), default=0)}")
    print(f"listed pairs that the default split separates: {sum(part_of[a] != part_of[b] for a, b in listed)}")
    print(
        f"CPU seconds for {len(dataset.cases)} cases: {checked - started:.1f} to check, {ended - checked:.1f} to split"
    )


if __name__ == "__main__":
    main()
