"""The studies folder as MONAI Label's datastore. No request changes an image, and none loses a label."""

import filecmp
import hashlib
import io
import re
import shutil
import time
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from monailabel.interfaces.datastore import Datastore

from mfseg.errors import InputError, MfsegError
from mfseg.label.corrections import read_correction
from mfseg.label.served import Served
from mfseg.label.studies import FINAL, LABELS, Unknown, read_state
from mfseg.label.uploads import received
from mfseg.label.volumes import write_view
from mfseg.reading import open_scan, read
from mfseg.reading.folders import image_stem
from mfseg.reading.formats import format_of
from mfseg.storage.files import file_digest, replacing, spelling, write_json
from mfseg.writing.nifti import write_nifti

Info = dict[str, Any]
MOST_NAME_CHARACTERS = 50


class StudiesDatastore(Datastore):
    """MONAI Label's view of the images and their labels. A label has the same id as its image."""

    def __init__(self, served: Served) -> None:
        self.served, self.studies = served, served.studies
        self.latest_warnings: list[str] = []

    def name(self) -> str:
        return self._info("about").get("name", spelling(self.studies.root.name))

    def set_name(self, name: str) -> None:
        self._update("about", {"name": name})

    def description(self) -> str:
        return self._info("about").get("description", "")

    def set_description(self, description: str) -> None:
        self._update("about", {"description": description})

    def refresh(self) -> None:
        self.studies.refresh()

    def status(self) -> Info:
        tags = {tag: len(labels) for tag, labels in self.studies.labels().items()}
        return {"total": len(self.studies.images()), "completed": tags.get(FINAL, 0), "label_tags": tags}

    def json(self) -> Info:
        self.refresh()
        objects = {
            image_id: {
                "image": _entry(path, self._info(f"image/{image_id}")),
                "labels": {
                    tag: _entry(labels[image_id], self._info(f"label/{tag}/{image_id}"))
                    for tag, labels in self.studies.labels().items()
                    if image_id in labels
                },
            }
            for image_id, path in self.studies.images().items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def datalist(self) -> list[Info]:
        return [{"image": spelling(str(image)), "label": spelling(str(label))} for image, label in self._pairs()]

    def get_dataset_archive(self, limit_cases: int | None) -> str:
        with replacing(path := self.studies.scratch / "dataset.zip") as draft, zipfile.ZipFile(draft, "w") as archive:
            for pair in self._pairs()[: limit_cases or None]:
                for file in pair:
                    archive.write(file, spelling(file.relative_to(self.studies.root).as_posix()))
        return str(path)

    def list_images(self) -> list[str]:
        return list(self.studies.images())

    def get_labeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        return list(self.studies.finished())

    def get_unlabeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        return [image_id for image_id in self.list_images() if image_id not in self.studies.finished()]

    def get_image(self, image_id: str, params: Any = None) -> io.BytesIO:
        return io.BytesIO(Path(self.get_image_uri(image_id)).read_bytes())

    def get_image_uri(self, image_id: str) -> str:
        """The path of a copy of the image that a viewer shows as the model sees it."""
        path = self.studies.path_of(image_id)
        folder = self.studies.scratch / _key(f"{path} {path.stat().st_mtime_ns}")
        return str(next(folder.glob("[!.]*"), None) or write_view(folder, open_scan(path), spelling(path.name)))

    def get_image_info(self, image_id: str) -> Info:
        image_id, view = self.studies.identify(image_id), Path(self.get_image_uri(image_id))
        digest = file_digest(view)
        # Slicer on another machine keeps all downloads in one folder, by name. It reuses a file that has the name, and
        # stacks files whose names differ only in a number.
        name = f"{image_stem(view.name)[:MOST_NAME_CHARACTERS]}-{_key(image_id + digest)[:16]}{_suffix(view)}"
        facts = {"name": name, "path": spelling(str(view)), "checksum": f"SHA256:{digest}"}
        return self._info(f"image/{image_id}") | facts

    def update_image_info(self, image_id: str, info: Info) -> None:
        self._update(f"image/{self.studies.identify(image_id)}", info)

    def add_image(self, image_id: str, image_filename: str, image_info: Info) -> str:
        source, present = Path(image_filename), self.studies.images().get(image_id)
        with received(source, image_id):
            read(source)
            suffix = _suffix(source) or (".dcm" if format_of(source) in ("dicom", "bare dicom") else "")
            if not suffix:
                raise InputError(source, "its name has no image suffix")
        if not (present and filecmp.cmp(source, present, shallow=False)):
            self.studies.add(image_id, source, suffix)
        self.update_image_info(image_id, image_info)
        return image_id

    def remove_image(self, image_id: str) -> None:
        raise MfsegError("this server deletes no images; move the file out of the folder instead")

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return {tag: image_id for tag, labels in self.studies.labels().items() if image_id in labels}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(_checked(tag), "")

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> io.BytesIO:
        return io.BytesIO(Path(self.get_label_uri(label_id, label_tag)).read_bytes())

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        image_id, tag = self.studies.identify(label_id), _checked(label_tag)
        if image_id not in self.studies.labels().get(tag, {}):
            self.refresh()
        if (path := self.studies.labels().get(tag, {}).get(image_id)) is None:
            raise Unknown(f"{image_id!r} has no {tag} label")
        return str(path)

    def get_label_info(self, label_id: str, label_tag: str) -> Info:
        return self._info(f"label/{_checked(label_tag)}/{self.studies.identify(label_id)}")

    def update_label_info(self, label_id: str, label_tag: str, info: Info) -> None:
        self.get_label_uri(label_id, label_tag)
        self._update(f"label/{_checked(label_tag)}/{self.studies.identify(label_id)}", info)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Info) -> str:
        image_id, tag, sent = self.studies.identify(image_id), _checked(label_tag), Path(label_filename)
        # The label is kept before it is checked, since one that is refused was still somebody's work.
        self._keep(image_id, tag, sent)
        scan = open_scan(self.studies.path_of(image_id))
        with received(sent, f"the label of {image_id}"):
            class_maps, notes = read_correction(sent, scan, self.served.classes, label_info.get("label_info"))
        path = self.studies.root / LABELS / tag / f"{image_id}.nii.gz"
        if not self.studies.holds(path):
            raise InputError(path, "it leads out of the studies folder")
        earlier = self.studies.label_files(image_id, tag)
        for file in earlier:
            self._keep(image_id, f"{tag}-replaced", file)
        write_nifti(path, scan, class_maps)
        for file in set(earlier) - {path}:
            file.unlink()
        self.studies.labels().setdefault(tag, {})[image_id] = path
        self.latest_warnings = notes
        write_json(self._info_file(f"label/{tag}/{image_id}"), label_info | {"ts": int(time.time()), "warnings": notes})
        return image_id

    def remove_label(self, label_id: str, label_tag: str) -> None:
        image_id, tag = self.studies.identify(label_id), _checked(label_tag)
        for file in self.studies.label_files(image_id, tag):
            self._keep(image_id, f"{tag}-removed", file)
            file.unlink()
        self.refresh()

    def _pairs(self) -> list[tuple[Path, Path]]:
        self.refresh()
        return [(self.studies.path_of(image_id), label) for image_id, label in self.studies.finished().items()]

    def _keep(self, image_id: str, kind: str, file: Path) -> None:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{kind}{_suffix(file) or file.suffix[:8]}"
        with replacing(self.studies.state / "submitted" / image_id / name) as draft:
            shutil.copyfile(file, draft)

    def _info_file(self, subject: str) -> Path:
        return self.studies.state / "info" / f"{_key(subject)}.json"

    def _info(self, subject: str) -> Info:
        return read_state(self._info_file(subject), {})

    def _update(self, subject: str, info: Info) -> None:
        write_json(self._info_file(subject), self._info(subject) | info)


def _checked(tag: Any) -> str:
    tag = getattr(tag, "value", tag)
    if not isinstance(tag, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", tag):
        raise MfsegError(f"a label's tag is a short word in lower case, such as {FINAL}, not {tag!r}")
    return tag


def _key(text: str) -> str:
    return hashlib.sha256(spelling(text).encode()).hexdigest()[:32]


def _suffix(path: Path) -> str:
    return path.name.removeprefix(image_stem(path.name))


def _entry(path: Path, info: Info) -> Info:
    return {"ext": _suffix(path), "info": info | {"name": spelling(path.name)}}
