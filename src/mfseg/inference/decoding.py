"""From a network's outputs for one image to lesions at the picture's own size.

A network gives one of two things, told apart by the outputs' names:

- `logits`, classes x h x w: each connected part above 0 is a lesion, and its peak probability is its score;
- detections: for each of A anchors its `scores` (classes x A), `boxes` (4 x A: left, top, right, bottom as shares of
  the input's side) and `coefficients` (P x A), which weigh the `prototypes` (P x h x w) into its mask's logits.
"""

import math
from collections.abc import Collection, Iterator, Mapping

import cv2
import numpy as np

from mfseg.geometry import Placement
from mfseg.outlines import Outline, Outlines, pieces
from mfseg.storage.models import Decoding

MOST_DETECTIONS = 300
FAINT_DEPTH = 1.5  # logits below its peak, at which a lesion is outlined that nowhere reaches 0
SAME_BOX_IOU = 0.7
# A detection that shares this much of the smaller mask with a better one is the same lesion again.
SAME_MASK_SHARE = 0.5


def decode(outputs: Mapping[str, np.ndarray], placement: Placement, decoding: Decoding) -> Outlines:
    """The lesions whose scores count, best first."""
    if "logits" in outputs:
        lesions = _connected_parts(outputs["logits"], placement, decoding)
    else:
        lesions = _detections(placement, decoding, **outputs)
    return Outlines(placement.shape, sorted(filter(None, lesions), key=lambda lesion: -lesion.score))


def passing(scores: np.ndarray, decoding: Decoding) -> list[int]:
    """The places of the scores above the threshold; if none is, that of the best, if it is above the fallback."""
    above = np.flatnonzero(scores > decoding.threshold).tolist()
    return [int(scores.argmax())] if not above and scores.max(initial=0) > decoding.fallback else above


def can_decode(names: Collection[str]) -> bool:
    return "logits" in names or set(names) == {"scores", "boxes", "coefficients", "prototypes"}


def is_same_lesion(one: Outline, other: Outline) -> bool:
    return one.shared_area(other) >= SAME_MASK_SHARE * min(one.area, other.area)


def _connected_parts(logits: np.ndarray, placement: Placement, decoding: Decoding) -> Iterator[Outline | None]:
    parts, scores = [], []
    # With nothing above 0, a fallback under one half may still want the best guess, which is then cut below its peak.
    is_faint = decoding.fallback < 0.5 and (peak := float(logits.max())) <= 0
    lift = FAINT_DEPTH - peak if is_faint else 0
    logits = logits + lift if is_faint else logits
    for index, own in enumerate(logits):
        # Where classes compete, the strongest takes the cell.
        lead = own if len(logits) == 1 else own - np.delete(logits, index, axis=0).max(axis=0).clip(min=0)
        for cells in pieces(lead > 0, label=index + 1):
            parts.append((cells, lead))
            scores.append(1 / (1 + math.exp(min(lift - own[cells.window][cells.pixels].max(), 50))))
    counted = passing(np.array(scores), decoding._replace(threshold=1) if is_faint else decoding)
    return (placement.enlarge(*parts[kept], scores[kept]) for kept in counted)


def _detections(
    placement: Placement,
    decoding: Decoding,
    scores: np.ndarray,
    boxes: np.ndarray,
    coefficients: np.ndarray,
    prototypes: np.ndarray,
) -> Iterator[Outline | None]:
    grid, margin = prototypes.shape[1:], decoding.box_margin
    best = scores.max(axis=0)
    anchors = passing(best, decoding)
    corners = boxes[:, anchors].T * np.array(grid[::-1] * 2)
    sized = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    taken: list[Outline] = []
    for kept in cv2.dnn.NMSBoxes(sized.tolist(), best[anchors].tolist(), 0, SAME_BOX_IOU)[:MOST_DETECTIONS]:
        anchor = anchors[kept]
        left, top, right, bottom = corners[kept].tolist()
        (rows, below), (columns, beside) = _reach(top, bottom, grid[0], margin), _reach(left, right, grid[1], margin)
        mixed = np.einsum("p,phw->hw", coefficients[:, anchor], prototypes[:, rows, columns])
        # Fading out past the box, where cutting at it would leave a straight edge on a lesion that it fits tightly.
        beyond = np.minimum(below[:, None] ** 2 + beside**2, 1)
        logits = np.zeros(grid, np.float32)
        logits[rows, columns] = mixed - beyond**2 * (np.abs(mixed).max() + 1e-3)
        # A stray piece would add little area, but could double the lesion's diameter.
        parts = pieces(logits > 0, label=int(scores[:, anchor].argmax()) + 1)
        cells = max(parts, key=lambda part: part.area, default=None)
        if cells and not any(is_same_lesion(cells, other) for other in taken):
            taken.append(cells)
            yield placement.enlarge(cells, logits, float(best[anchor]))


def _reach(start: float, stop: float, cells: int, share: float) -> tuple[slice, np.ndarray]:
    """The cells that a mask may touch along one axis, and how far outside the box each is, in margins."""
    margin = share * (stop - start) + 1
    first = min(max(math.floor(start - margin - 0.5), 0), cells - 1)
    last = max(min(math.ceil(stop + margin + 0.5), cells), first + 1)
    centres = np.arange(first, last, dtype=np.float32) + 0.5
    return slice(first, last), np.maximum(np.maximum(start - centres, centres - stop), 0) / margin
