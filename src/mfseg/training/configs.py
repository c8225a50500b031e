"""What a running config can learn about itself."""

import difflib
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from mfseg.bundles import BUNDLES
from mfseg.errors import MfsegError

SECTIONS = ("train", "validate")
ADDED_BY_MONAI = {"_meta_", "imports", "finalize"}


def running_workflow() -> ConfigWorkflow:
    """MONAI gives a config's expressions no way to reach the config, but its workflow is always among their callers."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
        frame = frame.f_back
    raise MfsegError("run this config with `python -m monai.bundle run`, or through MONAI's ConfigWorkflow")


def bundle_root() -> str:
    return str(running_workflow().config_root_path.resolve().parent)


def refuse_unknown_keys(kind: str) -> None:
    """MONAI takes a misspelt override for a new key. A key is known if our `kind` of config has it, or it is used."""
    workflow = running_workflow()
    config = workflow.parser.get()
    shipped = ConfigParser.load_config_file(BUNDLES / config["_meta_"]["name"] / "configs" / f"{kind}.yaml")
    used = re.findall(r"@(\w+(?:::\w+)?)", json.dumps(config, default=repr))
    known = {*_keys(shipped), *used, *(key.split("::")[0] for key in used), *ADDED_BY_MONAI, workflow.run_id}
    for key in _keys(config):
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            raise MfsegError(f"there is no setting `{key}`" + (f"; did you mean `{close[0]}`?" if close else ""))


def path_setting(name: str, value: Any) -> Path:
    if value is None:
        raise MfsegError(f"give --{name}")
    # MONAI reads every # in a config's text as its separator, and rewrites it.
    return value if isinstance(value, Path) else Path(str(value).replace("::", "#")).expanduser()


def _keys(config: Mapping[str, Any]) -> Iterator[str]:
    yield from config
    for section in SECTIONS:
        yield from (f"{section}::{key}" for key in config.get(section, ()))
