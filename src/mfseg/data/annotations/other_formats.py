"""What the annotations in a folder's other formats mean for the layout that is used."""

from contextlib import suppress
from pathlib import Path

from mfseg.data.annotations.drawings import DrawnLayout
from mfseg.data.annotations.inventory import Inventory, without_mask
from mfseg.data.masks.values import read_mask
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import Drawing, Layout, MaskFile
from mfseg.errors import InputError


def leave_out_disputed(root: Path, layout: DrawnLayout, other: Layout, other_name: str) -> None:
    """Take off `layout` the images on which it has nothing drawn, while `other` has."""
    healthy_there = other.healthy if isinstance(other, DrawnLayout) else set()
    doubtful = layout.healthy - healthy_there
    disputed = {one.image for one in other.samples if one.image in doubtful and any(map(_marks_something, one.sources))}
    layout.samples = [sample for sample in layout.samples if sample.image not in disputed]
    layout.healthy -= disputed
    cause = f"has nothing in the annotations that are used, but is outlined in the folder's {other_name}"
    layout.problems += [Problem(Kind.UNPAIRED, relative_name(image, root), cause, True) for image in sorted(disputed)]


def forget_mask_files(inventory: Inventory, layout: Layout, by_mask_files: Layout) -> list[Path]:
    """Take off `layout` the pictures that it counts as images with no mask, but which are masks. Return those."""
    images, complaints = set(by_mask_files.images), set(layout.problems)
    complaint_of = {path: without_mask(path, inventory.root) for path in inventory.pictures if path not in images}
    masks = {path: complaint for path, complaint in complaint_of.items() if complaint in complaints}
    withdrawn = set(masks.values())
    layout.images = [path for path in layout.images if path not in masks]
    layout.problems = [problem for problem in layout.problems if problem not in withdrawn]
    return list(masks)


def _marks_something(source: MaskFile | Drawing) -> bool:
    with suppress(InputError):
        return isinstance(source, Drawing) or bool(read_mask(source.path)[..., :3].any())
    return True
