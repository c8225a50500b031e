"""The folder of images that is being labelled: an id for each image that never changes, and the labels so far."""

import glob
import json
import logging
import re
import shutil
import time
from collections import Counter
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from mfseg.data.annotations.model_outlines import FINAL, LABEL_STATE, LABELS
from mfseg.data.annotations.pairing import without_masks
from mfseg.data.file_names import fold
from mfseg.data.masks.values import mask_likeness
from mfseg.errors import InputError, MfsegError
from mfseg.reading import NotAnImage, find_images, open_scan
from mfseg.reading.folders import image_stem
from mfseg.reading.formats import format_of
from mfseg.storage.files import replacing, spelling, write_json
from mfseg.storage.results_folder import without_results

logger = logging.getLogger(__name__)

# MONAI Label counts the images for every outline, so a listing is reused for this many times as long as it took.
LISTING_LIFE, LEAST_LISTING_SECONDS = 50, 2


class Unknown(MfsegError):
    """A request names something that is not there."""


class Studies:
    """An id is the image's path in the folder, without its suffix unless another image already has that id."""

    def __init__(self, folder: str | Path) -> None:
        self.root = Path(folder).resolve()
        if not self.root.is_dir():
            raise InputError(folder, "no such folder")
        self.state = self.root / LABEL_STATE
        self.scratch = self.state / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._server_lock = FileLock(self.state / "server.lock", is_singleton=True, thread_local=False)
        self._images: dict[str, Path] = {}
        self._labels: dict[str, dict[str, Path]] = {}
        self._passed_over: set[str] = set()
        self._listed_until = 0.0

    def claim(self) -> None:
        """Become the folder's one server, for as long as this object lives."""
        try:
            self._server_lock.acquire(timeout=0)
        except Timeout:
            raise InputError(self.root, "another server is using it") from None
        shutil.rmtree(self.scratch)
        self.scratch.mkdir()

    def images(self) -> dict[str, Path]:
        if time.monotonic() > self._listed_until:
            self.refresh()
        return self._images

    def labels(self) -> dict[str, dict[str, Path]]:
        """The label files, by tag and then by image id."""
        self.images()
        return self._labels

    def finished(self) -> dict[str, Path]:
        return self.labels().get(FINAL, {})

    def label_files(self, image_id: str, tag: str) -> list[Path]:
        """The image's label files that are on disk now. Those that the user has put there may be in any format."""
        stem = self.root / LABELS / tag / image_id
        found = stem.parent.glob(f"{glob.escape(stem.name)}.*")
        return [path for path in found if image_stem(path.name) == stem.name and path.is_file() and self.holds(path)]

    def refresh(self, adding: dict[str, str] | None = None) -> None:
        start = time.monotonic()
        found = without_results(self.root, find_images(self.root))
        files = {path.relative_to(self.root).as_posix(): path for path in found if self.holds(path)}
        images = {name: path for name, path in files.items() if not name.startswith(f"{LABELS}/")}
        if not self._listed_until and len(files) < len(found):
            logger.warning("%d links that lead out of %s are not served", len(found) - len(files), self.root)
        with FileLock(self.state / "ids.lock"):
            known = read_state(self.state / "ids.json", {})
            ids = known | (adding or {})
            ids |= _new_ids(self._new_scans(images, ids), ids)
            if ids != known:
                write_json(self.state / "ids.json", ids)
        self._images = {ids[name]: path for name, path in images.items() if _is_id(ids.get(name, ""))}
        labels: dict[str, dict[str, Path]] = {}
        for name in sorted(files.keys() - images.keys()):
            tag, _, file = name.removeprefix(f"{LABELS}/").partition("/")
            if (image_id := image_stem(file)) in self._images:
                labels.setdefault(tag, {})[image_id] = files[name]
        self._labels = labels
        self._listed_until = start + max(LEAST_LISTING_SECONDS, LISTING_LIFE * (time.monotonic() - start))

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root)

    def identify(self, name: Any) -> str:
        """The id of the image that a client calls `name`: its id, or, as OHIF has it, its DICOM series."""
        if not isinstance(name, str):
            raise MfsegError("an image is named by its id, as text")
        if name not in self.images():
            self.refresh()
        if name in self._images and self.holds(self._images[name]):
            return name
        series = self._in_series(name) if re.fullmatch(r"\d+(\.\d+){2,}", name) else []
        if len(series) > 1:
            raise MfsegError(f"the series {name} has {len(series)} files; name one of them, such as {series[0]!r}")
        if not series:
            raise Unknown(f"there is no image {name!r}")
        return series[0]

    def path_of(self, name: Any) -> Path:
        image_id = self.identify(name)
        return self._images[image_id]

    def add(self, image_id: str, source: Path, suffix: str) -> None:
        """Copy an image in. It never replaces a file, nor takes the id of one that has been here."""
        if not _is_id(image_id) or "/" in image_id or re.search(r"[\\:]", image_id):
            raise MfsegError(f"{image_id!r} cannot be an image's id: give a plain file name")
        self.refresh()
        path = self.root / (image_id + suffix)
        ids = read_state(self.state / "ids.json", {})
        if path.exists() or fold(image_id) in map(fold, ids.values()):
            raise MfsegError(f"the id {image_id!r} is taken; give the image another name")
        with replacing(path) as draft:
            shutil.copyfile(source, draft)
        self.refresh(adding={path.name: image_id})

    def _new_scans(self, files: dict[str, Path], ids: dict[str, str]) -> list[str]:
        new = [name for name in files if name not in ids and name not in self._passed_over]
        others = set(without_masks(list(files.values()))) if new else set()
        self._passed_over |= {name for name in new if _is_no_scan(files[name], files[name] not in others)}
        return [name for name in new if name not in self._passed_over]

    def _in_series(self, uid: str) -> list[str]:
        import pydicom

        return [
            image_id
            for image_id, path in self._images.items()
            if path.is_file() and format_of(path) == "dicom"
            if pydicom.dcmread(path, stop_before_pixels=True).get("SeriesInstanceUID") == uid
        ]


def read_state(path: Path, default: Any) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default
    except ValueError as error:
        raise InputError(path, f"it is damaged ({error})") from error


def _is_no_scan(path: Path, is_called_mask: bool) -> bool:
    """Whether the file is a mask, or DICOM with no picture. A damaged file is not, so that opening it says why."""
    if is_called_mask and mask_likeness(path):
        return True
    try:
        if format_of(path) == "dicom":
            open_scan(path)
    except (InputError, OSError) as error:
        return isinstance(error, NotAnImage)
    return False


def _new_ids(files: list[str], ids: dict[str, str]) -> dict[str, str]:
    taken = set(map(fold, ids.values()))
    stems = {file: str(PurePosixPath(file).with_name(image_stem(PurePosixPath(file).name))) for file in files}
    wanted = Counter(map(fold, stems.values()))
    new = {}
    for file, stem in stems.items():
        names = chain([stem] if wanted[fold(stem)] == 1 else [], [file], (f"{file}~{n}" for n in count(2)))
        new[file] = next(name for name in map(spelling, names) if fold(name) not in taken)
        taken.add(fold(new[file]))
    return new


def _is_id(name: str) -> bool:
    """Whether `name` is safe as an id. Labels are filed under it, so it must not lead out of a folder."""
    return "\0" not in name and all(part and part[0] != "." for part in name.split("/"))
