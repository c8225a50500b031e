"""Replacing one input's result files as a set, without touching any that a user has changed."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from mfseg.errors import InputError, Unwritable
from mfseg.storage.files import draft_name, file_digest, replacing, writing_to
from mfseg.storage.results_folder import MASKS
from mfseg.storage.results_records import InputRecord, content_digest, patient_mark, record_file, set_aside
from mfseg.writing.jobs import Job
from mfseg.writing.pictures import is_own_png


class Drafts:
    """The new result files of one input. They stay hidden until `commit` puts them in place of the `existing` ones.

    Make it before the input is read, so that a change to the input meanwhile is noticed by the next run.
    """

    def __init__(self, out: Path, job: Job) -> None:
        self.out, self.job = out, job
        self.existing = job.files_in(out)
        self.content = content_digest(job.source)
        self._drafts: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def add(self, file: str, content: bytes) -> None:
        self._write(self._new_draft(file), content, file)
        self._digests[file] = hashlib.sha256(content).hexdigest()

    @contextmanager
    def making(self, file: str) -> Iterator[Path]:
        """Give a path at which to write `file`."""
        draft = Path(self._new_draft(file))
        with writing_to(self.out / file, draft):
            yield draft
            self._digests[file] = file_digest(draft)

    def repeats_earlier_outlines(self, class_names: Sequence[str]) -> bool:
        """Whether the existing files show the same outlines on the same input as the drafts do."""
        if record := self._record:
            is_same_input = (record.content, record.class_names) == (self.content, list(class_names))
            return is_same_input and _masks(record.files) == _masks(self._digests)
        pictures = {file for file in self._on_disk if file.endswith(".png")} - set(self._changed)
        return bool(pictures) and all(self._on_disk[file] == self._digests.get(file) for file in pictures)

    def commit(self, class_names: Sequence[str], patient_id: str | None, optional: Collection[str] = ()) -> list[str]:
        """Put the drafts in place, remove the existing files that they outdate, and give warnings for the user.

        A file that a user has changed stays. If the outlines are not the ones that it was made from, everything stays
        and `InputError` is raised. Files in `optional` are not replaced while the outlines are the same.
        """
        if not self.existing:
            saved = record_file(self.job.name)
            self._write(f"{self.out}/{saved}", self._new_record(class_names, patient_id), saved)
            self._put_in_place(self._digests)
            return []
        is_repeat, changed, warnings = self.repeats_earlier_outlines(class_names), self._changed, []
        if changed and not is_repeat:
            raise InputError(
                self.job.source,
                f"its earlier results are left as they are, since mfseg did not write {_listed(changed)} as it now "
                "stands: to predict it with another model or after a change, move that away or choose another --out",
            )
        if changed:
            warnings.append(f"your changes to {_listed(changed)} are kept; the other results show the model's outlines")
        if is_repeat and self._record:
            self._digests |= {file: self._on_disk[file] for file in self._on_disk.keys() - changed if file in optional}
        kept = {*changed, *(file for file, digest in self._on_disk.items() if digest == self._digests.get(file))}
        outdated = [file for file in self.existing if file not in kept]
        if outdated and not self._record:
            places = [set_aside(self.out, file) for file in outdated]
            warnings.append(f"its earlier results may have been edited, so they are kept as {_listed(places)}")
        # The old files go before the new ones come, so that not even a kill leaves both under one name.
        with replacing(self.out / record_file(self.job.name)) as draft:
            draft.write_bytes(self._new_record(class_names, patient_id))
            self._remove(outdated)
        self._put_in_place([file for file in self._digests if file not in kept])
        return warnings

    def remove_if_outdated(self) -> bool:
        """Remove the existing files if the input is no longer what they were made from, and none has been changed."""
        record = self._record
        if record is None or self.content in (None, record.content) or self._changed:
            return False
        self._remove(self.existing)
        return True

    def discard(self) -> None:
        """Remove the drafts that have not been put in place."""
        while self._drafts:
            with suppress(OSError):
                Path(self._drafts.popitem()[1]).unlink()

    @cached_property
    def _record(self) -> InputRecord | None:
        return InputRecord.read(self.out, self.job.name)

    @cached_property
    def _on_disk(self) -> dict[str, str]:
        """The digests of the existing files. They are taken late, as a user may be editing during a long loop."""
        self.existing = self.job.files_in(self.out)
        return {file: file_digest(self.out / file) for file in self.existing}

    @cached_property
    def _changed(self) -> list[str]:
        """The existing files that mfseg is known not to have written. Without a record, only a PNG shows that."""
        if record := self._record:
            return [file for file, digest in self._on_disk.items() if digest != record.files.get(file)]
        pictures = (file for file in self._on_disk if file.endswith(".png"))
        return [file for file in pictures if not is_own_png((self.out / file).read_bytes())]

    def _new_record(self, class_names: Sequence[str], patient_id: str | None) -> bytes:
        modified = self.job.source.stat().st_mtime_ns if patient_id else None
        origin = self.job.full_path, self.content, patient_mark(patient_id), modified
        return InputRecord(*origin, list(class_names), self._digests).encoded()

    def _new_draft(self, file: str) -> str:
        """A hidden path with the suffix of `file`."""
        folder, suffix = file.partition("/")[0], ".nii.gz" if file.endswith(".gz") else file[-4:]
        self._drafts[file] = f"{self.out}/{folder}/{draft_name(suffix)}"
        return self._drafts[file]

    def _write(self, path: str, content: bytes, file: str) -> None:
        with self._writing(file, path), open(path, "wb") as opened:  # noqa: PTH123
            opened.write(content)

    def _put_in_place(self, files: Collection[str]) -> None:
        for file in files:
            with self._writing(file, path := f"{self.out}/{file}"):
                os.replace(self._drafts[file], path)  # noqa: PTH105
            del self._drafts[file]

    @contextmanager
    def _writing(self, file: str, path: str) -> Iterator[None]:
        """Make the folder of `path`, and name `file` in any error."""
        try:
            if not os.path.isdir(folder := path.rpartition("/")[0]):  # noqa: PTH112
                Path(folder).mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise Unwritable(error.errno, error.strerror, str(self.out / file)) from error

    def _remove(self, files: Sequence[str]) -> None:
        for file in files:
            with writing_to(self.out / file):
                (self.out / file).unlink(missing_ok=True)


def _masks(digests: dict[str, str]) -> dict[str, str]:
    return {file: digest for file, digest in digests.items() if file.startswith(f"{MASKS}/")}


def _listed(files: Sequence[str]) -> str:
    return files[0] + (f" and {len(files) - 1} more" if files[1:] else "")
