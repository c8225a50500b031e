"""Training and scoring each variant on each split with each seed, in one process."""

import gc
import json
import sys
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
from torch.distributed import is_torchelastic_launched

from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.data import find_dataset, split
from mfseg.data.sites import Folders, paths_in
from mfseg.data.splitting.folds import with_parts
from mfseg.errors import REFUSALS, InputError, MfsegError
from mfseg.evaluating.evaluation import Evaluation
from mfseg.evaluating.evaluation_results import SUMMARY_FILE
from mfseg.inference.segmenter import load
from mfseg.storage.config_values import path_setting
from mfseg.storage.files import write_json
from mfseg.storage.models import model_folder, read_record
from mfseg.storage.output_lock import locked_output
from mfseg.storage.runs import DAMAGED, SCORES_FOLDER, STATE_FILE, read_config, read_state
from mfseg.training.auto_config import GENERAL_MODEL, count_seen, general_record
from mfseg.training.data import describe
from mfseg.training.experiments import divisions
from mfseg.training.experiments.variants import Variant, on_ablated_layers, variant
from mfseg.training.run_folder import AlreadyFinished, output_folder, refuse_other_files
from mfseg.training.tracking.store import ARTIFACTS
from mfseg.training.tracking.tracker import Membership, Tracker
from mfseg.training.workflow.launch import train

ID_FILE, TABLES, COMPARISON = "experiment.json", "splits", "comparison"
SEEDS, SPLIT_SEED = 3, 0


@dataclass(frozen=True)
class SavedDivision:
    """A division as tables: `table` to train by, and `scored`, whose test rows are those to score.

    `data` describes the parts of `table`, and `scored_fingerprint` the scored images and their masks.
    """

    fold: int | str | None
    stem: str
    table: Path
    scored: Path
    data: dict[str, Any]
    scored_fingerprint: str


class Experiment:
    """Trains and scores each variant, and puts the runs in `out`/VARIANT/REPEAT.

    `variants` maps names to the settings in which they differ from `settings`. Both take what `train` takes, and
    `network` and `seeds`. `score_on` is `test` or `validation`.
    """

    def __init__(
        self,
        data: Folders,
        out: Path,
        variants: Mapping[str, Mapping[str, Any]],
        settings: Mapping[str, Any],
        folds: int | None = None,
        score_on: str = "test",
        leave_one_site_out: bool = False,
    ) -> None:
        if is_torchelastic_launched():
            raise MfsegError("an experiment runs in one process; start it without torchrun")
        if folds is not None and folds < 2:
            raise MfsegError(f"folds must be 2 or more, not {folds}")
        if folds and leave_one_site_out:
            raise MfsegError("give --folds or --leave-one-site-out, not both")
        if taken := {TABLES, COMPARISON, ARTIFACTS} & {name.lower() for name in variants}:
            raise MfsegError(f"a variant cannot be called {taken.pop()}, which is one of the experiment's own folders")
        if len({name.lower() for name in variants}) < len(variants):
            raise MfsegError("two variants' names differ only in case, and on some systems would share a folder")
        shared = {"network": NETWORKS[0], "seeds": 1 if folds or leave_one_site_out else SEEDS, **settings}
        self.variants = [variant(name, own, shared) for name, own in variants.items()]
        self.data, self.score_on = paths_in(data), score_on
        self.out, *_ = [output_folder(out, path) for path in self.data]
        self.settings = read_config(BUNDLES / NETWORKS[0]) | shared
        if not (self.out / ID_FILE).exists():
            refuse_other_files(self.out, "an experiment's")
        if isinstance(threads := self.settings["threads"], int):
            cv2.setNumThreads(threads)
        self.dataset = find_dataset(data, **self.settings["data_options"])
        self.divisions = self._divide(folds, leave_one_site_out)
        if leave_one_site_out:
            self._refuse_starts_that_saw_a_site()
        self._start_alike()
        self.variants = on_ablated_layers(self.variants)

    def run(self) -> tuple[list[Path], list[str]]:
        """Return the folders of the runs that are finished and scored, and what went wrong with the others."""
        with locked_output(self.out, [ID_FILE], deep=True):
            return self._run_all(self._identity(), [self._save(one) for one in self.divisions])

    def _run_all(self, identity: str, saved: list[SavedDivision]) -> tuple[list[Path], list[str]]:
        # Variants take turns, so that an experiment that is stopped early has something to compare.
        seeds = range(max(one.seeds for one in self.variants))
        plan = [(v, d, seed) for seed in seeds for d in saved for v in self.variants if seed < v.seeds]
        finished: dict[str, list[Path]] = {one.name: [] for one in self.variants}
        failures = []
        for number, (one, division, seed) in enumerate(plan, 1):
            repeat = f"seed{seed}" if division.fold is None else f"{division.stem}-seed{seed}"
            folder, name = self.out / one.name / repeat, f"{one.name}/{repeat}"
            member = Membership(self.out, f"{identity}-{one.name}", one.name, division.fold)
            print(f"run {number} of {len(plan)}: {name}", file=sys.stderr)
            try:
                self._train(one, division, seed, folder, member)
                self._score(division, folder, member, finished[one.name])
                finished[one.name].append(folder)
            except Exception as error:  # A network of the user's own can fail in any way.
                failures.append(f"{name} failed: {error if isinstance(error, REFUSALS) else repr(error)}")
                print(failures[-1], file=sys.stderr)
            # A run's cached images hang in its engines' reference cycles.
            gc.collect()
        return [folder for folders in finished.values() for folder in folders], failures

    def _divide(self, folds: int | None, leave_one_site_out: bool) -> list[divisions.Division]:
        given = self.settings["splits"]
        tables = [
            table and path_setting("splits", table) for table in (given if isinstance(given, list | tuple) else [given])
        ]
        whole = split(self.dataset, tables, SPLIT_SEED)
        print(*whole.problems, f"split: {whole.origin}; grouped by {whole.grouped_by}", sep="\n", file=sys.stderr)
        if leave_one_site_out:
            return divisions.left_out_sites(self.dataset, whole, self.score_on)
        if folds:
            return divisions.folds(self.dataset, whole, self.score_on, folds, SPLIT_SEED)
        return divisions.one_split(self.dataset, whole, self.score_on)

    def _refuse_starts_that_saw_a_site(self) -> None:
        for start in {one.settings.get("init") for one in self.variants} - {None, "none"}:
            folder = model_folder(path_setting("init", start))
            record = read_record(folder) if folder else None
            for one in self.divisions:
                if record and (count := count_seen(record, self.dataset, one.splits.test)):
                    cause = f"it has seen {count} images of {one.fold}, so that would be no new site to it"
                    raise InputError(Path(str(start)), f"{cause}; start from another model, or give --init none")

    def _start_alike(self) -> None:
        """Start all variants from the general model or none, so that a head start is not taken for a better variant."""
        undecided = [one for one in self.variants if "init" not in one.settings]
        others = [one.name for one in undecided if not one.keeps_default_network]
        held_out = list({case for one in self.divisions for case in (*one.splits.val, *one.splits.test)})
        if len(others) == len(undecided):
            reason = None
        elif others:
            reason = f"does not fit the network of {', '.join(others)}"
        elif (general := general_record()) and (count := count_seen(general, self.dataset, held_out)):
            reason = f"has seen {count} of the held-out images"
        else:
            return
        if reason:
            print(
                f"{GENERAL_MODEL} {reason}, so all variants with no `init` start from random weights", file=sys.stderr
            )
        self.variants = [replace(one, settings={"init": None} | one.settings) for one in self.variants]

    def _identity(self) -> str:
        if not (file := self.out / ID_FILE).exists():
            write_json(file, {"id": uuid.uuid4().hex})
        try:
            return json.loads(file.read_bytes())["id"]
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(file, DAMAGED) from error

    def _save(self, division: divisions.Division) -> SavedDivision:
        splits, cases = division.splits, division.scored
        table = scored = self.out / TABLES / f"{division.stem}.csv"
        splits.save(table)
        if self.score_on != "test":
            scored = table.with_stem(f"{table.stem}-{self.score_on}")
            parts = dict.fromkeys(splits.train, "train") | dict.fromkeys(splits.val, "val")
            with_parts(splits, parts | dict.fromkeys(cases, "test")).save(scored)
        data, fingerprint = describe(self.dataset, splits), self.dataset.fingerprint(cases)
        return SavedDivision(division.fold, division.stem, table, scored, data, fingerprint)

    def _train(self, one: Variant, division: SavedDivision, seed: int, folder: Path, member: Membership) -> None:
        own: dict[str, Any] = {"seed": seed, "splits": division.table, "find_copies": False, "membership": member}
        try:
            train(
                one.network,
                self.data if len(self.data) > 1 else self.data[0],
                folder,
                **one.settings | own,
                run_name=f"{one.name}-{folder.name}",
            )
        except AlreadyFinished:
            if read_state(folder)["data"] != division.data:
                raise InputError(folder, "it was trained on other data or another split; use a new folder") from None

    def _score(self, division: SavedDivision, folder: Path, member: Membership, earlier: list[Path]) -> None:
        state, scores = read_state(folder), folder / SCORES_FOLDER
        scored = {"scored_on": self.score_on, "scored_fingerprint": division.scored_fingerprint}
        if scored.items() <= state.items() and (scores / SUMMARY_FILE).exists():
            return
        # Until they are all written, the scores there are of neither kind.
        write_json(folder / STATE_FILE, state | {"scored_on": None})
        segment = load(folder)
        evaluation = Evaluation(self.dataset, division.scored, scores, {}, segment.record, folder)
        evaluation.add_model(segment)
        evaluation.write()
        if run_id := state["mlflow_run"]:
            tracker = Tracker(self.out, self.settings["tracking_uri"], self.settings["experiment"], None, member)
            files = {file: "cases" for file in scores.glob("[!.]*.*") if self.settings["log_cases"]}
            tracker.add_scores(run_id, state["mlflow_model"], self._figures(folder), files)
            tracker.add_to_parent(self._means([*earlier, folder]))
        write_json(folder / STATE_FILE, state | scored)

    def _figures(self, folder: Path) -> dict[str, float]:
        summary = json.loads((folder / SCORES_FOLDER / SUMMARY_FILE).read_bytes())
        return {f"{self.score_on}_{name}": value for name, value in summary.items() if type(value) in (int, float)}

    def _means(self, folders: list[Path]) -> dict[str, float]:
        runs = [self._figures(one) | {"latency_ms": read_state(one)["cost"]["latency_ms"]} for one in folders]
        names = {name for run in runs for name in run}
        return {name: fmean(run[name] for run in runs if name in run) for name in names} | {"runs": len(runs)}
