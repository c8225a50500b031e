"""The folder that a training writes: while it runs, a checkpoint; when it ends, a complete MONAI bundle."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from mfseg.bundles import BUNDLES
from mfseg.errors import InputError
from mfseg.storage.config_values import path_setting, paths_setting
from mfseg.storage.files import check_outside, write_csv, write_json, write_text
from mfseg.storage.migrations import upgraded_config
from mfseg.storage.models import CARD_FILE, FORMAT_VERSION, METADATA_FILE, RECORD_FILE, ModelRecord
from mfseg.storage.output_lock import locked_output
from mfseg.storage.runs import CONFIG_FILE, DAMAGED, HISTORY_FILE, SPLITS_FILE, STATE_FILE, read_state
from mfseg.training.distributed import rank_count

CHECKPOINT_FILE = "checkpoint.pt"
MOST_CHANGES_NAMED = 4
OTHER_DATA = "its unfinished run began on other data or another split; use a new folder"
COPIED_FILES = ("LICENSE", "docs/README.md", "configs/logging.conf", "configs/evaluate.yaml", "configs/inference.yaml")
# Where things lie, and what they run on, may change between one start of a run and the next.
CIRCUMSTANCES = {
    *("_meta_", "bundle_root", "dataset_dir", "output_dir", "splits", "data_options", "find_copies"),
    *(
        "device",
        "threads",
        "cuda_graph",
        "tracking_uri",
        "experiment",
        "run_name",
        "log_cases",
        "membership",
        "running",
    ),
}


class AlreadyFinished(InputError):
    """The folder holds a finished run with the very settings that were asked for."""


class RunFolder:
    """Refuses a folder that holds anything but an unfinished run of `config`, whose bundle lies in `bundle_root`."""

    def __init__(self, output_dir: Any, dataset_dir: Any, config: Mapping[str, Any], bundle_root: Any) -> None:
        self.path = output_folder(path_setting("output_dir", output_dir), *paths_setting("dataset_dir", dataset_dir))
        self.config = copy.deepcopy(dict(config))
        self.bundle_root = path_setting("bundle_root", bundle_root)
        for key in ("dataset_dir", "init"):
            if (given := self.config[key]) is not None and not str(given).startswith(("@", "$")):
                # A shipped model's name means the same anywhere.
                paths = [str(path.resolve() if path.exists() else path) for path in paths_setting(key, given)]
                self.config[key] = paths if len(paths) > 1 else paths[0]
        self.bundle = self.config["_meta_"]["name"]
        self.settings = {key: value for key, value in self.config.items() if key not in CIRCUMSTANCES}
        self.settings |= {"processes": rank_count()} if rank_count() > 1 else {}
        self.state = self._earlier_state()

    @contextmanager
    def claim(self, data: Mapping[str, Any], chosen: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for a run on the data that `data` describes, with the settings `chosen` to suit them."""
        with locked_output(self.path, [STATE_FILE], deep=True):
            self.state = self._earlier_state()
            is_same_data = self.state.get("data") == data
            if (self.path / CHECKPOINT_FILE).exists():
                if not is_same_data:
                    raise InputError(self.path, OTHER_DATA)
                self._refuse_changes(self.state, self.settings | dict(chosen))
            elif not is_same_data or self.state["settings"] != self.settings or (self.path / HISTORY_FILE).exists():
                self.state = {}  # Only a run that was stopped in its first epoch keeps its MLflow id.
            # A run keeps the version that it began in until it is finished, and with it that version's defaults.
            version = self.state["format_version"] if (self.path / CHECKPOINT_FILE).exists() else FORMAT_VERSION
            self.note(format_version=version, finished=False, data=data, settings=self.settings, chosen=chosen)
            yield

    def note(self, **facts: Any) -> None:
        self.state |= facts
        write_json(self.path / STATE_FILE, self.state)

    def write_history(self, rows: Sequence[Mapping[str, float]]) -> None:
        write_csv(self.path / HISTORY_FILE, list(dict.fromkeys(name for row in rows for name in row)), rows)

    def write_bundle(self, record: ModelRecord, scores: Mapping[str, float]) -> None:
        for name in COPIED_FILES:
            write_text(self.path / name, self._original(name).read_text(encoding="utf-8"))
        config = {key: value for key, value in self.config.items() if key != "_meta_"}
        config |= self.state["chosen"] | {
            "splits": f"$@bundle_root + '/{SPLITS_FILE}'",
            "output_dir": None,
            "membership": None,
            "tracking_uri": None,  # It may hold a password.
        }
        write_text(self.path / CONFIG_FILE, yaml.safe_dump(config, sort_keys=False))
        metadata = self.config["_meta_"] | {"eval_metrics": scores}
        formats = metadata["network_data_format"]
        formats["inputs"]["image"]["spatial_shape"] = [record.size, record.size]
        formats["outputs"]["pred"] |= {
            "num_channels": len(record.class_names),
            "channel_def": dict(enumerate(record.class_names)),
        }
        write_json(self.path / METADATA_FILE, metadata)

    def _original(self, name: str) -> Path:
        """The running bundle's own file, which its user may have edited. Another model's card is not passed on."""
        is_other_card = Path(name) == CARD_FILE and (self.bundle_root / RECORD_FILE).exists()
        is_own = (self.bundle_root / CONFIG_FILE).is_file() and (self.bundle_root / name).is_file()
        return (self.bundle_root if is_own and not is_other_card else BUNDLES / self.bundle) / name

    def _earlier_state(self) -> dict[str, Any]:
        if not (self.path / STATE_FILE).exists():
            refuse_other_files(self.path, "a run's")
            return {}
        state = read_state(self.path)
        if not state.keys() >= {"format_version", "finished", "settings"}:
            raise InputError(self.path / STATE_FILE, DAMAGED)
        # Without a checkpoint, an unfinished run has nothing to lose.
        if state["finished"] or (self.path / CHECKPOINT_FILE).exists():
            self._refuse_changes(state, self.settings)
        if state["finished"]:
            raise AlreadyFinished(self.path, "it holds a finished run; use a new folder")
        return state

    def _refuse_changes(self, state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        """Refuse settings other than the run's. A value that it chose may be given, and so may a key that it lacks."""
        given = upgraded_config(state["settings"])
        used = upgraded_config(given | state.get("chosen", {}))
        keys = dict.fromkeys([*given, "processes"])
        changed = [key for key in keys if settings.get(key) not in (given.get(key), used.get(key))]
        was = ", ".join(
            f"{key} differs" if isinstance(used.get(key), dict | list) else f"{key} was {used.get(key)}"
            for key in changed[:MOST_CHANGES_NAMED]
        )
        if changed and state["finished"]:
            raise InputError(self.path, f"it holds a finished run, with other settings ({was}); use a new folder")
        if changed:
            raise InputError(self.path, f"its unfinished run had other settings ({was}); use those, or a new folder")


def output_folder(out: Path, *data: Path) -> Path:
    for folder in data:
        check_outside(out, folder)
    return out.resolve()


def refuse_other_files(folder: Path, whose: str) -> None:
    if any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise InputError(folder, f"it holds files that are not {whose}; use a new or empty folder")
