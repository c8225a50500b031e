"""`mfseg inspect`."""

import argparse
import json
import tempfile
from itertools import chain, count
from pathlib import Path

from mfseg.cli import data_options, site_options
from mfseg.data import Splits, find_dataset, split
from mfseg.data.inspection.contact_sheet import contact_sheet, sample_of
from mfseg.data.inspection.summary import summarise, summary_text
from mfseg.data.splitting.split_table import tables_for
from mfseg.errors import ALL_DONE, SOME_FAILED
from mfseg.storage.files import check_outside, write_json
from mfseg.storage.output_lock import locked_output
from mfseg.storage.results_records import replacing_reports
from mfseg.writing import write_picture

EXAMPLE = "mfseg inspect my_scans --out checks"
SHEET_FILE, SUMMARY_FILE, SPLIT_STEM = "contact_sheet.jpg", "inspect.json", "drawn_splits"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    site_options.add_arguments(parser, "a table of image, group and split to check")
    parser.add_argument("--seed", type=int, default=0, help="for the split that is drawn when none is given")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="where contact_sheet.jpg, inspect.json and drawn_splits.csv go (default: a new temporary folder)",
    )
    data_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    for folder in args.data if args.out else ():
        check_outside(args.out, folder)
    dataset = find_dataset(args.data, **data_options.options_from(args))
    splits = split(dataset, args.splits, args.seed)
    summary = summarise(dataset, splits)
    if args.out or not args.json:
        out = args.out or Path(tempfile.mkdtemp(prefix="mfseg-inspect-"))
        summary["contact_sheet"] = str(out / SHEET_FILE)
        with locked_output(out, [SUMMARY_FILE]), replacing_reports(out, SUMMARY_FILE) as draft:
            write_picture(draft / SHEET_FILE, contact_sheet(dataset, sample_of(dataset)))
            if not all(tables_for(dataset, args.splits)):
                summary["drawn_splits"] = str(out / _save_split(splits, draft, out))
            write_json(draft / SUMMARY_FILE, summary)
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        drawn = f"split: {summary['drawn_splits']}\n" if "drawn_splits" in summary else ""
        print(f"{summary_text(summary)}\n\n{drawn}contact sheet: {summary['contact_sheet']}")
    return SOME_FAILED if any(problem["left_out"] for problem in summary["problems"]) else ALL_DONE


def _save_split(splits: Splits, draft: Path, out: Path) -> str:
    """Save the split under a name that overwrites no other, since that one may have been edited or trained with."""
    splits.save(saved := draft / f"{SPLIT_STEM}.csv")
    names = chain([saved.name], (f"{SPLIT_STEM}~{number}.csv" for number in count(2)))
    name = next(name for name in names if not (out / name).exists() or (out / name).read_bytes() == saved.read_bytes())
    return saved.replace(draft / name).name
