"""Knowing again the pictures that a model was trained or chosen on, even recompressed or rescaled.

A digest is the signs of 256 fixed random sums over a thumbnail's detail. The share of signs on which two digests differ
estimates the angle between the thumbnails. Digests are stored in models, so the recipe must never change.
"""

import hashlib
from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

BITS = 256
SIDE = 32
SAMPLES = 8  # along each side of a thumbnail's pixel, so that the cost does not grow with the picture
STRONG_DETAIL = 6  # grey levels; capped there, so that a scanner's frame and text do not outweigh the tissue
LEAST_DETAIL = 0.1
# Copies differ in about 10 bits, and unrelated pictures in about 128.
MOST_DIFFERING_BITS = 32


def perceptual_hash(image: np.ndarray) -> str:
    """32 bytes in hexadecimal, for an H x W x 3 uint8 picture."""
    sampled = cv2.resize(np.asarray(image), (SIDE * SAMPLES,) * 2, interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (9, 9), 1)
    if detail.std() < LEAST_DETAIL:
        # All flat pictures look alike, so only the very same one is known again.
        return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()
    sums = np.einsum("bp,p->b", _weights(), np.tanh(detail.ravel() / STRONG_DETAIL))
    return np.packbits(sums > 0).tobytes().hex()


class HashIndex:
    """`digest in seen` says whether one of `digests` is of the same picture. Those of another length are ignored."""

    def __init__(self, digests: Iterable[str]) -> None:
        known = bytes.fromhex("".join(digest for digest in digests if len(digest) == BITS // 4))
        self._words = np.frombuffer(known, np.uint64).reshape(-1, BITS // 64).T.copy()

    def __len__(self) -> int:
        return self._words.shape[1]

    def __contains__(self, digest: str) -> bool:
        words = np.frombuffer(bytes.fromhex(digest), np.uint64)
        # Half of the bits are enough to rule out nearly every picture.
        first_half = np.bitwise_count(self._words[0] ^ words[0]) + np.bitwise_count(self._words[1] ^ words[1])
        near = self._words[:, np.flatnonzero(first_half <= MOST_DIFFERING_BITS)]
        return bool((np.bitwise_count(near ^ words[:, None]).sum(axis=0) <= MOST_DIFFERING_BITS).any())


@cache
def _weights() -> np.ndarray:
    """1 or -1. From a hash, since NumPy does not promise that a seed gives the same numbers for ever."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"mfseg").digest(BITS * SIDE**2 // 8), np.uint8))
    return bits.reshape(BITS, -1).astype(np.float32) * 2 - 1
