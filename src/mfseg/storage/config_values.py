"""Values as a MONAI config gives them."""

from pathlib import Path
from typing import Any

from mfseg.errors import MfsegError


def path_setting(name: str, value: Any) -> Path:
    if value is None:
        raise MfsegError(f"give --{name}")
    if not isinstance(value, str | Path):
        raise MfsegError(f"--{name} was read as {value!r}, not as a path; put ./ before it")
    # MONAI reads every # in a config's text as its separator, and rewrites it.
    return value if isinstance(value, Path) else Path(value.replace("::", "#")).expanduser()
