"""Install mfseg into a new environment, and use it from an empty folder as a newcomer would.

python scripts/check_install.py wheel|git [--lowest] [--keep DIR]

`git` installs the last commit. Dependencies are those of constraints.txt or, with --lowest, the lowest that setup.cfg
allows.
"""

import argparse
import configparser
import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
LEAST_DEMO_DICE = 0.7


def run(*words: object, cwd: Path) -> str:
    print("$", *words, flush=True)
    return subprocess.run([str(word) for word in words], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_wheel(scratch: Path) -> Path:
    # From a copy, since setuptools would also pack what an earlier build left in the checkout.
    source = shutil.copytree(ROOT, scratch / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--quiet", cwd=source)
    return next((source / "dist").glob("*.whl"))


def lowest_versions(scratch: Path) -> Path:
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg", encoding="utf-8")
    (file := scratch / "lowest.txt").write_text(settings["options"]["install_requires"].replace(">=", "=="))
    return file


def check(source: str, lowest: bool, scratch: Path) -> None:
    venv.create(scratch / "environment", with_pip=True)
    programs = scratch / "environment" / ("Scripts" if os.name == "nt" else "bin")
    python, mfseg = programs / "python", programs / "mfseg"
    package = build_wheel(scratch) if source == "wheel" else f"git+{ROOT.as_uri()}"
    versions = lowest_versions(scratch) if lowest else ROOT / "constraints.txt"
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", versions, package, cwd=scratch)

    (here := scratch / "empty").mkdir()
    run(mfseg, "demo", "--out", "demo", cwd=here)
    if (dice := json.loads((here / "demo/scores/summary.json").read_bytes())["dice_mean"]) < LEAST_DEMO_DICE:
        sys.exit(f"The demo's Dice is only {dice}.")
    for model in json.loads(run(mfseg, "models", "--json", cwd=here)):
        run(mfseg, "predict", "demo/new/images", "--model", model["name"], "--out", model["name"], cwd=here)
    config = run(mfseg, "bundle", "mflunet", cwd=here).strip()
    options = ["--dataset_dir", "demo/new", "--output_dir", "run", "--epochs", 1, "--size", 64]
    run(python, "-m", "monai.bundle", "run", "training", "--config_file", config, *options, cwd=here)
    run(mfseg, "predict", "demo/new/images", "--model", "run", "--out", "results", cwd=here)
    print(f"The {source} install works; the demo's Dice is {dice:.3f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=("wheel", "git"))
    parser.add_argument("--lowest", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    args = parser.parse_args()
    with TemporaryDirectory() as temporary:
        check(args.source, args.lowest, args.keep.resolve() if args.keep else Path(temporary))
