"""Kill mfseg's commands, starve them of disk and feed them damaged files, and check what they leave behind.

    python scripts/faults.py kills refusals --count 50
    python scripts/faults.py mutations --count 5000
    python scripts/faults.py exports --count 50 --model runs/first

Each command runs in a forked child whose sockets are refused, so this needs Linux. A fault's files are kept.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

CAMPAIGNS = ("kills", "refusals", "mutations", "exports")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campaigns", nargs="+", choices=CAMPAIGNS)
    parser.add_argument("--count", type=int, default=50, help="kills or full disks for each command; damaged files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="mflunet-breast", help="the model to export")
    parser.add_argument("--formats", nargs="+", default=["onnx", "dense", "ts", "ptl", "zip", "folder"])
    args = parser.parse_args()
    # A pool of threads does not survive a fork.
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    faults = 0
    for name in args.campaigns:
        folder = Path(tempfile.mkdtemp(prefix=f"mfseg-{name}-"))
        folder.chmod(0o755)
        tried: Counter[str] = Counter()
        found = 0
        for trial, fault in import_module(f"campaigns.{name}").run(folder, random.Random(args.seed), args):
            tried[trial] += 1
            if fault:
                found += 1
                print(f"FAULT in {trial}: {fault}", flush=True)
        print(f"{name}: {found} faults in {dict(tried)}", flush=True)
        if not found:
            shutil.rmtree(folder)
        faults += found
    return int(faults > 0)


if __name__ == "__main__":
    raise SystemExit(main())
