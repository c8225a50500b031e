"""Run a command in the project's own environment, `.venv`, which is made or brought up to date first.

python3 scripts/run.py mfseg demo
python3 scripts/run.py pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
STAMP = ENVIRONMENT / "installed"
RECIPE = ("setup.cfg", "constraints.txt", "src/mfseg/label/install.py")


def set_up() -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in RECIPE)
    wanted = hashlib.sha256(recipe + os.fsencode(ROOT)).hexdigest()
    if STAMP.exists() and STAMP.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}; the first time takes a few minutes.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    for step in ("pip install --quiet --no-warn-conflicts -e .[dev]", "mfseg label --install"):
        command = [str(PROGRAMS / "python"), "-m", *step.split(), "--constraint", "constraints.txt"]
        if subprocess.run(command, cwd=ROOT).returncode:
            sys.exit("The installation failed; pip's message is above.")
    STAMP.write_text(wanted)


def main(command: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036  This file is the first thing that an older Python would meet.
        sys.exit("mfseg needs Python 3.11 or newer.")
    set_up()
    if not command:
        return 0
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    program = shutil.which(command[0], path=path) or sys.exit(f"No such command: {command[0]}")
    try:
        return subprocess.run([program, *command[1:]], env=os.environ | {"PATH": path}).returncode
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
