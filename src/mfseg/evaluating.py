"""Scoring predictions against a data set's masks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mfseg.data import Case, find_dataset, split
from mfseg.data.predictions import read_predictions
from mfseg.data.problems import Kind
from mfseg.data.threads import in_threads
from mfseg.errors import InputError
from mfseg.files import write_csv, write_json
from mfseg.metrics import Tally, summarise, tally
from mfseg.models import ModelRecord
from mfseg.outlines import Outlines
from mfseg.report import summary_text, write_report
from mfseg.seen import Seen, image_digest
from mfseg.segmenter import Segmenter


@dataclass(frozen=True)
class Scored:
    name: str
    tally: Tally
    seen: bool

    def row(self) -> dict[str, Any]:
        return {"image": self.name, "dice": self.tally.dice, **asdict(self.tally), "seen_in_training": self.seen}


class Evaluation:
    """Takes a prediction for each of `cases`, and writes their scores to `out`.

    With `splits`, the cases are its test rows. Without, they are the whole data set, and those that the model's
    `record` says it has seen are left out of the scores unless there are no others.
    """

    def __init__(
        self,
        data: Path,
        splits: Path | None,
        out: Path,
        options: Mapping[str, Any],
        record: ModelRecord | None = None,
    ) -> None:
        if out.resolve().is_relative_to(data.resolve()):
            raise InputError(out, "it lies inside the data folder, which evaluating never writes to")
        self.dataset, self.out = find_dataset(data, **options), out
        self.cases, self.problems = self.dataset.cases, list(self.dataset.problems)
        self._labels = _model_labels(data, self.dataset.class_names, record.class_names if record else None)
        if splits is not None:
            parts = split(self.dataset, splits, 0, find_copies=False)
            self.cases, self.problems = parts.test, self.problems + parts.problems
            if not self.cases:
                raise InputError(splits, "it has no test rows")
        self.is_complete = not any(one.left_out and one.kind is not Kind.UNPAIRED for one in self.problems)
        self._chosen, self._seen = splits is not None, Seen(record.seen if record else ())
        self._scored: dict[Case, Scored] = {}

    def add(self, case: Case, predicted: Outlines, digest: str | None = None) -> None:
        truth = self.dataset.outlines(case)
        truth = replace(truth, lesions=[replace(one, label=self._labels[one.label - 1]) for one in truth.lesions])
        self._scored[case] = Scored(case.name, tally(truth, predicted), digest is not None and digest in self._seen)

    def add_model(self, segment: Segmenter) -> None:
        def score(case: Case) -> None:
            frame = self.dataset.frame(case)
            self.add(case, segment(frame).outlines, image_digest(frame))

        list(in_threads(score, self.cases))

    def add_predictions(self, folder: Path) -> None:
        """A case with no usable mask there is named, and scored as if nothing had been found in it."""
        predictions = read_predictions(self.dataset, self.cases, folder)
        self.problems += predictions.problems
        self.is_complete &= not predictions.missing
        for case in self.cases:
            self.add(case, predictions.outlines(case))

    def write(self) -> str:
        """Write cases.csv, summary.json and report.html, and give the summary as text."""
        everything = [self._scored[case] for case in self.cases]
        scored = everything if self._chosen else [one for one in everything if not one.seen] or everything
        summary: dict[str, Any] = summarise([one.tally for one in scored])
        summary["images_seen_in_training"] = sum(one.seen for one in scored)
        summary["images_left_out_as_seen"] = len(everything) - len(scored)
        summary["problems"] = [str(problem) for problem in self.problems]
        rows = [one.row() for one in scored]
        write_csv(self.out / "cases.csv", list(rows[0]), rows)
        write_json(self.out / "summary.json", summary)
        write_report(self.out / "report.html", summary, rows)
        return summary_text(summary)


def _model_labels(data: Path, drawn: Sequence[str], predicted: Sequence[str] | None) -> list[int]:
    """The model's number for each of the data set's classes. They differ where a test set lacks a class."""
    if predicted is None or len(drawn) == len(predicted) == 1:
        return list(range(1, len(drawn) + 1))
    if not set(drawn) <= set(predicted):
        classes = f"its classes ({', '.join(drawn)}) are not among the model's ({', '.join(predicted)})"
        raise InputError(data, f"{classes}; name them with --classes, as in --classes '1={predicted[0]}'")
    return [predicted.index(name) + 1 for name in drawn]
