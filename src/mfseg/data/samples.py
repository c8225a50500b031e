"""What a layout says belongs together, before any of it is checked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mfseg.data.problems import Problem
from mfseg.outlines import Outline


@dataclass(frozen=True)
class MaskFile:
    """A file of mask pixels. `label` is set where the file's name, and not its values, gives the class."""

    path: Path
    label: int | None = None


@dataclass(frozen=True)
class Drawing:
    """Lesions that `path` describes in numbers; `draw` makes them for an image of a given shape.

    `frame` is set where `path` says which frame of a loop they are on.
    """

    path: Path
    draw: Callable[[tuple[int, int]], list[Outline]]
    frame: int | None = None


@dataclass
class Sample:
    """An image with its annotations, and the patient `group` and split `part` that the layout gives it."""

    image: Path
    sources: list[MaskFile | Drawing] = field(default_factory=list)
    group: str | None = None
    part: str | None = None


@dataclass
class Layout:
    """What a data folder holds. `images` includes those that have no annotation.

    `names` holds the class names that the layout gives to mask values. A value named "ignore" marks ignored pixels.
    """

    description: str
    samples: list[Sample]
    images: list[Path]
    problems: list[Problem] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
