import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mfseg.data.phantoms import phantom
from mfseg.data.splitting.perceptual_hash import MOST_DIFFERING_BITS, HashIndex, perceptual_hash
from mfseg.reading import read


def scan(seed):
    return np.dstack([phantom(np.random.default_rng(seed), (120, 160))[0]] * 3)


def test_a_shrunk_jpeg_is_known_and_another_scan_is_not():
    shrunk = (cv2.resize(scan(seed), (110, 83), interpolation=cv2.INTER_AREA) for seed in range(10))
    seen = HashIndex(perceptual_hash(cv2.imdecode(cv2.imencode(".jpg", one)[1], cv2.IMREAD_COLOR)) for one in shrunk)
    assert [perceptual_hash(scan(seed)) in seen for seed in range(20)] == [True] * 10 + [False] * 10


def test_flat_pictures_are_known_only_exactly():
    black, grey = (np.full((40, 50, 3), level, np.uint8) for level in (0, 90))
    assert [perceptual_hash(one) in HashIndex([perceptual_hash(black)]) for one in (black, grey, scan(0))] == [
        True,
        False,
        False,
    ]


@given(st.permutations(range(256)), st.sampled_from([MOST_DIFFERING_BITS, MOST_DIFFERING_BITS + 1]))
def test_the_search_is_exact(order, differing):
    changed = sum(1 << bit for bit in order[:differing])
    assert (f"{changed:064x}" in HashIndex(["f" * 64, "0" * 64])) == (differing <= MOST_DIFFERING_BITS)


def test_the_recipe_is_that_of_stored_models():
    picture = np.dstack([np.arange(60 * 70).reshape(60, 70) ** 2 % 251] * 3).astype(np.uint8)
    assert perceptual_hash(picture) in HashIndex(["aa0ebdf7ddcfe1efffe8e355b03a375358bc4fece418eb7d3424651c3f0f6940"])


def test_originals_are_known_from_their_jpeg_copies(shared):
    originals = sorted((shared / "data/as_published/Dataset_BUSI_with_GT").glob("*/*).png"))
    copies = [shared / "data/busi" / one.parent.name / f"{one.stem}.jpg" for one in originals]
    seen = HashIndex(perceptual_hash(read(copy)[0]) for copy in copies[1:])
    assert [perceptual_hash(read(one)[0]) in seen for one in originals] == [False] + [True] * (len(copies) - 1)
