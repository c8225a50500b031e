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
    if version == 1 and NetworkSpec.of(fields["network"]).name == "MFANet":
        return fields | {"attention_kernel": [1, 2, 7, 7]}
    return fields


def upgraded_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config, or a run's settings, of any version. An entry that its user has rewritten stays as it is."""
    changes: dict[str, Any] = {key: new for key, (old, new) in REWIRED.items() if config.get(key) == old}
    if isinstance(session := config.get("session"), dict):
        changes["session"] = session | {key: value for key, value in SESSION_ARGUMENTS.items() if key not in session}
    return {**config, **changes}
