"""The settings that MLflow is told."""

from collections.abc import Iterator
from typing import Any

from monai.bundle import ConfigParser

# Any other may hold a path. MLflow lists names by the alphabet, so the recipe's many details go under one prefix.
HEADLINE = ("seed", "precision", "batch_size", "learning_rate", "size", "normalisation", "network_def")
RECIPE = (
    *("loss", "optimizer", "schedule", "average", "augmentation", "accumulation_steps", "clip_norm"),
    *("val_interval", "val_tolerance", "thresholds", "healthy_weight", "colour", "upright", "mirrored"),
    "gentle_epochs",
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

    logged = (key for key in (*HEADLINE, *RECIPE) if key in parser)
    return {"recipe." * (key in RECIPE) + name: value for key in logged for name, value in leaves(key)}


def _is_number(value: Any) -> bool:
    return all(map(_is_number, value)) if isinstance(value, list | tuple) else isinstance(value, int | float)
