"""Train every row of the two papers' ablations, and our own comparisons, on one data set. Run it again to resume.

python scripts/reproduce.py DATA --out DIR [--rows 'mfanet-*'] [--epochs N] [--seeds N] [--set KEY=VALUE]
"""

import argparse
import fnmatch
import sys
from typing import Any

from mfseg.cli import experiment, training_options
from mfseg.errors import NOT_STARTED, REFUSALS

MFLUNET = {
    "full": {},
    "no-multi-scale": {"block": "single"},
    "no-dilation": {"block": "undilated"},
    "ef-0x": {"reduction": 1},
    "ef-2x": {"reduction": 2},
    "ef-4x": {"reduction": 4},
    "single-stage-ef": {"fusion": "single"},
    "baseline": {"block": "plain", "fusion": "none"},
    "baseline-msbdcb": {"fusion": "none"},
    "baseline-ef": {"block": "plain"},
    "fast": {"variant": "fast"},  # ours, not a row of the paper's
}
MFANET = {
    "full": {},
    "baseline": {"attention": False, "slim_neck": False, "weighted_fusion": False},
    "cbam": {"slim_neck": False, "weighted_fusion": False},
    "slim-neck": {"weighted_fusion": False},
}
CLASSES = "$len(@data.class_names)"
UNET = {"spatial_dims": 2, "in_channels": 3, "out_channels": CLASSES, "num_res_units": 2}
UNET |= {"channels": [16, 32, 64, 128, 256], "strides": [2, 2, 2, 2]}
UNDER_OUR_RECIPE = {
    "fast": {"network_def::variant": "fast"},
    "paper": {"network_def::variant": "paper"},
    "unext-s": {"network_def": {"_target_": "peers.unext.UNeXtS", "classes": CLASSES}},
    "unet": {"network_def": {"_target_": "UNet", **UNET}},
}


def paper_rows(network: str, ablations: dict[str, dict[str, Any]], seeds: int) -> dict[str, dict[str, Any]]:
    recipe = {"network": network, "paper": True, "seeds": seeds}
    return {
        f"{network}-{name}": recipe | {f"network_def::{key}": value for key, value in arguments.items()}
        for name, arguments in ablations.items()
    }


# The seeds are as many as each paper's repeated runs.
ROWS = paper_rows("mflunet", MFLUNET, seeds=4) | paper_rows("mfanet", MFANET, seeds=5)
ROWS |= {f"ours-{name}": {"network": "mflunet", "seeds": 3, **row} for name, row in UNDER_OUR_RECIPE.items()}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], epilog=f"rows: {', '.join(ROWS)}")
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="PATTERN", help="such as 'mfanet-*'; default: all")
    experiment.add_design_arguments(parser, "4 for MFLUnet's rows, 5 for MFA-Net's and 3 for ours")
    training_options.add_arguments(parser, with_model=False)
    args = parser.parse_args(argv)
    rows = {}
    for pattern in args.rows:
        names = fnmatch.filter(ROWS, pattern) or parser.error(f"no row fits {pattern}; there are {', '.join(ROWS)}")
        rows |= {name: ROWS[name] | ({} if args.seeds is None else {"seeds": args.seeds}) for name in names}
    try:
        # Every row starts from scratch, as in the papers.
        return experiment.conduct(args, rows, {"init": None})
    except REFUSALS as error:
        parser.exit(NOT_STARTED, f"{error}\n")


if __name__ == "__main__":
    sys.exit(main())
