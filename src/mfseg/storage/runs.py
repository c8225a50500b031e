"""What a run folder says about its training, read without torch."""

import csv
import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mfseg.errors import InputError
from mfseg.storage.files import absolute
from mfseg.storage.models import STATE_FILE, check_version, shipped_models

SPLITS_FILE, HISTORY_FILE, CONFIG_FILE = "splits.csv", "history.csv", "configs/train.yaml"
SCORES_FOLDER = "scores"
REPEATED = ("seed", "fold")
STATE_KINDS: dict[str, type] = {"format_version": int, "settings": dict, "cost": dict, "data": dict}
DAMAGED = "it is damaged, or not mfseg's"


@dataclass(frozen=True)
class Origin:
    """What made a set of predictions. Runs that differ only in `seed` or `fold` have the same `recipe`.

    `cost` holds those of `parameters`, `macs` and `latency_ms` that are known.
    """

    name: str
    recipe: str | None = None
    variant: str | None = None
    seed: Any = None
    fold: Any = None
    cost: dict[str, float] = field(default_factory=dict)


def recipe_fingerprint(settings: Mapping[str, Any]) -> str:
    kept = {key: value for key, value in settings.items() if key not in REPEATED}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:16]


def origin_of(run: Path) -> Origin:
    state, folder = read_state(run), absolute(run)
    name = next((name for name, shipped in shipped_models().items() if shipped == folder), folder.name)
    name = f"{state['variant']}/{name}" if state.get("variant") else name
    if not (settings := state.get("settings")):
        return Origin(name, cost=state.get("cost", {}))
    recipe = recipe_fingerprint(
        settings | {"dataset_dir": read_config(run).get("dataset_dir"), "variant": state.get("variant")}
    )
    return Origin(name, recipe, state.get("variant"), settings.get("seed"), state.get("fold"), state.get("cost", {}))


def read_state(run: Path) -> dict[str, Any]:
    state = _read_mapping(run / STATE_FILE, json.loads)
    if not all(isinstance(state.get(key, kind()), kind) for key, kind in STATE_KINDS.items()):
        raise InputError(run / STATE_FILE, DAMAGED)
    check_version(state.get("format_version", 0), run)
    return state


def read_config(run: Path) -> dict[str, Any]:
    """A run's training config as plain data. None of its expressions is run."""
    return _read_mapping(run / CONFIG_FILE, yaml.safe_load)


def read_history(run: Path) -> dict[str, list[tuple[float, float]]]:
    """Each column's epochs and values, less any that are blank or not finite."""
    if not (path := run / HISTORY_FILE).is_file():
        return {}
    try:
        table = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
        rows, names = list(table), table.fieldnames or ()
        columns = {name: [(float(row["epoch"]), float(row[name] or "nan")) for row in rows] for name in names}
        return {name: [point for point in points if math.isfinite(sum(point))] for name, points in columns.items()}
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise InputError(path, "it is damaged; restore it or remove it") from error


def _read_mapping(path: Path, parse: Any) -> dict[str, Any]:
    """The mapping in a file, or an empty one if there is no file: a model can do without its training records."""
    try:
        return dict(parse(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(path, DAMAGED) from error
