"""Masks in NumPy files."""

import numpy as np
import pytest
from data.making import box, disc

from mfseg.data.masks.values import read_mask
from mfseg.errors import InputError

LABELS = disc() + 2 * box(30, 4)
ONE_HOT = np.eye(3, dtype=np.float32)[LABELS]


@pytest.mark.parametrize(
    "array",
    [
        LABELS,
        LABELS.astype(">i2"),
        np.asfortranarray(LABELS),
        LABELS[None],
        LABELS[..., None],
        LABELS[None, None],
        ONE_HOT,
        ONE_HOT.transpose(2, 0, 1),
    ],
)
def test_label_arrays_are_read_row_by_row(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "b.npz", image=np.zeros(3), labels=array)
    for name in ("a.npy", "b.npz"):
        assert np.array_equal(read_mask(tmp_path / name), LABELS[None, ..., None])


def test_what_is_not_a_label_array_is_refused_with_its_cause(tmp_path):
    np.save(tmp_path / "a_seg.npy", {"masks": LABELS})
    np.savez(tmp_path / "two.npz", LABELS, LABELS)
    np.save(tmp_path / "row.npy", LABELS[0])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "row.npy").read_bytes()[:20])
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u1", "fortran_order": False, "shape": (10**6, 10**6)})
    causes = {"a_seg.npy": "Cellpose", "two.npz": "arr_0, arr_1", "row.npy": "not a mask", "cut.npy": "not a readable"}
    for name, cause in (causes | {"huge.npy": "over the limit"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_mask(tmp_path / name)
