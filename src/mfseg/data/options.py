"""The choices that a data folder cannot always make for itself."""

from typing import TypedDict


class DataOptions(TypedDict, total=False):
    """The keywords of `find_dataset`. Each is text or None, so that configs and commands can both give it."""

    images: str | None
    masks: str | None
    annotations: str | None
    mask_values: str | None
    classes: str | None
    turn_masks: str | None
    first_frame: str | None
    empty_frames: str | None
    skip_checks: str | None


HELP = {
    "images": "the images to use: a folder in DATA, or a pattern such as '*_bmode.png'",
    "masks": "the masks to use: a folder in DATA, or a pattern such as '*_rater1.png'",
    "annotations": "the list or export to follow, or a folder or pattern of them",
    "mask_values": "what the values in a mask mean: binary, classes or instances",
    "classes": "names for the classes, as 'cyst,tumour', or with their mask values, as '1=cyst,2=tumour,255=ignore'",
    "turn_masks": "how to turn every mask onto its image: flip-up-down, flip-left-right, transpose, transverse, or "
    "clockwise rotate-90, rotate-180 or rotate-270",
    "first_frame": "the number, 0 or 1, that the names of single-frame masks give to the first frame of a loop",
    "empty_frames": "whether frames of a loop or volume with an empty mask are healthy or unlabelled; "
    "by default the pixels decide",
    "skip_checks": "checks of the masks to leave out: all, or some of versions,outlines,inversion,orientation,pairing",
}
