import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from reading.samples import dicom, encoded, picture, region

from mfseg.reading import find_images, read, tissue_window

WHOLE, TISSUE = np.s_[0:48, 0:80], np.s_[4:40, 10:70]


@pytest.fixture
def scan(tmp_path):
    return read(dicom(tmp_path / "a.dcm", [picture()], SequenceOfUltrasoundRegions=[region(4, 10, 39, 69, 0.1)]))


def test_copies_keep_their_regions(scan):
    frame = scan[0]
    for other in (frame.copy(), copy.copy(frame), copy.deepcopy(frame), pickle.loads(pickle.dumps(frame))):
        assert tissue_window(other) == TISSUE
        assert np.array_equal(other, frame)
        assert not np.shares_memory(other, frame)


def test_derived_arrays_have_no_stale_regions(scan):
    frame = scan[0]
    for other in (frame[::-1], frame[:, ::-1].copy(), frame // 2, np.roll(frame, 9, 1), np.array(frame)):
        assert tissue_window(other) == WHOLE
    assert tissue_window(frame[:20]) == np.s_[0:20, 0:80]
    assert isinstance(frame.mean(), float)


def test_drawing_on_a_frame_does_not_change_the_scan(scan):
    scan[0][:] = 0
    assert np.array_equal(scan[0], picture())
    with pytest.raises(IndexError):
        scan[1]


def test_finding_images_among_clutter(tmp_path):
    wanted = ["1.2.840.113619.2", "b/IM1", "b/c.nii.gz", "b/empty.JPG", "z"]
    clutter = [".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "README", "a.png.bak", "__MACOSX/a.png", ".git/a.png"]
    for name in wanted + clutter:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(picture(), "PNG") if "a.png" in name or name == "z" else b"")
    for name in [*wanted[:2], "DICOMDIR"]:
        dicom(tmp_path / name, [picture()])
    assert find_images(tmp_path) == [tmp_path / name for name in wanted]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_are_followed_but_not_in_circles(tmp_path):
    dicom(tmp_path / "elsewhere/IM1", [picture()])
    (root := tmp_path / "root").mkdir()
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "circle").symlink_to(root)
    os.mkfifo(root / "pipe")
    assert find_images(root) == [root / "linked/IM1"]


def test_a_jpeg_loads_no_heavy_library(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(encoded(picture()))
    code = "import sys, mfseg, mfseg.inference.batch; mfseg.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    heavy = {"torch", "monai", "mlflow", "pydicom", "highdicom", "nibabel", "itk", "scipy", "skimage", "tifffile"}
    assert not heavy & set(loaded.split())
