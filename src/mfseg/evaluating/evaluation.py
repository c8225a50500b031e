"""Scoring predictions against a data set's masks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.data import Case, Dataset, Splits, find_dataset, split
from mfseg.data.predictions import read_predictions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.sites import Folders, folders_of, paths_in, roots_of
from mfseg.data.splitting.perceptual_hash import HashIndex, perceptual_hash
from mfseg.data.splitting.split_table import Tables, tables_for
from mfseg.errors import InputError
from mfseg.evaluating.evaluation_results import (
    CASES_FILE,
    CLASS_TABLE_FILE,
    REPORT_FILE,
    SUMMARY_FILE,
    TABLE_FILE,
    ScoredCase,
    Scores,
    hash_image,
    hash_truth,
    score_columns,
    trace,
)
from mfseg.evaluating.report import summary_text, write_report
from mfseg.inference.segmenter import Segmenter
from mfseg.measuring.sizes import spacing_at
from mfseg.metrics import ImageScores, Tolerance, breakdown, score_image
from mfseg.outlines import Outlines
from mfseg.reading.frame import common_spacing
from mfseg.reading.scan import naming_faults
from mfseg.reading.threads import in_threads
from mfseg.storage.files import absolute, check_outside, write_csv
from mfseg.storage.models import ONNX_FILE, RECORD_FILE, ModelRecord, model_folder, read_record
from mfseg.storage.output_lock import locked_output
from mfseg.storage.results_records import replacing_reports
from mfseg.storage.runs import Origin, origin_of, read_history


class Evaluation:
    """Takes a prediction for each of `cases`, and writes their scores to `out`.

    `data` is one folder or several, and `splits` one table or one for each folder. A folder with a table is scored on
    its test rows. The others are scored whole, less the images that the model's `record` says it has seen, unless it
    has seen them all. `model` is the run folder, file or name that `record` came from, which gives the report its
    training curves and attention maps; it is found if `out` lies directly in it.
    `pictures=False` keeps images out of the report.
    """

    def __init__(
        self,
        data: Folders | Dataset,
        splits: Tables,
        out: Path,
        options: Mapping[str, Any],
        record: ModelRecord | None = None,
        model: str | Path | None = None,
        tolerance: Tolerance | None = None,
        pictures: bool = True,
    ) -> None:
        for root in roots_of(data) if isinstance(data, Dataset) else paths_in(data):
            check_outside(out, root)
        _check_replaceable(out)
        self.out, self.tolerance, self.pictures, self.accurate = out, tolerance or Tolerance(), pictures, False
        if record and model is None and (out.parent / RECORD_FILE).is_file() and read_record(out.parent) == record:
            model = out.parent
        run = model_folder(model) if model else None
        self.origin = origin_of(run) if run else Origin(Path(model or "model").name)
        self._history = read_history(run) if run else {}
        self._onnx = run / ONNX_FILE if run else Path(model) if model else None
        self.dataset = data if isinstance(data, Dataset) else find_dataset(data, **options)
        self._class_names = record.class_names if record else self.dataset.class_names
        self._labels = _model_labels(self.dataset.root, self.dataset.class_names, self._class_names)
        with naming_faults(Path(model or "the model"), "its record is damaged"):
            self._seen = HashIndex(record.seen if record else ())
        self.problems, self._left_out, self._missing = list(self.dataset.problems), 0, 0
        tables = tables_for(self.dataset, splits)
        parts = split(self.dataset, tables, 0, find_copies=not all(tables))
        self.cases = self._choose_cases(parts, tables)
        self.is_complete = not any(one.left_out and one.kind is not Kind.UNPAIRED for one in self.problems)
        self._groups, self._grouped_by = parts.groups, parts.grouped_by
        self._sites = parts.sites if len(set(parts.sites.values())) > 1 else {}
        self._scored: dict[Case, tuple[ScoredCase, ImageScores]] = {}

    def add(self, case: Case, predicted: Outlines, frame: np.ndarray | None = None) -> None:
        """Score one prediction. `frame` is the case's picture, if it has been read already."""
        frame = self.dataset.frame(case) if frame is None else frame
        drawn = self.dataset.outlines(case)
        truth = replace(drawn, lesions=[replace(one, label=self._labels[one.label - 1]) for one in drawn.lesions])
        # From the truth alone, so that every model is measured in millimetres on the same images.
        spacing = common_spacing(spacing_at(frame, lesion) for lesion in truth.lesions)
        scores = score_image(truth, predicted, len(self._class_names), spacing, self.tolerance)
        scored = ScoredCase(
            name=case.name,
            group=self._groups[case],
            score=scores.whole,
            size=scores.size,
            seen=self._has_seen(frame),
            file=relative_name(case.image, self.dataset.root),
            frame=case.frame,
            shape=truth.shape,
            image_hash=hash_image(frame),
            truth_hash=hash_truth(drawn),
            truth=trace(truth),
            predicted=trace(predicted),
            site=self._sites.get(case),
        )
        self._scored[case] = scored, scores

    def add_model(self, segment: Segmenter) -> None:
        def score(case: Case) -> None:
            frame = self.dataset.frame(case)
            self.add(case, segment(frame).outlines, frame)

        self.accurate = segment.accurate
        list(in_threads(score, self.cases))

    def add_predictions(self, folder: Path) -> None:
        """Score the masks in `folder`. A case with no usable mask is named, and scored as if nothing was found."""
        predictions = read_predictions(self.dataset, self.cases, folder)
        self.origin = Origin(absolute(folder).name)
        self.problems += predictions.problems
        self._missing = len(predictions.missing)
        self.is_complete &= not self._missing
        list(in_threads(lambda case: self.add(case, predictions.outlines(case)), self.cases))

    def write(self) -> str:
        """Write the tables, the summary and the report, and give the summary as text."""
        cases, images = zip(*(self._scored[case] for case in self.cases), strict=True)
        sites = [case.site for case in cases if case.site]
        summary = breakdown(images, [case.group for case in cases], self._class_names, sites) | {
            "grouped_by": self._grouped_by,
            "class_names": list(self._class_names),
            "tolerance": asdict(self.tolerance),
            "model": asdict(self.origin),
            "accurate": self.accurate,
            "checked_for_seen_images": len(self._seen) > 0,
            "images_seen_in_training": sum(case.seen for case in cases),
            "images_left_out_as_seen": self._left_out,
            "images_without_prediction": self._missing,
            "problems": [str(problem) for problem in self.problems],
        }
        scores = Scores(summary, cases, self.dataset.root)
        with (
            locked_output(self.out, [SUMMARY_FILE]),
            replacing_reports(self.out, CASES_FILE, [CLASS_TABLE_FILE]) as draft,
        ):
            scores.write(draft)
            self._write_classes(draft / CLASS_TABLE_FILE, cases, images)
            write_report(draft / REPORT_FILE, scores, self._history, self._onnx, self.pictures)
        return summary_text(summary)

    def _has_seen(self, frame: np.ndarray) -> bool:
        return len(self._seen) > 0 and perceptual_hash(frame) in self._seen

    def _choose_cases(self, parts: Splits, tables: Sequence[Path | None]) -> list[Case]:
        folders = zip(folders_of(self.dataset), tables, strict=True)
        untabled = [case for folder, table in folders if table is None for case in folder.cases.values()]
        unseen = self._unseen(untabled) or untabled
        self._left_out = len(untabled) - len(unseen)
        self.problems += parts.problems if any(tables) else []
        self.problems += _related_to_the_rest(unseen, {case: parts.groups[case] for case in untabled})
        chosen = set(parts.test).difference(untabled).union(unseen)
        if not chosen:
            raise InputError(next(filter(None, tables)), "it has no test rows")
        return [case for case in self.dataset.cases if case in chosen]

    def _unseen(self, cases: list[Case]) -> list[Case]:
        if not self._seen:
            return cases
        seen = in_threads(lambda case: self._has_seen(self.dataset.frame(case)), cases)
        return [case for case, known in zip(cases, seen, strict=True) if not known]

    def _write_classes(self, path: Path, cases: Sequence[ScoredCase], images: Sequence[ImageScores]) -> None:
        rows = [
            {"image": case.name, "class": name, **score_columns(score)}
            for case, image in zip(cases, images, strict=True)
            for name, score in zip(self._class_names, image.by_class, strict=False)
        ]
        if rows:
            write_csv(path, list(rows[0]), rows)


def _check_replaceable(out: Path) -> None:
    """Refuse to overwrite another tool's files, such as the `summary.json` that nnU-Net keeps beside its masks."""
    others = [out / name for name in (SUMMARY_FILE, TABLE_FILE, CLASS_TABLE_FILE, REPORT_FILE) if (out / name).exists()]
    if others and not (out / CASES_FILE).exists():
        raise InputError(others[0], "it was not written by mfseg evaluate and would be lost; choose another --out")


def _related_to_the_rest(unseen: Sequence[Case], groups: Mapping[Case, str]) -> list[Problem]:
    """Report unseen images that share a group with seen ones, since a known patient's new image is no fair test."""
    seen_groups = {groups[case] for case in groups.keys() - set(unseen)}
    related = [case.name for case in unseen if groups[case] in seen_groups]
    cause = "leak: scored, but of one patient, loop or set of copies with images the model was trained or chosen on"
    return [Problem(Kind.LEAK, some(related), cause)] if related else []


def _model_labels(data: Path, drawn: Sequence[str], predicted: Sequence[str]) -> list[int]:
    """The model's number for each of the data set's classes. They differ where a test set lacks a class."""
    if tuple(drawn) == tuple(predicted) or len(drawn) == len(predicted) == 1:
        return list(range(1, len(drawn) + 1))
    if not set(drawn) <= set(predicted):
        classes = f"its classes ({', '.join(drawn)}) are not among the model's ({', '.join(predicted)})"
        raise InputError(data, f"{classes}; name them with --classes, as in --classes '1={predicted[0]}'")
    return [predicted.index(name) + 1 for name in drawn]
