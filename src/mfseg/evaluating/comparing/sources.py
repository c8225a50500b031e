"""From what a user names to scored runs."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mfseg.data import Dataset, find_dataset, split
from mfseg.data.problems import some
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
    """How models are scored. With `data` or `splits` they all are, even those that have scores already."""

    data: Path | None = None
    splits: Path | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    tracking_uri: str | None = None
    device: str = "cpu"
    pictures: bool = True


@dataclass(frozen=True)
class Run:
    """`source` is what the user would call it."""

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
        data = self.scoring.data or Path(str(config.get("dataset_dir")))
        if not self.scoring.data and not data.is_dir():
            lost = f"its data folder, {data}, is not there" if config.get("dataset_dir") else "it names no data folder"
            raise InputError(source, f"{lost}; give --data")
        # A run's own options describe its own data, wherever that now lies.
        own = config.get("data_options") or {}
        is_own = not self.scoring.data or data.resolve() == Path(str(config.get("dataset_dir"))).resolve()
        dataset = self._dataset(data, self.scoring.options or (own if is_own else {}))
        splits = self.scoring.splits or (_own_splits(run, dataset, is_own) if run else None)
        return Run(source, origin, self._score(source, origin, dataset, splits))

    def _logged_runs(self, run_id: str) -> Iterator[Run]:
        if self.scoring.data is None:
            raise MfsegError(f"MLflow holds no images or file names; give --data to score the run {run_id}")
        from mfseg.evaluating.comparing.logged import fetch_models

        with tempfile.TemporaryDirectory() as scratch:
            for source, origin, model in fetch_models(run_id, self.scoring.tracking_uri, Path(scratch)):
                dataset = self._dataset(self.scoring.data, self.scoring.options)
                yield Run(source, origin, self._score(str(model), origin, dataset, self.scoring.splits))

    def _dataset(self, data: Path, options: Mapping[str, Any]) -> Dataset:
        if (key := repr((data, options))) not in self._datasets:
            self._datasets[key] = find_dataset(data, **options)
        return self._datasets[key]

    def _score(self, model: str, origin: Origin, dataset: Dataset, splits: Path | None) -> Scores:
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


def _mlflow_id(source: str) -> str | None:
    """A path that exists comes first."""
    match = MLFLOW_RUN.fullmatch(source)
    return match[1] if match and not Path(source).exists() else None


def _evaluated(folder: Path) -> Run:
    scores = Scores.read(folder)
    origin, name = Origin(**scores.summary["model"]), absolute(folder).name
    return _as_scored(str(folder), origin if name == SCORES_FOLDER else replace(origin, name=name), scores)


def _as_scored(source: str, origin: Origin, scores: Scores) -> Run:
    if scores.summary["accurate"]:
        # The recorded work and time are those of a single look.
        cost = {name: value for name, value in origin.cost.items() if name == "parameters"}
        variant, recipe = (one and f"{one} (accurate)" for one in (origin.variant, origin.recipe))
        origin = replace(origin, variant=variant, recipe=recipe, cost=cost)
    return Run(source, origin, scores)


def _own_splits(run: Path, dataset: Dataset, is_own: bool) -> Path | None:
    """The run's split, unless `dataset` is other data, whose files may well have the same names."""
    if not (table := run / SPLITS_FILE).is_file():
        return None
    if is_own:
        return table
    try:
        validation = split(dataset, table, find_copies=False).val
    except InputError:
        return None
    return table if dataset.fingerprint(validation) == read_state(run).get("data", {}).get("val_fingerprint") else None
