"""Refusing a config's wrong settings by name, before training starts."""

import difflib
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pydoc import locate
from typing import Any

import torch
from monai.bundle import ConfigComponent, ConfigParser

from mfseg.bundles import BUNDLES
from mfseg.errors import MfsegError, root_cause
from mfseg.training.auto_config import CHOSEN

SECTIONS = ("train", "validate")
COUNTS = {"epochs", "batch_size", "accumulation_steps", "size", "val_interval", "threads"}
# Any text would count as true, and `log_cases: n` would then send patients' pictures.
SWITCHES = {
    "log_cases",
    "pictures",
    "find_copies",
    "cuda_graph",
    "instances",
    "colour",
    "upright",
    "mirrored",
    "balanced",
    "synthetic_healthy",
}
PYTHON_SPELLINGS = {"true": "True", "yes": "True", "false": "False", "no": "False", "off": "False", "null": "None"}
ALWAYS_KNOWN = {"_meta_", "imports", "finalize", "running"}
# The parts that are made from the user's settings alone, once the data are read.
RECIPE_PARTS = (
    "network_def",
    "loss",
    "optimizer",
    "schedule",
    "average",
    "augmentation",
    "negatives",
    "train::normalise",
)


def check_settings(parser: ConfigParser, kind: str, run_id: str) -> None:
    """MONAI takes a misspelt override for a new key. A key is known if our `kind` of config has it, or it is used."""
    config = parser.get()
    # By MONAI's custom, evaluate.yaml may be laid over train.yaml.
    kinds = {kind, "train"} if "train" in config else {kind}
    shipped = ConfigParser.load_config_files(
        [BUNDLES / config["_meta_"]["name"] / f"configs/{one}.yaml" for one in kinds]
    )
    used = re.findall(r"@(\w+(?:::\w+)?)", json.dumps(config, default=repr))
    known = {*_keys(shipped), *used, *(key.split("::")[0] for key in used), *ALWAYS_KNOWN, run_id}
    if "save_execute_config" in config:
        raise MfsegError("this bundle logs to MLflow by itself: leave out --tracking, or give --tracking_uri")
    _refuse_others(_keys(config), known)
    for place, item in parser.ref_resolver.items.items():
        # MONAI's command line takes only Python's spellings, and the text "false" would count as true.
        if isinstance(text := item.get_config(), str) and text in PYTHON_SPELLINGS:
            raise MfsegError(f"`{place}` was read as the text {text!r}; write {PYTHON_SPELLINGS[text]}")
        if isinstance(item, ConfigComponent) and not item.is_disabled() and callable(target := _target_of(item)):
            parameters = inspect.signature(target).parameters
            if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
                _refuse_others(
                    (f"{place}::{key}" for key in item.resolve_args()), {f"{place}::{key}" for key in parameters}
                )
    _check_values(config, kind)


def build_recipe(parser: ConfigParser) -> None:
    """Build the recipe's parts one by one. Only here does a ValueError, from MONAI or torch, mean a wrong setting."""
    for key in ("data", *CHOSEN):
        parser.get_parsed_content(key, default=None)
    for key in RECIPE_PARTS:
        try:
            parser.get_parsed_content(key, default=None)
        except (RuntimeError, ValueError) as error:
            if isinstance(cause := root_cause(error), ValueError):
                raise MfsegError(f"`{key}` cannot be built as it is set: {cause}") from error
            raise


def _check_values(config: Mapping[str, Any], kind: str) -> None:
    if kind == "train" and not ConfigComponent.is_instantiable(config["network_def"]):
        raise MfsegError("network_def must name a class and its arguments, as in {_target_: UNet, spatial_dims: 2}")
    if not (device := str(config["device"])).startswith(("@", "$")):
        gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
        if device not in (devices := ["cpu", *["cuda"] * bool(gpus), *gpus]):
            raise MfsegError(f"there is no device {device} here; use {' or '.join(devices)}")
    for key in (COUNTS | SWITCHES) & config.keys():
        # An expression may read the data, which must wait until the run has claimed its threads.
        if str(value := config[key]).startswith(("@", "$")):
            continue
        if key in SWITCHES and value not in (True, False):
            raise MfsegError(f"{key} must be True or False, not {value!r}")
        if key in COUNTS and (type(value) is not int or value < 1) and (key, value) != ("threads", None):
            raise MfsegError(f"{key} must be a whole number, 1 or more, not {value!r}")


def _refuse_others(keys: Iterable[str], known: set[str]) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            raise MfsegError(f"there is no setting `{key}`" + (f"; did you mean `{close[0]}`?" if close else ""))


def _target_of(item: ConfigComponent) -> Any:
    name = item.resolve_module_name()
    return locate(name) if isinstance(name, str) else name


def _keys(config: Mapping[str, Any]) -> Iterator[str]:
    yield from config
    for section in SECTIONS:
        yield from (f"{section}::{key}" for key in config.get(section, ()))
