"""The choices that a data folder cannot always make for itself."""

from typing import TypedDict


class DataOptions(TypedDict, total=False):
    """Each is text or None, so that a config file and a command line can both give it."""

    images: str | None
    masks: str | None
    annotations: str | None
    mask_values: str | None
    classes: str | None


HELP = {
    "images": "the images to use: a folder in DATA, or a pattern such as '*_bmode.png'",
    "masks": "the masks to use: a folder in DATA, or a pattern such as '*_rater1.png'",
    "annotations": "a CSV of paths, a Decathlon list or a COCO file that says what belongs to each image",
    "mask_values": "what the values in a mask mean: binary, classes or instances",
    "classes": "names for the classes, as 'cyst,tumour', or with their mask values, as '128=cyst,255=tumour'",
}
