import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from reading.samples import SHAPE, blob, dicom

from mfseg.reading import read
from mfseg.reading.display import value_range

DIM = (100 + 300 * blob() + np.random.default_rng(0).integers(0, 20, SHAPE)).astype(np.uint16)
SAVERS = {
    "png": cv2.imwrite,
    "pgm": cv2.imwrite,
    "colour.png": lambda path, values: cv2.imwrite(path, np.dstack([values, values // 2, DIM])),
    "tif": tifffile.imwrite,
    "float.tif": lambda path, values: tifffile.imwrite(path, values / 1000),
    "signed.tif": lambda path, values: tifffile.imwrite(path, values.astype(np.int32) - 200),
    "channels.tif": lambda path, values: tifffile.imwrite(path, np.stack([DIM, values]), imagej=True),
    "nii": lambda path, values: nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), path),
    "dcm": lambda path, values: dicom(path, [values]),
}


@pytest.mark.parametrize("suffix", SAVERS)
@pytest.mark.parametrize("level", [65535, 600, 0], ids=["hot", "warm", "dead"])
def test_outlying_pixels_change_no_other_pixel(tmp_path, suffix, level):
    is_outlier = np.zeros(SHAPE, bool)
    is_outlier[0, 0] = is_outlier[30:32, 10:12] = is_outlier[40, ::9] = True
    shown = []
    for values in (DIM, np.where(is_outlier, level, DIM)):
        SAVERS[suffix](path := tmp_path / f"a.{suffix}", values)
        shown.append(read(path)[0][~is_outlier])
    assert np.array_equal(*shown) and shown[0].max() > 200


def test_a_clean_picture_keeps_its_whole_range():
    assert value_range(DIM) == (100, 419)


def test_a_small_bright_object_is_no_outlier():
    values = DIM.copy()
    values[30:33, 10:13] = 9000
    assert value_range(values) == (100, 9000)
