"""Time mfseg against its peers, taking turns within one run, and print the table for docs/benchmarks.md.

python scripts/benchmark.py --data DATA [GROUP ...]

DATA holds busi/, ddti/, dsb2018/, kvasir_seg/ and splits/busi.csv. Needs Linux or macOS, and an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import commands, label, latency, scoring, training
from benchmarks.timing import HEADER, Setting, machine
from mfseg.storage.models import model_folder

GROUPS = {
    "latency": latency.on_cpu,
    "files": commands.many_files,
    "large": commands.large_inputs,
    "scoring": scoring.thousand_images,
    "label": label.outlines,
    "training": training.throughput,
    "large-training": training.beyond_memory,
    "convergence": training.convergence,
    "gpu-latency": latency.on_gpu,
    "gpu-training": training.on_gpu,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all that can run")
    parser.add_argument("--data", type=Path, required=True)
    # How long a prediction takes depends on what it finds, so the models must be trained ones.
    for name, kind in (("mflunet", "breast"), ("mfanet", "thyroid")):
        parser.add_argument(f"--{name}", type=model_folder, default=f"{name}-{kind}", help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each command or training gets")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for files and training")
    parser.add_argument("--out", type=Path, help="also write the table to this file")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    lines = [machine(), "", HEADER]
    print(*lines, sep="\n", flush=True)
    for name in args.groups or [name for name in GROUPS if torch.cuda.is_available() or not name.startswith("gpu")]:
        with tempfile.TemporaryDirectory() as scratch:
            folders = (path.resolve() for path in (args.data, args.mflunet, args.mfanet, Path(scratch)))
            for row in GROUPS[name](Setting(*folders, args.rounds, args.threads)):
                lines.append(str(row))
                print(row, flush=True)
    if args.out:
        args.out.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
