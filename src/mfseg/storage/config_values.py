"""Values as a MONAI config gives them."""

from pathlib import Path
from typing import Any

from mfseg.errors import MfsegError


def paths_setting(name: str, value: Any) -> list[Any]:
    """One path or a list of them, as a list. In a list, None stays."""
    if isinstance(value, list | tuple):
        return [one if one is None else path_setting(name, one) for one in value]
    return [path_setting(name, value)]


def path_setting(name: str, value: Any) -> Path:
    if value is None:
        raise MfsegError(f"give --{name}")
    if not isinstance(value, str | Path):
        raise MfsegError(f"--{name} was read as {value!r}, not as a path; put ./ before it")
    # MONAI reads every # in a config's text as its separator, and rewrites it.
    return value if isinstance(value, Path) else Path(value.replace("::", "#")).expanduser()
