"""From the stored values of a mask file to its regions, each with one value."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from mfseg.data.masks.arrays import is_array_file, read_array
from mfseg.data.masks.small_components import without_small_components
from mfseg.errors import InputError
from mfseg.outlines import Outline
from mfseg.reading import open_scan, read_stored
from mfseg.reading.formats import format_of

# A colour is the number COLOUR + 0xRRGGBB, so that it cannot be mistaken for a grey value.
COLOUR = 1 << 32
WHITE = 255
# Stands for -1 or -100, which mark pixels to ignore in signed label arrays.
NEGATIVE = 1 << 31
MOST_VALUES = 65535
# JPEG moves a flat level by a few steps; these are the levels that it is put back on.
LEVEL_STEP = 255 / 12
_ON_A_LEVEL = ((np.arange(256) / LEVEL_STEP).round() * LEVEL_STEP).round().astype(np.uint8)


class NotAMask(InputError):
    """A readable file whose values cannot be taken as outlines."""


@dataclass(frozen=True, slots=True)
class MaskRegion:
    """All pixels of one value, packed so that a whole data set's masks fit in memory."""

    value: int
    top: int
    left: int
    shape: tuple[int, int]
    packed: bytes
    area: int
    in_one_piece: bool

    @classmethod
    def of(cls, outline: Outline) -> "MaskRegion":
        count, _ = cv2.connectedComponents(outline.pixels.view(np.uint8), connectivity=8)
        packed = zlib.compress(np.packbits(outline.pixels).tobytes(), 1)
        return cls(outline.label, outline.top, outline.left, outline.pixels.shape, packed, outline.area, count == 2)

    def pixels(self) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=self.shape[0] * self.shape[1])
        return bits.reshape(self.shape).view(bool)

    def outline(self, label: int = 1) -> Outline:
        return Outline(self.top, self.left, self.pixels(), label)


def value_text(value: int) -> str:
    if value == NEGATIVE:
        return "-1"
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def is_jpeg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\xff\xd8"


def read_mask(path: Path) -> np.ndarray:
    """The F x H x W x C values that a mask file stores.

    Where a palette shows the picture's border as black though its index is not 0, the displayed colours are returned.
    """
    if is_array_file(path):
        return read_array(path)
    stored = read_stored(path)
    if stored.dtype == np.uint8 and stored.shape[3] == 1 and not _has_black_border(stored[0]):
        scan = open_scan(path)
        if _has_black_border(scan[0]):
            return np.stack([np.asarray(frame) for frame in scan])
    return stored


def value_map(stored: np.ndarray, path: Path) -> np.ndarray:
    """H x W whole numbers, 0 for background, from one frame's H x W x C stored values. Soft edges are cut at half."""
    if stored.dtype.kind in "if" and stored.shape[2] == 1 and (lowest := stored.min()) in (-1, -100):
        ignored = stored == lowest
        # Where most pixels are -1, it is more likely the background of some other convention.
        if 2 * np.count_nonzero(ignored) < ignored.size and (stored == 0).any():
            return np.where(ignored[..., 0], NEGATIVE, value_map(np.where(ignored, 0, stored), path).astype(np.int64))
    planes = _without_alpha(_whole_numbers(stored, path))
    if planes.shape[2] > 1 and all(np.array_equal(planes[..., 0], planes[..., channel]) for channel in (1, 2)):
        planes = planes[..., :1].copy()
    peak = int(planes.max())
    if not peak:
        return planes[..., 0]
    if planes.dtype != np.uint8 and (peak <= WHITE or planes.shape[2] > 1):
        planes = (planes if peak <= WHITE else planes // 257).astype(np.uint8)
    if is_jpeg(path):
        if peak < LEVEL_STEP:
            raise NotAMask(path, f"is a JPEG with values up to {peak}, which compression has mixed up; save as PNG")
        return _cut_at_half(planes, path)
    values = _as_values(planes)
    if _is_soft(values, peak):
        return _cut_at_half(planes if peak <= WHITE else (planes * (WHITE / peak)).round().astype(np.uint8), path)
    return values


def mask_regions(values: np.ndarray, path: Path) -> list[MaskRegion]:
    """A region for each value above 0, in rising order."""
    return [MaskRegion.of(outline) for outline in _outlines_by_value(values, path)]


def mask_likeness(path: Path) -> int:
    """How much a file looks like a mask: 2 for flat patches on black, 1 if their edges are soft, 0 for a picture."""
    try:
        if format_of(path) in ("dicom", "bare dicom", "video"):
            return 0
        stored = read_mask(path)
        stored = stored[stored.reshape(len(stored), -1).max(axis=1).argmax()]
        values = value_map(stored, path)
    except (InputError, OSError):
        return 0
    flat = (values[1:, 1:] == values[1:, :-1]) & (values[1:, 1:] == values[:-1, 1:])
    if np.count_nonzero(values) > 0.95 * values.size or np.count_nonzero(flat) < 0.7 * flat.size:
        return 0
    drawn = stored[..., :3].max(axis=2) > 0
    if not is_jpeg(path) and (stored.shape[2] in (2, 4) or np.array_equal(drawn, values > 0)):
        return 2
    return int(np.median(stored[..., :3][values == 0]) <= 2)


def _has_black_border(planes: np.ndarray) -> bool:
    border = np.concatenate([planes[0], planes[-1], planes[:, 0], planes[:, -1]])
    return bool(2 * np.count_nonzero(border.any(axis=1)) < len(border))


def _outlines_by_value(values: np.ndarray, path: Path) -> Iterator[Outline]:
    whole = Outline.around(values > 0)
    if whole is None:
        return
    values = values[whole.window]
    peak = int(values.max())
    if np.count_nonzero(values == peak) == whole.area:
        yield Outline(whole.top, whole.left, whole.pixels, peak)
        return
    rows, columns = np.nonzero(whole.pixels)
    drawn = values[rows, columns]
    order = np.argsort(drawn, kind="stable")
    distinct, starts = np.unique(drawn[order], return_index=True)
    if len(distinct) > MOST_VALUES:
        raise NotAMask(path, f"has {len(distinct):,} different values, so it is a picture and not a mask")
    boxes = [
        edge.reduceat(axis[order], starts).tolist() for axis in (rows, columns) for edge in (np.minimum, np.maximum)
    ]
    for value, top, bottom, left, right in zip(distinct.tolist(), *boxes, strict=True):
        yield Outline(whole.top + top, whole.left + left, values[top : bottom + 1, left : right + 1] == value, value)


def _whole_numbers(stored: np.ndarray, path: Path) -> np.ndarray:
    if stored.dtype.kind == "b":
        return stored.astype(np.uint8)
    if stored.dtype.kind == "u":
        return stored
    if stored.dtype.kind not in "if" or not np.isfinite(stored).all() or stored.min() < 0 or stored.max() >= 1 << 31:
        raise NotAMask(path, "has negative, huge or undefined values, which a mask cannot have")
    if stored.dtype.kind == "f" and stored.max() <= 1 and (stored != stored.round()).any():
        return np.where(stored >= 0.5, WHITE, 0).astype(np.uint8)
    return stored.round().astype(np.uint32)


def _without_alpha(planes: np.ndarray) -> np.ndarray:
    if planes.shape[2] not in (2, 4):
        return planes[..., :3]
    colour, alpha = planes[..., :-1], planes[..., -1:]
    if alpha.min() == alpha.max():
        is_clear_sheet = not alpha.any() and (colour == colour[0, 0]).all()
        return alpha if is_clear_sheet else colour
    visible = alpha > alpha.max() // 2
    return colour * visible if (colour * visible).any() else alpha


def _as_values(planes: np.ndarray) -> np.ndarray:
    if planes.shape[2] == 1:
        return planes[..., 0]
    red, green, blue = (planes[..., channel].astype(np.int64) for channel in range(3))
    return np.where((red == green) & (green == blue), red, COLOUR + (red << 16 | green << 8 | blue))


def _is_soft(values: np.ndarray, peak: int) -> bool:
    """Whether most values are those of a blurred edge, which form no patches of their own as labels do."""
    top = values.max()
    if WHITE < peak < 60000 or np.count_nonzero(values == top) == np.count_nonzero(values):
        return False
    distinct, counts = np.unique(values[values > 0], return_counts=True)
    if peak < 100 and len(distinct) <= 8:
        return False
    inner = values[:-1, :-1]
    solid = inner[(inner > 0) & (inner == values[1:, :-1]) & (inner == values[:-1, 1:])]
    if len(distinct) > 1 and distinct[-2] < top // 2 and 2 * np.count_nonzero(solid < top) > counts[:-1].sum():
        return False  # Class numbers, with a far higher value for the pixels to ignore.
    thin = distinct[np.bincount(np.searchsorted(distinct, solid), minlength=len(distinct)) <= 0.2 * counts]
    mostly_thin = len(thin) >= len(distinct) / 2
    if len(distinct) <= 8 and np.diff(distinct, prepend=0).min() > LEVEL_STEP:
        # A class may be thin too, as a vessel or a speck is, but it does not line the brightest patch.
        return bool(mostly_thin and np.isin(_just_outside(values, top), thin).mean() >= 0.25)
    one_plateau = len(distinct) > 8 and counts[-1] > counts[len(distinct) // 2 :].sum() / 2 and peak in (WHITE, 65535)
    return bool(one_plateau or mostly_thin)


def _just_outside(values: np.ndarray, value: int) -> np.ndarray:
    """The values of the pixels that share a side with a patch of `value`."""
    patch = (values == value).view(np.uint8)
    return values[cv2.dilate(patch, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > patch]


def _cut_at_half(planes: np.ndarray, path: Path) -> np.ndarray:
    """Exact values from a mask with soft edges or JPEG noise. Each shape ends where it falls to half its level."""
    planes = np.ascontiguousarray(planes)
    brightness = reduce(np.maximum, cv2.split(planes))
    smooth = np.atleast_3d(cv2.medianBlur(planes, 3))
    spread = reduce(np.maximum, cv2.split(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))))
    flat = (spread <= 12) & (brightness > LEVEL_STEP * 1.5)
    snapped = _as_values(_ON_A_LEVEL[smooth[flat].astype(np.intp)][None])[0]
    levels = _plateaus(snapped)
    # A drawn plateau sits on a few exact values; the smooth parts of a photograph drift through many.
    commonest = np.sort(np.bincount(brightness[flat], minlength=256))[-6:].sum()
    drifting = len(snapped) > 0.02 * brightness.size and commonest < 0.5 * len(snapped)
    several = not drifting and 1 < len(levels) <= 8
    if several and len(snapped) > 0.2 * np.count_nonzero(brightness > LEVEL_STEP * 1.5):
        return _nearest_plateau(brightness, flat, snapped, levels)
    if _is_picture(brightness, drifting):
        raise NotAMask(path, "has many shades and no clear shapes, so it is a picture and not a mask")
    # Where there is no one plateau, as in a map of probabilities, the full value is white.
    plateau, value = (int(np.median(brightness[flat])), levels[0]) if len(levels) == 1 else (WHITE, np.uint8(WHITE))
    return without_small_components(brightness > plateau // 2) * value


def _is_picture(brightness: np.ndarray, drifting: bool) -> bool:
    """Whether there are too many middle shades for a mask, which has them only along its edges."""
    peak = int(brightness.max())
    lit, bright = (np.count_nonzero(brightness > int(share * peak)) / brightness.size for share in (0.15, 0.7))
    return bool((drifting and lit > 0.5) or lit - bright > max(0.04, min(0.3, 3 * float(bright))))


def _plateaus(snapped: np.ndarray) -> np.ndarray:
    """The levels that many flat pixels lie on, less those that are next to a commoner level."""
    levels, counts = np.unique(snapped, return_counts=True)
    order = np.argsort(-counts)[: np.count_nonzero(counts >= max(4, 0.01 * len(snapped)))]
    levels = levels[order]
    wide = levels.astype(np.int64)[:, None]
    channels = np.where(wide >= COLOUR, wide >> np.array([16, 8, 0]) & 255, wide)
    close = np.abs(channels[:, None] - channels).max(axis=2, initial=0) < 1.5 * LEVEL_STEP
    return levels[~np.tril(close, -1).any(axis=1)]


def _nearest_plateau(brightness: np.ndarray, flat: np.ndarray, snapped: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Give each soft pixel the level of the nearest flat one, so that a white lesion's edge is not a grey class."""
    seeds = np.zeros(flat.shape, np.int64)
    seeds[flat] = np.where(np.isin(snapped, levels), snapped, 0)
    _, nearest = cv2.distanceTransformWithLabels(
        (seeds == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    values, plateau = (plane[seeds > 0][nearest - 1] for plane in (seeds, brightness))
    return without_small_components(brightness > plateau // 2) * values


@dataclass(frozen=True, slots=True)
class Layer:
    """What one file marks on one frame.

    In a `drawn` layer, such as one of polygons, each region is one lesion. A layer from a mask file has `size` pixels,
    is a `deep_picture` if the file is a 16-bit PNG or TIFF, and has `names` for its values if the file gives them.
    """

    path: Path
    regions: tuple[MaskRegion, ...]
    drawn: bool = False
    deep_picture: bool = False
    size: int = 0
    names: Mapping[int, str] = field(default_factory=dict)
