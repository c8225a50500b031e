"""Small data folders for the tests."""

import zlib

import cv2
import numpy as np
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import BasicTextSRStorage, ExplicitVRLittleEndian, UltrasoundMultiFrameImageStorage, generate_uid

from mfseg.data import find_dataset

SHAPE = (48, 80)


def texture(seed, shape=SHAPE):
    """Grey structure at several scales, different for each seed."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    layers = [rng.normal(size=(cells, cells * shape[1] // shape[0])) for cells in (4, 8, 16, 32)]
    field = sum(cv2.resize(layer, shape[::-1], interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.clip(128 + 22 * field, 0, 255).astype(np.uint8)


def box(top=8, left=50, height=12, width=18, shape=SHAPE):
    pixels = np.zeros(shape, bool)
    pixels[top : top + height, left : left + width] = True
    return pixels


def disc(row=20, column=55, radius=12, shape=SHAPE):
    rows, columns = np.indices(shape)
    return np.hypot(rows - row, columns - column) <= radius


def spotted(seed, shape=(96, 96)):
    """A texture with one dark, tilted ellipse at a place of its own, and that ellipse's mask."""
    rng = np.random.default_rng(seed)
    centre, axes = rng.uniform(0.2, 0.8, 2) * shape[::-1], rng.uniform((0.26, 0.18), (0.36, 0.26)) * min(shape)
    mask = cv2.ellipse(np.zeros(shape, np.uint8), (centre, axes, rng.uniform(0, 180)), 1, -1).view(bool)
    return (texture(seed, shape) * (1 - 0.7 * mask)).astype(np.uint8), mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, np.ndarray):
        pixels = Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels)
    pixels.save(path, **options)
    return path


def save_dicom(path, frames, patient=""):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = (
        UltrasoundMultiFrameImageStorage if frames else BasicTextSRStorage,
        generate_uid(),
    )
    file.PatientID, file.Modality = patient, "US"
    if frames is not None:
        file.set_pixel_data(np.squeeze(np.stack(frames)), "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)


def write(root, pairs):
    """`pairs` maps each image to its masks, which do not overlap; masks under None have no image."""
    for image, masks in pairs.items():
        if image:
            save(root / image, texture(image))
        for number, mask in enumerate(masks):
            save(root / mask, box(left=4 + 22 * number))
    return root


def numbered(root, count, empty=()):
    for number in range(count):
        save(root / f"images/{number}.png", texture(number))
        save(root / f"masks/{number}.png", box() & (number not in empty))
    return root


def with_masks(root, *masks, suffix="png", **options):
    """A data set with one image for each of `masks`."""
    for number, mask in enumerate(masks):
        save(root / f"images/{number:02}.png", texture(number))
        save(root / f"masks/{number:02}.{suffix}", mask)
    return find_dataset(root, **options)


def pairs_of(dataset):
    return {
        case.name: sorted(layer.path.relative_to(dataset.root).as_posix() for layer in dataset.records[case].layers)
        for case in dataset.cases
    }


def names(cases):
    return [case.name for case in cases]
