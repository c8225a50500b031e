"""Finding the images in a folder."""

import os
from collections.abc import Iterator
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
    return sorted(_images_below(Path(folder), frozenset()), key=lambda path: path.parts)


def image_stem(name: str) -> str:
    """A file's name without its image suffix. A DICOM file named after its UID has dots but no suffix."""
    suffix = next((suffix for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)] or name


def _images_below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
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
                yield from _images_below(path, ancestors | {real})
            elif name.endswith(IMAGE_SUFFIXES) or _holds_image(path):
                yield path
        except OSError:
            yield path


def _holds_image(path: Path) -> bool:
    """Other formats count only without a suffix: `a.png.bak` is not wanted."""
    kind = format_of(path) if path.exists() else None
    return kind in ("dicom", "bare dicom") or (kind in ("picture", "tiff") and not path.suffix)
