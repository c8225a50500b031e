"""The folder that a training writes: while it runs, a checkpoint; when it ends, a complete MONAI bundle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mfseg.bundles import BUNDLES
from mfseg.errors import InputError
from mfseg.files import write_json, write_text
from mfseg.models import FORMAT_VERSION, ModelRecord, check_version
from mfseg.training.configs import path_setting, running_workflow

STATE_FILE, LOCK_FILE = "run.json", ".lock"
SPLITS_FILE, HISTORY_FILE, CHECKPOINT_FILE = "splits.csv", "history.csv", "checkpoint.pt"
COPIED_FILES = ("LICENSE", "docs/README.md", "configs/logging.conf", "configs/evaluate.yaml", "configs/inference.yaml")
# Where things lie, and what they run on, may change between one start of a run and the next.
CIRCUMSTANCES = {
    *("_meta_", "bundle_root", "dataset_dir", "output_dir", "splits", "data_options"),
    *("device", "threads", "cuda_graph", "tracking_uri", "experiment", "run_name"),
}


class RunFolder:
    """Refuses a folder that holds anything but an unfinished run of the config that is running."""

    def __init__(self, output_dir: Any, dataset_dir: Any) -> None:
        self.path = path_setting("output_dir", output_dir).resolve()
        if self.path.is_relative_to(path_setting("dataset_dir", dataset_dir).resolve()):
            raise InputError(self.path, "it lies inside the data folder, which training never writes to")
        self.config = json.loads(json.dumps(running_workflow().parser.get(), default=str))
        for key in ("dataset_dir", "init"):
            if self.config[key] is not None and not str(self.config[key]).startswith(("@", "$")):
                self.config[key] = str(path_setting(key, self.config[key]).resolve())
        self.bundle = self.config["_meta_"]["name"]
        self.settings = {key: value for key, value in self.config.items() if key not in CIRCUMSTANCES}
        self.state = self._earlier_state()

    @contextmanager
    def claim(self, data: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for a run on the data that `data` describes."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise InputError(self.path, "another training is running in it") from None
        with lock:
            self.state = self._earlier_state()
            if self.state.get("data", data) != data:
                raise InputError(self.path, "its unfinished run began on other data or another split; use a new folder")
            self.note(format_version=FORMAT_VERSION, finished=False, data=data, settings=self.settings)
            yield

    def note(self, **facts: Any) -> None:
        self.state |= facts
        write_json(self.path / STATE_FILE, self.state)

    def write_bundle(self, record: ModelRecord, scores: Mapping[str, float]) -> None:
        for name in COPIED_FILES:
            write_text(self.path / name, (BUNDLES / self.bundle / name).read_text(encoding="utf-8"))
        config = {key: value for key, value in self.config.items() if key != "_meta_"}
        config |= {
            "splits": f"$@bundle_root + '/{SPLITS_FILE}'",
            "output_dir": None,
            "tracking_uri": None,  # It may hold a password.
        }
        write_text(self.path / "configs/train.yaml", yaml.safe_dump(config, sort_keys=False))
        metadata = self.config["_meta_"] | {"eval_metrics": scores}
        formats = metadata["network_data_format"]
        formats["inputs"]["image"]["spatial_shape"] = [record.size, record.size]
        formats["outputs"]["pred"] |= {
            "num_channels": len(record.class_names),
            "channel_def": dict(enumerate(record.class_names)),
        }
        write_json(self.path / "configs/metadata.json", metadata)

    def _earlier_state(self) -> dict[str, Any]:
        if not (self.path / STATE_FILE).exists():
            if any(not entry.name.startswith(".") for entry in self.path.glob("*")):
                raise InputError(self.path, "it holds files that are not a run's; use a new or empty folder")
            return {}
        try:
            state = json.loads((self.path / STATE_FILE).read_bytes())
            version, finished, settings = state["format_version"], state["finished"], state["settings"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(self.path / STATE_FILE, "it is damaged, or not mfseg's") from error
        check_version(version, self.path)
        if finished:
            raise InputError(self.path, "it holds a finished run; use a new folder")
        if not (self.path / CHECKPOINT_FILE).exists():
            return {}  # It stopped before its first epoch ended, so there is nothing to lose.
        if changed := [key for key in settings | self.settings if settings.get(key) != self.settings.get(key)]:
            was = ", ".join(f"{key} was {settings.get(key)}" for key in changed)
            raise InputError(self.path, f"its unfinished run had other settings ({was}); use those, or a new folder")
        return state
