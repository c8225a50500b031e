"""`mfseg experiment`: many trainings, scored and compared."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mfseg.cli import training_options
from mfseg.errors import ALL_DONE, NOT_STARTED, REFUSALS, SOME_FAILED, InputError, MfsegError

EXAMPLE = "mfseg experiment data/ --out study/ --seeds 3 --variant small --variant detector network=mfanet"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--variant",
        action="append",
        nargs="+",
        default=[],
        metavar=("NAME", "KEY=VALUE"),
        help="a name, and the settings in which it differs, which may include network, paper and seeds",
    )
    add("--variants", type=Path, metavar="YAML", help="a file that maps names to such settings")
    add_design_arguments(parser, "3, or 1 with --folds or --leave-one-site-out")
    training_options.add_arguments(parser)


def add_design_arguments(parser: argparse.ArgumentParser, default_seeds: str) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or an experiment to resume or add to")
    add("--seeds", type=int, metavar="N", help=f"runs of each variant on each split; default: {default_seeds}")
    add("--folds", type=int, metavar="K", help="grouped k-fold, leaving out any test rows that are given")
    add(
        "--leave-one-site-out", action="store_true", help="train on all sites but one and score that one, for each site"
    )
    add("--score-on", choices=("test", "validation"), default="test", help="the rows to score; default: test")


def run(args: argparse.Namespace) -> int:
    variants = _read_variants(args.variants) if args.variants else {}
    for name, *pairs in args.variant:
        if name in variants:
            raise MfsegError(f"two variants are called {name}")
        variants[name] = training_options.parse_settings(pairs)
    return conduct(args, variants or {args.network: {}}, {"network": args.network, "paper": args.paper})


def conduct(args: argparse.Namespace, variants: Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any]) -> int:
    """Run `variants` as the options in `args` say, then compare them. Return the exit status."""
    settings = {**shared, **training_options.settings_from(args)}
    settings |= {} if args.seeds is None else {"seeds": args.seeds}

    from mfseg.evaluating.comparing import compare
    from mfseg.training.experiments.experiment import COMPARISON, Experiment
    from mfseg.training.experiments.site_scores import site_scores_text

    design = args.folds, args.score_on, args.leave_one_site_out
    finished, failures = Experiment(args.data, args.out, variants, settings, *design).run()
    try:
        if finished:
            print(compare(finished, args.out / COMPARISON))
    except REFUSALS as error:
        failures.append(f"the runs were not compared: {error}")
    if by_site := site_scores_text(finished):
        print(f"\n{by_site}")
    for failure in failures:
        print(f"mfseg: {failure}", file=sys.stderr)
    return NOT_STARTED if not finished else SOME_FAILED if failures else ALL_DONE


def _read_variants(path: Path) -> dict[str, dict[str, Any]]:
    from mfseg.cli.yaml_values import read_yaml

    variants = read_yaml(path.read_bytes(), path)
    if not (variants and isinstance(variants, dict) and all(isinstance(one, dict | None) for one in variants.values())):
        raise InputError(path, "it must map each variant's name to its settings, as in `slow: {learning_rate: 1e-3}`")
    for name in variants:
        if not isinstance(name, str):
            raise InputError(path, f"a variant's name was read as {name!r}; put quotes round it")
    return {name: settings or {} for name, settings in variants.items()}
