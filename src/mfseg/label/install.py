"""Everything that works around MONAI Label's dependencies.

As it declares them, they bring torchvision, SAM 2 and pydicom-seg, which cannot be imported beside pydicom 3. So it is
installed without them, next to only what its server imports.
"""

import subprocess
import sys
from importlib import invalidate_caches
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

from mfseg.errors import MfsegError

VERSION = "0.8.5"
IMPORTED = (
    *("cachetools", "dicomweb-client", "fastapi", "girder-client", "google-auth", "passlib", "psutil"),
    *("pydantic-settings", "pyjwt", "pynrrd", "python-multipart", "requests", "requests-toolbelt", "schedule"),
    *("setuptools", "simpleitk", "timeloop", "uvicorn", "watchdog"),
)
STAND_IN = '"""Written by `mfseg label --install`. MONAI Label imports this name, but needs it only for DICOMweb."""\n'


def install(constraint: Path | None = None) -> None:
    """Into the running Python's environment. `constraint` is a file of versions for pip."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    pip += ["--constraint", str(constraint)] if constraint else []
    for packages in (IMPORTED, ("--no-deps", f"monailabel=={VERSION}")):
        if subprocess.run([*pip, *packages]).returncode:
            raise MfsegError("pip failed, and says why above; if it is missing, run `python -m ensurepip` first")
    invalidate_caches()
    # A file, not an entry in sys.modules, so that MONAI Label's own command starts too.
    Path(str(distribution("monailabel").locate_file("pydicom_seg.py"))).write_text(STAND_IN, encoding="utf-8")
    check()


def check() -> None:
    try:
        is_installed = distribution("monailabel").version == VERSION
    except PackageNotFoundError:
        is_installed = False
    stand_in = find_spec("pydicom_seg")
    if not is_installed or stand_in is None:
        raise MfsegError(f"this needs MONAI Label {VERSION}; run `mfseg label --install` once")
    if stand_in.submodule_search_locations:
        raise MfsegError("pydicom-seg does not work with pydicom 3; run `pip uninstall pydicom-seg`")
