"""What happens round the running of one of our configs, under `mfseg train` and MONAI's own commands alike.

MONAI tells a config's expressions nothing about the config, not even its folder. So `start` wraps the two ways in
which an initialised workflow is used, running it and reading its properties. Before either, the config is checked and
given those facts as values.
"""

import re
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

import mlflow.telemetry
import torch
from monai.bundle import ConfigWorkflow

from mfseg.errors import BUG_NOTE, NOT_STARTED, REFUSALS, print_refusal, root_cause
from mfseg.storage.migrations import upgraded_config
from mfseg.training.process_settings import freed_memory_kept, limited_threads
from mfseg.training.workflow.checks import build_recipe, check_settings
from mfseg.training.workflow.inheritance import with_inherited_settings
from mfseg.training.workflow.running_config import RunningConfig

NO_MODEL = "none"
START_CALL = re.compile(r"mfseg\.training\.start\(\W*(\w+)")
OWN_ROOT = "$mfseg.training.bundle_root()"

_run_as_monai_does, _get_property_as_monai_does = ConfigWorkflow.run, ConfigWorkflow._get_property


def start(kind: str, threads: int | None = None, seed: int | None = None) -> None:
    """The first step of each config's `initialize`. `kind` is `train`, `evaluate` or `inference`.

    It marks the config as ours, and seeds torch. The `threads` hold only while the config is run.
    """
    # Under `python -m monai.bundle`, MLflow was imported before mfseg could switch its telemetry off.
    mlflow.telemetry.set_telemetry_client()
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__":
        sys.excepthook = _report_plainly
    if seed is not None:
        torch.manual_seed(seed)
    ConfigWorkflow.run, ConfigWorkflow._get_property = _run, _get_property  # type: ignore[method-assign,assignment]


def bundle_root() -> str:
    """The working directory, as is MONAI's custom. A workflow's config gets its own bundle's folder instead."""
    return str(Path.cwd())


def _run(workflow: ConfigWorkflow) -> Any:
    if (kind := _prepare(workflow)) is None:
        return _run_as_monai_does(workflow)
    with limited_threads(workflow.parser.get_parsed_content("threads")):
        if kind != "train":
            return _run_as_monai_does(workflow)
        with freed_memory_kept():
            build_recipe(workflow.parser)
            return _run_as_monai_does(workflow)


def _get_property(workflow: ConfigWorkflow, name: str, property: dict) -> Any:
    if workflow._is_initialized:
        _prepare(workflow)
    return _get_property_as_monai_does(workflow, name, property)


def _prepare(workflow: ConfigWorkflow) -> str | None:
    """Check one of our configs and give it its `running` key. Returns its kind, or None for anyone else's."""
    parser = workflow.parser
    if (call := START_CALL.search(str(parser.get(workflow.init_id)))) is None:
        return None
    # MONAI forgets all that it has resolved whenever the config is changed or initialised again.
    if parser.ref_resolver.resolved_content.get("running") is None:
        check_settings(parser, call[1], workflow.run_id)
        config = upgraded_config(parser.get()) | {"running": None}
        if config.get("init") == NO_MODEL:  # To YAML and to MONAI's command, `none` is only text.
            config["init"] = None
        parser.set(with_inherited_settings(config) if call[1] == "train" else config, recursive=False)
        parser["running"] = RunningConfig(parser, workflow.config_root_path.resolve().parent)
        if config.get("bundle_root") == OWN_ROOT:
            # As an expression, so that a folder's name is never read as config syntax.
            parser["bundle_root"] = "$@running.folder"
        workflow.initialize()
        parser.get_parsed_content("running")
    return call[1]


def _report_plainly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(root_cause(error), REFUSALS):
        print_refusal(error)
        raise SystemExit(NOT_STARTED)
    if isinstance(error, Exception):
        error.add_note(BUG_NOTE)
    sys.__excepthook__(kind, error, trace)
