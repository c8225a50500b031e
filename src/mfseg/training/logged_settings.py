"""The settings that MLflow is told."""

from collections.abc import Iterator
from typing import Any

from monai.bundle import ConfigParser

# Any other may hold a path.
LOGGED = (
    *("seed", "precision", "batch_size", "accumulation_steps", "learning_rate", "clip_norm", "size", "normalisation"),
    *("loss", "optimizer", "schedule", "average", "augmentation", "val_interval", "thresholds", "healthy_weight"),
    "network_def",
)


def logged_settings(parser: ConfigParser) -> dict[str, Any]:
    """Under dotted names. An expression or a reference is logged as its result, and only if that is numbers."""

    def leaves(place: str) -> Iterator[tuple[str, Any]]:
        value = parser[place]
        if isinstance(value, dict) or (isinstance(value, list) and not all(map(_is_number, value))):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield from leaves(f"{place}::{key}")
        elif not str(value).startswith(("@", "$")) or _is_number(value := parser.get_parsed_content(place)):
            yield place.replace("::", ".").replace("_target_", "type"), value

    return dict(leaf for key in LOGGED if key in parser for leaf in leaves(key))


def _is_number(value: Any) -> bool:
    return all(map(_is_number, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)
