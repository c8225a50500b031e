"""What a running config can learn about itself."""

import inspect
import json
from typing import Any

from monai.bundle import ConfigWorkflow

from mfseg.errors import MfsegError

NO_MODEL = "none"


def running_workflow() -> ConfigWorkflow:
    """MONAI gives a config's expressions no way to reach the config, but its workflow is always among their callers."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
        frame = frame.f_back
    raise MfsegError("outside `python -m monai.bundle run`, give --bundle_root; training needs that command")


def bundle_root() -> str:
    return str(running_workflow().config_root_path.resolve().parent)


def network_spec() -> dict[str, Any]:
    """`network_def` with its expressions worked out."""
    parser = running_workflow().parser
    spec = {key: parser.get_parsed_content(f"network_def::{key}") for key in parser["network_def"]}
    # A record is plain data, so an argument that is an object leaves only its class's name.
    return json.loads(json.dumps(spec, default=lambda value: type(value).__name__))


def read_init_none() -> None:
    """To YAML and to MONAI's command, `none` is only text."""
    parser = running_workflow().parser
    if parser.get("init") == NO_MODEL:
        # Setting it through the parser would reset the parser, in the middle of this expression.
        parser.get()["init"] = None
        parser.ref_resolver.items["init"].update_config(None)
