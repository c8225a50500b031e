"""From what earlier format versions stored to what this one reads. The stored files are never changed."""

from collections.abc import Mapping
from typing import Any

from mfseg.storage.network_spec import NetworkSpec

# In version 1, the parts of a training found the running config by themselves. Now the config tells them.
REWIRED = {
    "folder": (
        "$mfseg.training.RunFolder(@output_dir, @dataset_dir)",
        "$mfseg.training.RunFolder(@output_dir, @dataset_dir, @running.config, @bundle_root)",
    ),
    "init": ("$@suited.start()", "$@suited.start(@running.network_spec())"),
}
SESSION_ARGUMENTS = {
    "network_spec": "$@running.network_spec()",
    "chosen": "$@running.chosen()",
    "logged_settings": "$@running.logged_settings()",
}


def upgraded_record(fields: dict[str, Any], version: int) -> dict[str, Any]:
    if version > 1:
        return fields
    kernel = [1, 2, 7, 7] if NetworkSpec.of(fields["network"]).name == "MFANet" else None
    # Only healthy validation images could raise the fallback above its least, which was at most 0.5.
    return fields | {"attention_kernel": kernel, "knows_healthy": 0.5 < fields.get("fallback", 1) < 1}


def upgraded_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config, or a run's settings, of any version. An entry that its user has rewritten stays as it is."""
    changes: dict[str, Any] = {key: new for key, (old, new) in REWIRED.items() if config.get(key) == old}
    if isinstance(session := config.get("session"), dict):
        changes["session"] = session | {key: value for key, value in SESSION_ARGUMENTS.items() if key not in session}
    # The general model's name has passed to the `deep` variant.
    is_fast = isinstance(network := config.get("network_def"), dict) and network.get("variant") == "fast"
    if config.get("init") == "mflunet-general" and is_fast:
        changes["init"] = "mflunet-general-fast"
    return {**config, **changes}
