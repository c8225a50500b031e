"""What a config may ask about itself, under its key `running`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from mfseg.training.auto_config import CHOSEN

# What MLflow is told: any other setting may hold a path. It sorts names, so the recipe's details share a prefix.
HEADLINE = ("seed", "precision", "batch_size", "learning_rate", "size", "normalisation", "network_def")
RECIPE = (
    *("loss", "optimizer", "schedule", "average", "augmentation", "accumulation_steps", "clip_norm"),
    *("val_interval", "val_tolerance", "thresholds", "healthy_weight", "colour", "upright", "mirrored"),
    *("gentle_epochs", "negatives", "balanced", "most_missed"),
)


class RunningConfig:
    """Every answer is plain data. `config` is the config as given, expressions and all, and `folder` its bundle's."""

    def __init__(self, parser: ConfigParser, folder: Path) -> None:
        self._parser, self.folder = parser, str(folder)
        self.config: dict[str, Any] = json.loads(json.dumps(parser.get(), default=str))

    def network_spec(self) -> dict[str, Any]:
        """`network_def` with its expressions worked out."""
        spec = {key: self._parser.get_parsed_content(f"network_def::{key}") for key in self._parser["network_def"]}
        # A record is plain data, so an argument that is an object leaves only its class's name.
        return json.loads(json.dumps(spec, default=lambda value: type(value).__name__))

    def chosen(self) -> dict[str, Any]:
        """The values of the settings that were left to suit the data."""
        return {
            key: self._parser.get_parsed_content(key) for key in CHOSEN if str(self.config.get(key)).startswith("$")
        }

    def logged_settings(self) -> dict[str, Any]:
        """Under dotted names. An expression or a reference is logged as its result, and only if that is numbers."""
        logged = (key for key in (*HEADLINE, *RECIPE) if key in self._parser)
        return {"recipe." * (key in RECIPE) + name: value for key in logged for name, value in self._leaves(key)}

    def _leaves(self, place: str) -> Iterator[tuple[str, Any]]:
        value = self._parser[place]
        if isinstance(value, dict) or (isinstance(value, list) and not all(map(_is_number, value))):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield from self._leaves(f"{place}::{key}")
        elif not str(value).startswith(("@", "$")) or _is_number(value := self._parser.get_parsed_content(place)):
            yield place.replace("::", ".").replace("_target_", "type"), value


def _is_number(value: Any) -> bool:
    return all(map(_is_number, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)
