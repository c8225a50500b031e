"""Turning the runs, models and folders that a user names into scored runs."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mfseg.data import Dataset, find_dataset, split
from mfseg.data.problems import some
from mfseg.data.sites import Folders, paths_in
from mfseg.data.splitting.split_table import Tables
from mfseg.errors import InputError, MfsegError
from mfseg.evaluating.evaluation import Evaluation
from mfseg.evaluating.evaluation_results import CASES_FILE, SUMMARY_FILE, Scores
from mfseg.inference.segmenter import load
from mfseg.storage.files import absolute
from mfseg.storage.models import ONNX_FILE, model_folder
from mfseg.storage.runs import SCORES_FOLDER, SPLITS_FILE, STATE_FILE, Origin, origin_of, read_config, read_state

MLFLOW_RUN = re.compile(r"(?:runs:/+)?([0-9a-f]{32})(?:/.*)?")


@dataclass(frozen=True)
class Scoring:
    """How models are scored. If `data` or `splits` is given, even a model that has scores is scored again.

    `data` is one folder or several, and `splits` one table or one for each folder.
    """

    data: Folders | None = None
    splits: Tables = None
    options: Mapping[str, Any] = field(default_factory=dict)
    tracking_uri: str | None = None
    device: str = "cpu"
    pictures: bool = True

    @property
    def folders(self) -> list[Path]:
        return paths_in(self.data) if self.data else []


@dataclass(frozen=True)
class Run:
    """One set of scores. `source` is the path, name or MLflow id by which the user knows it."""

    source: str
    origin: Origin
    scores: Scores


class Collector:
    """Reads the scores that exist, and makes the others under `out`. It never writes into a run folder."""

    def __init__(self, out: Path, scoring: Scoring) -> None:
        self.out, self.scoring = out, scoring
        self.remarks: list[str] = []
        self._datasets: dict[str, Dataset] = {}
        self._scored = 0

    def collect(self, sources: Sequence[str | Path]) -> list[Run]:
        if not sources:
            raise MfsegError("there is nothing to compare")
        # Every name is checked before anything slow is done.
        members = {absolute(member): member for source in sources for member in self._members(str(source))}
        return [run for member in members.values() for run in self._runs(member)]

    def _members(self, source: str) -> Iterator[str]:
        """The finished runs in an experiment's folder, or else `source` itself, once it is known to be usable."""
        path = Path(source)
        if _mlflow_id(source) or (path / SUMMARY_FILE).is_file():
            yield source
        elif not (path / STATE_FILE).exists() and (states := sorted(path.glob(f"*/*/{STATE_FILE}"))):
            unfinished = [state.parent for state in states if not read_state(state.parent).get("finished")]
            if len(unfinished) == len(states):
                raise InputError(path, "none of its runs has finished")
            self.remarks += [f"Left out: {run}, which has not finished." for run in unfinished]
            yield from (str(state.parent) for state in states if state.parent not in unfinished)
        elif path.is_dir() and not (path / STATE_FILE).exists() and not (path / ONNX_FILE).exists():
            raise InputError(path, "it is not a run, an experiment or the scores that `mfseg evaluate` writes")
        else:
            model_folder(source)
            yield source

    def _runs(self, source: str) -> Iterator[Run]:
        if run_id := _mlflow_id(source):
            yield from self._logged_runs(run_id)
        elif (Path(source) / SUMMARY_FILE).is_file() and not (Path(source) / ONNX_FILE).exists():
            yield _evaluated(Path(source))
        else:
            yield self._model(source)

    def _model(self, source: str) -> Run:
        run = model_folder(source)
        origin = origin_of(run) if run else Origin(Path(source).name)
        if run and (run / SCORES_FOLDER / CASES_FILE).is_file() and not (self.scoring.data or self.scoring.splits):
            return _as_scored(source, origin, Scores.read(run / SCORES_FOLDER))
        config = read_config(run) if run else {}
        trained_on = _training_folders(config)
        folders = self.scoring.folders or _still_there(source, trained_on)
        given, own = ({folder.resolve() for folder in one} for one in (folders, trained_on))
        # A run's data options describe its own folders, and may be wrong for any other.
        own_options = (config.get("data_options") or {}) if given <= own else {}
        dataset = self._dataset(folders, self.scoring.options or own_options)
        splits = self.scoring.splits or (_own_splits(run, dataset, given == own) if run else None)
        return Run(source, origin, self._score(source, origin, dataset, splits))

    def _logged_runs(self, run_id: str) -> Iterator[Run]:
        if not self.scoring.data:
            raise MfsegError(f"MLflow holds no images or file names; give --data to score the run {run_id}")
        from mfseg.evaluating.comparing.logged import fetch_models

        with tempfile.TemporaryDirectory() as scratch:
            for source, origin, model in fetch_models(run_id, self.scoring.tracking_uri, Path(scratch)):
                dataset = self._dataset(self.scoring.folders, self.scoring.options)
                yield Run(source, origin, self._score(str(model), origin, dataset, self.scoring.splits))

    def _dataset(self, data: Sequence[Path], options: Mapping[str, Any]) -> Dataset:
        if (key := repr((data, options))) not in self._datasets:
            self._datasets[key] = find_dataset(data, **options)
        return self._datasets[key]

    def _score(self, model: str, origin: Origin, dataset: Dataset, splits: Tables) -> Scores:
        self._scored += 1
        out = self.out / SCORES_FOLDER / f"{self._scored}-{re.sub(r'[^A-Za-z0-9_-]+', '-', origin.name)[:60]}"
        print(f"scoring {origin.name} into {out}", file=sys.stderr)
        segment = load(model, device=self.scoring.device)
        evaluation = Evaluation(dataset, splits, out, {}, segment.record, model, pictures=self.scoring.pictures)
        evaluation.origin = origin
        evaluation.add_model(segment)
        evaluation.write()
        if not evaluation.is_complete:
            unusable = some(problem for problem in evaluation.problems if problem.left_out)
            self.remarks.append(f"Left out of the data: {unusable}.")
        return Scores.read(out)


def _training_folders(config: Mapping[str, Any]) -> list[Path]:
    """The data folders that a run's config names. `dataset_dir` holds one, a list of them, or nothing."""
    named = config.get("dataset_dir") or []
    return [Path(str(folder)) for folder in (named if isinstance(named, list) else [named])]


def _still_there(source: str, folders: list[Path]) -> list[Path]:
    """Return the data folders of the model `source`, or ask for --data if it has none or one is gone."""
    if not folders:
        raise InputError(source, "it names no data folder; give --data")
    if lost := next((folder for folder in folders if not folder.exists()), None):
        raise InputError(source, f"its data folder, {lost}, is not there; give --data")
    return folders


def _mlflow_id(source: str) -> str | None:
    """The MLflow run id in `source`, unless a file or folder has that very name."""
    match = MLFLOW_RUN.fullmatch(source)
    return match[1] if match and not Path(source).exists() else None


def _evaluated(folder: Path) -> Run:
    """Read a folder that `mfseg evaluate` wrote. Its row is named after the folder, unless that is just `scores`."""
    scores = Scores.read(folder)
    origin, name = Origin(**scores.summary["model"]), absolute(folder).name
    return _as_scored(str(folder), origin if name == SCORES_FOLDER else replace(origin, name=name), scores)


def _as_scored(source: str, origin: Origin, scores: Scores) -> Run:
    """Make a run of stored scores. Those made with --accurate count as another variant, in a row of their own."""
    if scores.summary["accurate"]:
        # The recorded MACs and time are those of one pass of the network, and --accurate makes several.
        cost = {name: value for name, value in origin.cost.items() if name == "parameters"}
        variant, recipe = (one and f"{one} (accurate)" for one in (origin.variant, origin.recipe))
        origin = replace(origin, variant=variant, recipe=recipe, cost=cost)
    return Run(source, origin, scores)


def _own_splits(run: Path, dataset: Dataset, is_own: bool) -> Path | None:
    """The run's split table, if `dataset` is the run's own data or a moved copy of it.

    Other data may well have the same file names, so a copy is recognised by the contents of its validation images.
    """
    if not (table := run / SPLITS_FILE).is_file():
        return None
    if is_own:
        return table
    try:
        validation = split(dataset, table, find_copies=False).val
    except InputError:
        return None
    return table if dataset.fingerprint(validation) == read_state(run).get("data", {}).get("val_fingerprint") else None
