"""The one reader of the network that a model's record names. A record is data, and is never run as a config."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class NetworkSpec:
    """`target` is the dotted or bare name of the network's class."""

    target: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "NetworkSpec":
        return cls(str(stored.get("_target_")), {key: value for key, value in stored.items() if key != "_target_"})

    @property
    def name(self) -> str:
        """The class's own name. An exported bundle gives its module before it, and a run only its package."""
        return self.target.rpartition(".")[2]

    @property
    def is_ours(self) -> bool:
        return self.target.startswith("mfseg.")

    @property
    def layer_arguments(self) -> dict[str, Any]:
        """All but the number of classes, which follows the data."""
        return {key: value for key, value in self.arguments.items() if key != "classes"}

    @property
    def is_plain(self) -> bool:
        """Whether the arguments can go into a config without becoming expressions, references or components."""
        return is_plain(self.arguments)

    def has_layers_of(self, other: "NetworkSpec") -> bool:
        return (self.is_ours, self.name, self.layer_arguments) == (other.is_ours, other.name, other.layer_arguments)


def is_plain(value: Any) -> bool:
    """True for numbers and simple words, and for lists and mappings of them."""
    if isinstance(value, dict):
        return is_plain([*value, *value.values()])
    if isinstance(value, list):
        return all(map(is_plain, value))
    return not isinstance(value, str) or re.fullmatch(r"([A-Za-z0-9][\w.-]*)?", value) is not None
