import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reading.samples import SHAPE, dicom, region
from scipy.spatial.distance import pdist
from skimage.draw import ellipse
from skimage.measure import perimeter_crofton, regionprops

from mfseg.errors import MfsegError
from mfseg.measuring.sizes import measure, spacing_at
from mfseg.outlines import Outline, Outlines
from mfseg.reading import read
from mfseg.storage.results_tables import LESIONS

BLANK = np.zeros((*SHAPE, 3), np.uint8)
masks = arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))).filter(np.any)
spacings = st.tuples(st.floats(0.05, 2), st.floats(0.05, 2))


def block(top, left, height, width):
    return Outline(top, left, np.ones((height, width), bool))


def measured(outline, image=BLANK, spacing_mm=None):
    (lesion,) = measure(Outlines(image.shape[:2], [outline]), image, spacing_mm)
    return lesion


def frame_with(tmp_path, *regions):
    return read(dicom(tmp_path / "a.dcm", [BLANK], SequenceOfUltrasoundRegions=list(regions)))[0]


def test_unequal_spacing(tmp_path):
    lesion = measured(block(5, 7, 10, 10), frame_with(tmp_path, region(0, 0, 47, 79, 0.1, 0.3)))
    assert (lesion.height, lesion.width, lesion.area, lesion.height_over_width) == pytest.approx((1, 3, 3, 1 / 3))
    assert (lesion.unit, lesion.box, lesion.label, lesion.score) == ("mm", (5, 7, 15, 17), 1, 1)


def test_each_pane_has_its_own_scale_and_none_holds_across_the_border(tmp_path):
    frame = frame_with(tmp_path, region(0, 0, 47, 39, 0.1), region(0, 40, 47, 79, 0.2))
    disc = np.hypot(*np.mgrid[-9.5:10, -9.5:10]) <= 10
    lesions = [measured(Outline(9, left, disc), frame) for left in (20, 40, 21)]
    assert [lesion.unit for lesion in lesions] == ["mm", "mm", "px"]
    for size in ("longest_diameter", "perpendicular_diameter", "width"):
        assert [getattr(lesion, size) for lesion in lesions] == pytest.approx([2, 4, 20])


def test_no_millimetres_in_a_trace_an_inset_or_the_margin(tmp_path):
    spectrum = region(30, 0, 47, 79, 5, RegionSpatialFormat=3, PhysicalUnitsXDirection=4, PhysicalUnitsYDirection=7)
    flow_box, inset = region(5, 5, 15, 15, 0.1, RegionDataType=2), region(0, 50, 15, 69, 0.05)
    frame = frame_with(tmp_path, spectrum, region(0, 0, 29, 69, 0.1), flow_box, inset)
    assert spacing_at(frame, block(10, 10, 10, 10)) == pytest.approx((0.1, 0.1))
    for top, left in [(35, 10), (27, 10), (5, 55), (20, 67)]:
        assert spacing_at(frame, block(top, left, 5, 5)) is None


def test_a_given_spacing_outranks_the_files(tmp_path):
    frame = frame_with(tmp_path, region(0, 0, 47, 79, 0.1))
    assert measured(block(0, 0, 2, 3), frame, (2, 5)).area == 60
    with pytest.raises(MfsegError, match="positive"):
        measured(block(0, 0, 2, 3), frame, (0, 1))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 20), (20, 1)])
def test_a_line_is_one_pixel_across(height, width):
    lesion = measured(block(0, 0, height, width))
    assert (lesion.longest_diameter, lesion.perpendicular_diameter, lesion.unit) == (max(height, width), 1, "px")


@given(st.floats(30, 60), st.floats(0.4, 0.9), st.floats(0, math.pi), st.sampled_from([1, 2]))
def test_an_ellipse_has_its_axes_at_any_tilt_and_spacing(major, ratio, tilt, row_step):
    minor = major * ratio
    mask = np.zeros((130, 130), bool)
    mask[ellipse(64.3, 65.1, minor, major, rotation=tilt)] = True
    lesion = measured(Outline.around(mask[::row_step].copy()), spacing_mm=(row_step, 1))
    ramanujans_perimeter = math.pi * (3 * (major + minor) - math.sqrt((3 * major + minor) * (major + 3 * minor)))
    assert lesion.longest_diameter == pytest.approx(2 * major, abs=1.5 * row_step)
    assert lesion.perpendicular_diameter == pytest.approx(2 * minor, abs=1.5 * row_step)
    assert lesion.circularity == pytest.approx(4 * math.pi**2 * major * minor / ramanujans_perimeter**2, rel=0.08)


@given(masks, spacings)
def test_any_mask_agrees_with_scikit_image_and_with_brute_force(mask, spacing):
    lesion = measured(Outline.around(mask), spacing_mm=spacing)
    (reference,) = regionprops(mask.astype(int), spacing=spacing)
    assert (lesion.area, lesion.box) == (pytest.approx(reference.area), reference.bbox)
    farthest_centres = pdist(np.argwhere(mask) * spacing).max(initial=0)
    assert lesion.longest_diameter == pytest.approx(max(farthest_centres, lesion.height, lesion.width))
    assert 0 < lesion.perpendicular_diameter <= lesion.longest_diameter
    circularity = 4 * math.pi * mask.sum() / perimeter_crofton(np.pad(mask, 1), directions=4) ** 2
    assert measured(Outline.around(mask)).circularity == pytest.approx(min(1, circularity))


def test_a_table_from_before_a_measurement_was_added_is_still_read(tmp_path):
    earlier = [column for column in LESIONS.columns if column != "circularity"]
    (tmp_path / "lesions.csv").write_text(f"{','.join(earlier)}\n{','.join(earlier)}\n")
    assert LESIONS.read(tmp_path) == [dict(zip(earlier, earlier, strict=True)) | {"circularity": ""}]
