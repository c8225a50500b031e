"""Reading settings that a user wrote as YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from mfseg.errors import InputError


class _Loader(yaml.SafeLoader):
    """PyYAML alone would take 1e-3 for text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]*\d\.?[eE][-+]?\d+$"), "-+.0123456789")


def read_yaml(text: str | bytes, source: str | Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(source, f"it is not valid YAML: {error}") from None
