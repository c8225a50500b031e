"""Finding the images in a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from mfseg.reading.formats import format_of

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm", ".tif", ".tiff"),
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd"),
    *(".mp4", ".m4v", ".mov", ".avi"),
    # Not read, but better refused by name than left out without a word.
    *(".heic", ".heif", ".avif", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg"),
)
CLUTTER = {"dicomdir", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def find_images(folder: str | Path) -> list[Path]:
    """Each file below `folder` that is named as an image or holds DICOM, sorted. Hidden files are passed over.

    What cannot be opened is listed too, so that reading it says why.
    """
    return find_files(Path(folder), _is_image)


def find_files(folder: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """As `find_images`, for any kind of file."""
    return sorted(_files_below(folder, is_wanted, frozenset()), key=lambda path: path.parts)


def image_stem(name: str) -> str:
    """A file's name without its image suffix. A DICOM file named after its UID has dots but no suffix."""
    suffix = next((suffix for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)] or name


def _files_below(folder: Path, is_wanted: Callable[[Path], bool], ancestors: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError:
        if not ancestors:
            raise
        yield folder
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in CLUTTER:
            continue
        path = folder / entry.name
        try:
            if entry.is_dir():
                yield from _files_below(path, is_wanted, ancestors | {real})
            elif is_wanted(path):
                yield path
        except OSError:
            yield path


def _is_image(path: Path) -> bool:
    """DICOM counts under any name, and a picture without a suffix: `a.png.bak` is not wanted."""
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return True
    kind = format_of(path) if path.exists() else None
    return kind in ("dicom", "bare dicom") or (kind in ("picture", "tiff") and not path.suffix)
