"""Which model gives the outlines. That is kept in a file, which the server and the training process share."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from mfseg.bundles import NETWORKS
from mfseg.errors import InputError, MfsegError
from mfseg.inference.segmenter import Segmenter, load
from mfseg.label.studies import Studies, read_state
from mfseg.storage.files import write_json


class Served:
    """The model that the user gave, until a run that was trained here takes over."""

    def __init__(self, studies: Studies) -> None:
        self.studies = studies
        self.runs = studies.state / "runs"
        self._file = studies.state / "served.json"
        self._load = lru_cache(maxsize=1)(load)

    @property
    def model(self) -> str | None:
        return self._model_in(self._state())

    @property
    def classes(self) -> list[str]:
        return self._state()["classes"]

    @property
    def network(self) -> str:
        """The bundle to train if there is no model."""
        return self._state()["network"]

    def segmenter(self) -> Segmenter | None:
        return self._load(model) if (model := self.model) else None

    def begin(self, model: str | None, network: str | None = None, classes: str | None = None) -> None:
        """Apply the user's options. With the same options as last time, or none, the last model stays in service."""
        state = self._state()
        if network not in (None, *NETWORKS):
            raise MfsegError(f"there is no network {network!r}; there are {' and '.join(NETWORKS)}")
        if model and (given := str(Path(model).resolve()) if Path(model).exists() else model) != state["given"]:
            state |= {"given": given, "run": None}
        model = self._model_in(state)
        names = list(self._load(model).class_names) if model else listed(classes) or state["classes"]
        if classes and listed(classes) != names:
            raise MfsegError(f"the model's classes are {', '.join(names)}; leave out --classes")
        # One class may change its name. With more, the numbers in the labels would change their meaning.
        is_changed = self._file.exists() and names != state["classes"] and len(names + state["classes"]) > 2
        if is_changed and self.studies.finished():
            was, now = (", ".join(some) for some in (state["classes"], names))
            raise InputError(self.studies.root, f"its labels have the classes {was}, not {now}")
        write_json(self._file, state | {"classes": names, "network": network or state["network"]})

    def promote(self, run: str) -> None:
        write_json(self._file, self._state() | {"run": run})

    def _model_in(self, state: dict[str, Any]) -> str | None:
        return str(self.runs / state["run"]) if state["run"] else state["given"]

    def _state(self) -> dict[str, Any]:
        return read_state(self._file, {"given": None, "run": None, "classes": ["lesion"], "network": NETWORKS[0]})


def listed(text: str | None) -> list[str]:
    """The different items of an option that is a list with commas."""
    return list(dict.fromkeys(word.strip() for word in (text or "").split(",") if word.strip()))
