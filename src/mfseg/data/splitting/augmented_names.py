"""Copies that are known by their names, such as `x_aug3`, `x_rot90` and Roboflow's `x_jpg.rf.HASH`."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path, PurePosixPath

from mfseg.data.file_names import fold
from mfseg.data.splitting.name_words import is_role, words_in
from mfseg.reading.folders import image_stem

_ROBOFLOW = re.compile(r"(?:[_-](?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-f]{8,}")
_CHANGE = (
    r"aug(?:ment(?:ed|ations?)?)?|rot(?:ated?|ation)?|[hv]?flip(?:ped)?(?:[_-]?(?:lr|ud|[hvxy]|horizontal|vertical))?"
    r"|mirror(?:ed)?|transposed?|cropped|zoom(?:ed)?|shift(?:ed)?|shear(?:ed)?|nois[ey]|blur(?:red)?|bright(?:ness)?"
    r"|gamma|elastic|clahe|copy|orig(?:inal)?"
)
_SUFFIX = re.compile(rf"[ _.-]+\(?(?:{_CHANGE})(?:[ _-]{{0,2}}\(?\d+(?:\.\d+)?(?:deg)?)?\)?$")
_PREFIX = re.compile(rf"^(?:{_CHANGE})\d*[ _.-]+")
_CHANGE_FOLDER = re.compile(rf"(?:{_CHANGE})[ _-]?\d*")


def source_stem(name: str) -> str:
    """The stem of the file that this one was made from, going by its name, in lower case."""
    stem = _ROBOFLOW.sub("", fold(image_stem(name)))
    while (shorter := _PREFIX.sub("", _SUFFIX.sub("", stem))) != stem and shorter:
        stem = shorter
    return stem


def sources(names: Mapping[Path, str]) -> dict[Path, Hashable]:
    """Give each image a key that it shares with its augmented copies. `names` holds their paths in the data folder."""
    keys, originals, altered = {}, Counter[Hashable](), set()
    for image, name in names.items():
        path = PurePosixPath(name)
        folders = [fold(folder) for folder in path.parts[:-1] if not _CHANGE_FOLDER.fullmatch(fold(folder))]
        stem = source_stem(path.name)
        key = keys[image] = stem, *(word for folder in folders for word in words_in(folder) if not is_role(word))
        if stem == fold(image_stem(path.name)) and len(folders) == len(path.parts) - 1:
            originals[key] += 1
        # In `benign_aug_7` the number is the picture's own, and what is left names no picture.
        elif any(map(str.isdigit, stem)) or _ROBOFLOW.search(fold(name)):
            altered.add(key)
    # Where `train/1` and `test/1` are both there, a copy belongs to the one in its own folder.
    return {
        image: (key, PurePosixPath(names[image]).parent) if originals[key] > 1 else key
        for image, key in keys.items()
        if key in altered or originals[key]
    }
