"""Near-duplicates: a picture cropped, rescaled, turned, mirrored, recompressed or written on, or a video's next frame.

Each thumbnail is described by its strongest blobs. Blobs that look alike are found in a k-d forest, and only two
pictures whose blobs agree on one alignment are compared, so the work grows with n log n.
"""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mfseg.data.splitting.blobs import BLOBS, Blobs, blobs_of, content_of, steps_of
from mfseg.data.thumbnails import SIZE
from mfseg.reading.threads import in_threads

NEIGHBOURS = 4
LEAST_AGREEING = 3
CANDIDATES = 3
TILES = 6
# The middle tile's correlation. Text or a shared frame round the picture sways only a few tiles either way.
LEAST_LIKENESS = 0.5
# A round mole fits many another at some angle, so a pair that has to be turned must be more alike.
LEAST_TURNED_LIKENESS = 0.7
MOST_UPRIGHT_TILT = np.tan(np.radians(10))
# Above this, a pair that falls short may only be badly aligned.
WORTH_REFINING = 0.1
LEAST_OVERLAP = 0.35
LEAST_DETAIL = 0.3


class _Candidate(NamedTuple):
    one: int
    other: int
    warp: np.ndarray


def find_copies(thumbnails: Sequence[np.ndarray], files: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of indices that link up each set of copies. Frames of one file are not compared with each other."""
    firsts: dict[bytes, int] = {}
    pairs = [(firsts.setdefault(_digest(small), index), index) for index, small in enumerate(thumbnails)]
    distinct = list(firsts.values())
    smalls = [thumbnails[index] for index in distinct]
    numbers: dict[Hashable, int] = {}
    owners = np.array([numbers.setdefault(files[index], len(numbers)) for index in distinct])
    candidates = list(_candidates(list(in_threads(blobs_of, smalls)), owners))
    scores = in_threads(lambda pair: likeness(smalls[pair.one], smalls[pair.other], pair.warp), candidates)
    for candidate, score in zip(candidates, scores, strict=True):
        if score >= _least_likeness(candidate.warp):
            pairs.append((distinct[candidate.one], distinct[candidate.other]))
    return [(one, other) for one, other in pairs if files[one] != files[other]]


def _digest(small: np.ndarray) -> bytes:
    """A hash of the pixels that flips and quarter turns do not change."""
    views = (cv2.flip(side, code) for side in (small, cv2.transpose(small)) for code in (0, 1, -1))
    return hashlib.sha256(min(view.tobytes() for view in (small, small.T, *views))).digest()


def _candidates(blobs: Sequence[Blobs], owners: np.ndarray) -> Iterator[_Candidate]:
    looks = np.concatenate([each.looks for each in blobs])
    if len(looks) <= NEIGHBOURS:
        return
    places = np.concatenate([each.places for each in blobs])
    axes = np.concatenate([each.axes for each in blobs])
    picture = np.repeat(np.arange(len(blobs)), [len(each.looks) for each in blobs])
    cv2.setRNGSeed(0)  # The forest's splits are random.
    forest = cv2.flann.Index(looks, {"algorithm": 1, "trees": 2})
    nearest = forest.knnSearch(looks, NEIGHBOURS + 1, params={"checks": 48})[0].astype(np.intp)
    mine, theirs = np.repeat(np.arange(len(looks)), NEIGHBOURS + 1), nearest.ravel()
    keep = (theirs >= 0) & (owners[picture[mine]] != owners[picture[theirs]])
    links = np.unique(np.minimum(mine, theirs)[keep] * len(looks) + np.maximum(mine, theirs)[keep])
    mine, theirs = np.divmod(links, len(looks))
    pair = picture[mine] * len(blobs) + picture[theirs]
    order = np.argsort(pair, kind="stable")
    _, starts, counts = np.unique(pair[order], return_index=True, return_counts=True)
    tried = np.zeros(len(blobs), int)
    for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= LEAST_AGREEING)]:
        members = order[starts[index] : starts[index] + counts[index]]
        one, other = int(picture[mine[members[0]]]), int(picture[theirs[members[0]]])
        if min(tried[one], tried[other]) < CANDIDATES:
            a, b = mine[members[: 2 * BLOBS]], theirs[members[: 2 * BLOBS]]
            warp = _alignment(places[a], places[b], axes[b] @ np.linalg.inv(axes[a]))
            if warp is not None:
                tried[[one, other]] += 1
                yield _Candidate(one, other, warp)


def _alignment(mine: np.ndarray, theirs: np.ndarray, proposed: np.ndarray) -> np.ndarray | None:
    """Find the 2 x 3 map from one thumbnail to the other that most of the matched blobs agree on.

    Each match proposes a 2 x 2 matrix, from the two blobs' sizes and directions.
    """
    steps = (mine[None] - mine[:, None]) @ proposed.swapaxes(1, 2)
    misses = np.linalg.norm(steps - (theirs[None] - theirs[:, None]), axis=2)
    directions = proposed.reshape(-1, 4) / np.linalg.norm(proposed, axis=(1, 2))[:, None]
    agree = (misses < 3 + 0.3 * np.linalg.norm(steps, axis=2)) & (directions @ directions.T > 0.8)
    agreeing = agree[agree.sum(axis=1).argmax()]
    if np.count_nonzero(agreeing) < LEAST_AGREEING:
        return None
    source, target = mine[agreeing], theirs[agreeing]
    centred = source - source.mean(axis=0)
    # Least squares, leaning on the proposals where the blobs lie too close together to tell.
    linear = (target.T @ centred + 30 * proposed[agreeing].mean(axis=0)) @ np.linalg.inv(
        centred.T @ centred + 30 * np.eye(2)
    )
    return np.column_stack([linear, target.mean(axis=0) - linear @ source.mean(axis=0)]).astype(np.float32)


def _least_likeness(warp: np.ndarray) -> float:
    (xx, xy, _), (yx, yy, _) = np.abs(warp)
    return LEAST_LIKENESS if xy + yx <= MOST_UPRIGHT_TILT * (xx + yy) else LEAST_TURNED_LIKENESS


def likeness(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """From -1 to 1: how alike the fine structure is where the two overlap, given a rough map from `one` to `other`."""
    least = _least_likeness(warp)
    if abs(np.linalg.det(warp[:, :2])) < 1:
        one, other, warp = other, one, cv2.invertAffineTransform(warp)
    score = _aligned_likeness(one, other, warp)
    if WORTH_REFINING < score < least:
        steps = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 2e-3)
        try:
            _, warp = cv2.findTransformECC(_detail(one), _detail(other), warp.copy(), cv2.MOTION_AFFINE, steps)
        except cv2.error:  # Its way of saying that the two do not line up.
            return score
        return max(score, _aligned_likeness(one, other, warp))
    return score


def _detail(small: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Keep the structure that is finer than the anatomy that scans share, and coarser than noise.

    Pixels of no weight are left out of the blurs, so that their border does not count as structure.
    """
    weight = np.ones(small.shape, np.float32) if weight is None else weight
    both = cv2.merge([small * weight, weight])
    fine, coarse = (cv2.GaussianBlur(both, (size, size), sigma) for size, sigma in ((5, 1), (15, 3)))
    return (fine[..., 0] / (fine[..., 1] + 1e-6) - coarse[..., 0] / (coarse[..., 1] + 1e-6)) * weight


def _aligned_likeness(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """Lay `other` on `one` and compare them. `one` must be the wider view, since enlarging would blur `other`."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    overlap = cv2.warpAffine(np.ones_like(other), warp, (SIZE, SIZE), flags=flags)
    if np.count_nonzero(overlap) < LEAST_OVERLAP * SIZE**2:
        return 0.0
    left, top, width, height = cv2.boundingRect(overlap)
    window = np.s_[top : top + height, left : left + width]
    moved = cv2.warpAffine(other, warp, (SIZE, SIZE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    content = (overlap > 0) & content_of(one) & content_of(moved)
    tiles = _tile_correlations(one[window], moved[window], content[window])
    if len(tiles) >= TILES**2 / 3:
        return float(np.median(tiles))
    if np.count_nonzero(steps_of(one[window])) < LEAST_DETAIL * width * height:
        return 0.0  # Any plain disc or box can be laid on any other.
    # Sparse shapes on black, as in microscopy: all of it is surround, so nearly every tile has to agree.
    tiles = _tile_correlations(one[window], moved[window], overlap[window] > 0)
    return float(np.quantile(tiles, 0.1)) if len(tiles) >= TILES**2 / 2 else 0.0


def _tile_correlations(one: np.ndarray, other: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Correlate the two pictures' detail in each tile that lies mostly in `where` and is not blank."""
    weight = where.astype(np.float32)
    a, b = _detail(one, weight), _detail(other, weight)
    means = cv2.resize(cv2.merge([a * b, a * a, b * b, weight]), (TILES, TILES), interpolation=cv2.INTER_AREA)
    ab, aa, bb, share = means.reshape(-1, 4).T
    return (ab / np.sqrt(aa * bb + 1e-6))[(share > 0.5) & (np.maximum(aa, bb) > 0.1)]
