"""Replacing a training config's defaults by those of the run that it resumes, or of the model that it starts from."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mfseg.bundles import BUNDLES
from mfseg.errors import REFUSALS
from mfseg.export.trained_model import TrainedModel
from mfseg.networks.mflunet import ABLATIONS
from mfseg.storage.config_values import path_setting
from mfseg.storage.migrations import upgraded_config
from mfseg.storage.models import FORMAT_VERSION
from mfseg.storage.network_spec import NetworkSpec
from mfseg.storage.runs import read_config, read_state
from mfseg.training.run_folder import CHECKPOINT_FILE

logger = logging.getLogger(__name__)


def with_inherited_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Only settings that are as the installed bundle has them are replaced."""
    defaults, inherited = read_config(BUNDLES / config["_meta_"]["name"]), {}
    # The parts that use the start and the run folder say what is wrong with them.
    with suppress(*REFUSALS):
        inherited = _of_older_run(config["output_dir"]) or _of_start(config["init"], defaults["network_def"])
    config = {**config, **{key: value for key, value in inherited.items() if config.get(key) == defaults.get(key)}}
    if (network := config["network_def"]).get("variant") == "deep" and ABLATIONS & network.keys():
        logger.warning("block, fusion and reduction belong to the paper's layers, so the `fast` variant is trained")
        return upgraded_config(config | {"network_def": network | {"variant": "fast"}})
    return config


def _of_older_run(output_dir: Any) -> dict[str, Any]:
    """A run that was stopped before an upgrade goes on with the recipe that it began with."""
    run = path_setting("output_dir", output_dir)
    state = read_state(run) if (run / CHECKPOINT_FILE).exists() else {}
    if state.get("format_version", FORMAT_VERSION) == FORMAT_VERSION:
        return {}
    return upgraded_config(
        {key: value for key, value in state.get("settings", {}).items() if key != "processes"} | state.get("chosen", {})
    )


def _of_start(init: Any, default_network: dict[str, Any]) -> dict[str, Any]:
    """The start's own variant of the network, since its weights fit no other."""
    if init is None or str(init).startswith(("@", "$")):
        return {}
    start, default = NetworkSpec.of(TrainedModel(init).record.network), NetworkSpec.of(default_network)
    if not (start.is_ours and start.name == default.name and start.is_plain):
        return {}
    return {"network_def": {key: default_network[key] for key in ("_target_", "classes")} | start.layer_arguments}
