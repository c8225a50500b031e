"""The files that Cellpose leaves beside its images and masks, which are neither."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_PICTURE = re.compile(r"(.+)_(flows|dP|cp_output|cp_outlines|outlines_cp)\.(tiff?|png|txt)")
_PICKLES = (
    "pickled _seg.npy files of Cellpose",
    "Pickles can run code, so they are never opened; in Cellpose, save the masks as PNG or TIFF",
)


def cellpose_by_products(files: Sequence[Path]) -> dict[tuple[str, str], list[Path]]:
    """The flows, previews and pickles among `files`, keyed by what they are and the advice that goes with them."""
    pickles = [path for path in files if path.name.endswith("_seg.npy") and _is_pickled(path)]
    suffixed = {path: found[1] for path in files if (found := _PICTURE.fullmatch(path.name))}
    stems = {path.stem for path in files} if suffixed else set()
    pictures = [path for path, stem in suffixed.items() if stem in stems]
    return {_PICKLES: pickles, ("flows and previews of Cellpose", ""): pictures}


def _is_pickled(path: Path) -> bool:
    """Whether the text header of a NumPy file declares Python objects."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return b"'|O'" in file.read(64)
    return False
