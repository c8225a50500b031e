"""Files that a client has sent."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mfseg.errors import InputError
from mfseg.reading.formats import format_of


@contextmanager
def received(path: Path, name: str) -> Iterator[None]:
    """Refuse a file that could make a reader open another one. Errors call the file `name`."""
    try:
        kind = format_of(path)
        if kind == "metaimage":
            raise InputError(path, "is MetaImage, which may point to other files; send NRRD or NIfTI")
        if kind == "nrrd" and re.search(rb"data ?file *:", path.read_bytes(), re.IGNORECASE):
            raise InputError(path, "keeps its data in another file; send it as one file")
        yield
    except InputError as error:
        raise InputError(name, error.cause) if error.path == path else error from None
