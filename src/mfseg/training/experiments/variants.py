"""What each of an experiment's variants is to train."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mfseg.bundles import NETWORKS
from mfseg.errors import MfsegError
from mfseg.networks.mflunet import ABLATIONS

# Runs that differed in these could not be compared, or would not be found together.
SHARED_ONLY = ("splits", "data_options", "tracking_uri", "experiment", "log_cases")
SET_FOR_EACH_RUN = ("seed", "dataset_dir", "output_dir", "run_name", "membership")


@dataclass(frozen=True)
class Variant:
    """One of the things that an experiment compares. `settings` are keywords for `train`."""

    name: str
    network: str
    seeds: int
    settings: dict[str, Any]

    @property
    def keeps_default_network(self) -> bool:
        is_changed = self.settings.get("paper") or any(key.startswith("network_def") for key in self.settings)
        return self.network == NETWORKS[0] and not is_changed


def variant(name: str, own: Mapping[str, Any], shared: Mapping[str, Any]) -> Variant:
    if not re.fullmatch(r"[A-Za-z0-9][\w+-]*", name):
        raise MfsegError(f"a variant starts with its name, made of letters, digits, -, + and _; not {name!r}")
    # The variant's own settings come last, so that replacing a whole section also replaces a shared setting inside it.
    settings = {key: value for key, value in shared.items() if key not in own} | {str(key): own[key] for key in own}
    for key in settings:
        if key in SET_FOR_EACH_RUN:
            raise MfsegError(f"an experiment sets `{key}` for each run by itself")
        section = re.split("#|::", key)[0]
        if section in SHARED_ONLY and section != key:
            raise MfsegError(f"in an experiment, give `{section}` whole, not as `{key}`")
        if key in SHARED_ONLY and key in own:
            raise MfsegError(f"variant {name}: `{key}` must be the same for all variants; give it once, with --set")
    network, seeds = settings.pop("network"), settings.pop("seeds")
    if network not in NETWORKS:
        raise MfsegError(f"variant {name}: network is {' or '.join(NETWORKS)}; give any other as network_def")
    if type(seeds) is not int or seeds < 1:
        raise MfsegError(f"variant {name}: seeds must be a whole number, 1 or more, not {seeds!r}")
    if not isinstance(settings.get("paper", False), bool):
        raise MfsegError(f"variant {name}: paper must be true or false")
    return Variant(name, network, seeds, settings)


def on_ablated_layers(variants: list[Variant]) -> list[Variant]:
    """An ablation of MFLUnet is one of its `fast` variant, so the rows that it is set against are made `fast` too."""

    def arguments(one: Variant) -> set[str]:
        return {re.split("#|::", key)[-1] for key in one.settings if key.startswith("network_def")}

    undecided = [
        one
        for one in variants
        if one.network == NETWORKS[0] and not one.settings.get("paper") and arguments(one) <= ABLATIONS
    ]
    if not any(map(arguments, undecided)):
        return variants
    fast = {"network_def::variant": "fast"}
    return [replace(one, settings=one.settings | fast) if one in undecided else one for one in variants]
