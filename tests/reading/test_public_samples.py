"""Files from scanners and public test suites, against answers that two other decoders agree on."""

import csv
import shutil

import numpy as np
import pytest

from mfseg.errors import InputError
from mfseg.measuring.sizes import measure
from mfseg.outlines import Outlines
from mfseg.reading import NotAnImage, find_images, read, tissue_window


def expected(shared, outcome):
    with (shared / "formats/expected.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] == outcome]
    assert rows
    return [(shared / "formats" / row["file"], row) for row in rows]


def test_every_readable_sample(shared, subtests):
    for path, row in expected(shared, "read"):
        with subtests.test(row["file"]):
            scan = read(path)
            frames = list(scan)
            height, width = int(row["height"]), int(row["width"])
            assert (len(frames), scan.shape) == (int(row["frames"]), (height, width))
            assert all(frame.shape == (height, width, 3) and frame.dtype == np.uint8 for frame in frames)
            assert all(frame.flags.c_contiguous and frame.flags.writeable for frame in frames)
            first = frames[0]
            if row["mean_r"]:
                means = [float(row[f"mean_{channel}"]) for channel in "rgb"]
                assert first.mean(axis=(0, 1)) == pytest.approx(means, abs=float(row["tolerance"]))
            if row["top_left_mean"]:
                corner = first[: height // 2, : width // 2].mean()
                assert corner == pytest.approx(float(row["top_left_mean"]), abs=float(row["tolerance"]))
            if row["row_mm"]:
                assert scan.spacing_mm == pytest.approx((float(row["row_mm"]), float(row["col_mm"])), rel=1e-3)
            else:
                assert scan.spacing_mm is None
            if path.name.startswith("SC_") and scan.shape == (100, 100):
                assert np.abs(first[[5, 25, 45], 50] - 255 * np.eye(3)).max() <= 6
            assert bool(scan.warnings) == (path.stem == "examples_ybr_color")


def test_broken_samples_are_refused_with_their_cause(shared):
    causes = {"no_meta": "not readable DICOM", "MR_truncated": "cut short.*8,130 of 8,192"}
    for path, _ in expected(shared, "refuse"):
        with pytest.raises(InputError, match=f"{path.name}: .*{causes[path.stem]}") as raised:
            read(path)
        assert not isinstance(raised.value, NotAnImage)


def test_samples_without_pixels_are_not_images(shared):
    for path, _ in expected(shared, "skip"):
        with pytest.raises(NotAnImage):
            read(path)


def test_dicom_without_preamble_or_suffix_is_found(shared, tmp_path):
    shutil.copy(shared / "formats/dicom/CR-MONO1-10-chest.dcm", tmp_path / "IM1")
    assert find_images(tmp_path) == [tmp_path / "IM1"]
    assert read(tmp_path / "IM1").shape == (440, 440)


def test_the_tissue_window_leaves_out_text_and_the_trace(shared):
    assert tissue_window(read(shared / "formats/dicom/OBXXXX1A.dcm")[0]) == np.s_[60:519, 120:800]
    assert tissue_window(read(shared / "formats/dicom/gdcm-US-ALOKA-16.dcm")[0]) == np.s_[24:416, 32:640]


@pytest.mark.parametrize(
    ("name", "start", "end", "millimetres"),
    [
        ("OBXXXX1A", (460, 291), (499, 302), 10.6),
        ("examples_palette", (460, 291), (499, 302), 10.6),
        ("JPGLosslessP14SV1_1s_1f_8b", (629, 319), (689, 435), 33.3),
    ],
)
def test_a_mask_between_the_calipers_measures_what_the_scanner_did(shared, name, start, end, millimetres):
    frame = read(shared / f"formats/dicom/{name}.dcm")[0]
    columns, rows = np.linspace(start, end, 500).round().astype(int).T
    mask = np.zeros(frame.shape[:2], np.uint8)
    mask[rows, columns] = 1
    (lesion,) = measure(Outlines.from_class_map(mask), frame)
    assert (round(lesion.longest_diameter, 1), lesion.unit) == (millimetres, "mm")
