"""What a mask's header says: where it lies, and what its segments are called."""

import nibabel
import nrrd
import numpy as np
import pytest
from data.making import box, save, texture

from mfseg.data import find_dataset, read_predictions
from mfseg.errors import InputError

LESION, CYST = box(8, 50, 12, 18), box(30, 4, 10, 10)
PLACED = np.array([[-0.5, 0, 0, 30], [0, -0.25, 0, -12], [0, 0, 1, 7], [0, 0, 0, 1]])
AT_ORIGIN = np.diag([-1.0, -1, 1, 1])


def save_nifti(path, pixels, affine):
    nibabel.save(nibabel.Nifti1Image(pixels.T[..., None].astype(np.uint8), affine), path)


def grid(top, left, row_step=1, column_step=1):
    """From a mask's voxels to those of its image."""
    return np.array([[column_step, 0, 0, left], [0, row_step, 0, top], [0, 0, 1, 0], [0, 0, 0, 1]])


def save_image(root, affine):
    if affine is PLACED:
        save_nifti(root / "a.nii", texture(0), affine)
    else:
        save(root / "a.png", texture(0))


@pytest.mark.parametrize("affine", [PLACED, AT_ORIGIN], ids=["volume", "png"])
@pytest.mark.parametrize(
    ("stored", "mapping"),
    [
        (LESION[4:28, 36:76], grid(4, 36)),
        (LESION[8:20, 50:68], grid(8, 50)),
        (LESION[27:3:-1, 36:76], grid(27, 36, -1)),
        (LESION[::-1], grid(47, 0, -1)),
        (LESION[::2, ::2], grid(0.5, 0.5, 2, 2)),
        (LESION[4:28:2, 36:76], grid(4.5, 36, 2)),
        (np.pad(LESION, 5), grid(-5, -5)),
        (LESION[4:28, 36:76].T, grid(4, 36)[:, [1, 0, 2, 3]]),
    ],
    ids=["half-size crop", "tight crop", "flipped crop", "flipped", "coarser", "coarser crop", "padded", "swapped"],
)
def test_a_mask_is_put_where_its_header_says(tmp_path, affine, stored, mapping):
    save_image(tmp_path, affine)
    save_nifti(tmp_path / "a_mask.nii", stored, affine @ mapping)
    dataset = find_dataset(tmp_path)
    assert np.array_equal(dataset.outlines(dataset.cases[0]).class_map(), LESION)
    assert dataset.problems == []


@pytest.mark.parametrize(
    ("stored", "affine"),
    [
        (LESION, np.eye(4)),
        (LESION, np.diag([-0.5, -0.25, 1, 1])),
        (LESION[:24, :70], PLACED),
        (np.roll(LESION, -6, axis=1), PLACED @ grid(0, 6)),
    ],
    ids=["default header", "default origin", "crop at the corner", "shifted"],
)
def test_a_header_is_believed_unless_it_was_left_at_its_default(tmp_path, stored, affine):
    save_image(tmp_path, PLACED)
    save_nifti(tmp_path / "a_mask.nii", stored, affine)
    dataset = find_dataset(tmp_path)
    assert np.array_equal(dataset.outlines(dataset.cases[0]).class_map(), LESION)


def test_a_mask_that_its_header_puts_off_the_image_is_not_stretched(tmp_path):
    save_image(tmp_path, PLACED)
    save_nifti(tmp_path / "a_mask.nii", LESION[4:28, 36:76], PLACED @ grid(400, 36))
    with pytest.raises(InputError, match="its header does not place it on that image"):
        find_dataset(tmp_path)


def save_segments(root, number, *segments, layered=False):
    header = {"space": "left-posterior-superior", "space directions": np.eye(3), "space origin": np.zeros(3)}
    planes = []
    for index, (name, pixels) in enumerate(segments):
        value = 1 if layered else index + 1
        planes.append(pixels.T[..., None] * np.uint8(value))
        fields = {"ID": f"S{index}", "Name": name, "LabelValue": value, "Layer": index * layered}
        header |= {f"Segment{index}_{key}": str(text) for key, text in fields.items()}
    if layered:
        header |= {"space directions": np.vstack([[np.nan] * 3, np.eye(3)]), "kinds": ["list", *["domain"] * 3]}
    save(root / f"{number}.png", texture(number))
    nrrd.write(str(root / f"{number}.seg.nrrd"), np.stack(planes) if layered else sum(planes), header)


@pytest.mark.parametrize(
    ("options", "class_names", "nodule", "cyst"),
    [
        ({}, ("cyst", "nodule"), 2, 1),
        ({"classes": "nodule,cyst"}, ("nodule", "cyst"), 1, 2),
        ({"classes": "1=nodule,2=cyst"}, ("nodule", "cyst"), 1, 2),
        ({"classes": "nodule"}, ("nodule",), 1, 0),
        ({"mask_values": "binary"}, ("lesion",), 1, 1),
    ],
)
def test_slicer_segments_go_by_name_and_not_by_value(tmp_path, options, class_names, nodule, cyst):
    save_segments(tmp_path, 0, ("cyst", CYST), ("nodule", LESION))
    save_segments(tmp_path, 1, ("Nodule 1", LESION), ("Cyst", CYST))
    save_segments(tmp_path, 2, ("nodule", LESION), ("cyst", CYST), layered=True)
    dataset = find_dataset(tmp_path, **options)
    assert dataset.class_names == class_names
    for case in dataset.cases:
        assert np.array_equal(dataset.outlines(case).class_map(), nodule * LESION + cyst * CYST)


def test_segments_of_one_name_are_separate_lesions_and_one_called_ignore_is_ignored(tmp_path):
    save_segments(tmp_path, 0, ("ignore", CYST), ("Nodule 1", LESION), ("Nodule 2", beside := box(8, 68, 12, 5)))
    save_segments(tmp_path, 1, ("Segment_1", LESION))
    dataset = find_dataset(tmp_path)
    first, second = map(dataset.outlines, dataset.cases)
    assert (dataset.class_names, first.ignored.area) == (("nodule",), CYST.sum())
    assert np.array_equal([first.instance_map(), second.instance_map()], [LESION + 2 * beside, LESION])


def test_a_segment_or_a_class_that_fits_no_name_is_refused(tmp_path):
    save_segments(tmp_path, 0, ("cyst", CYST), ("nodule", LESION))
    save_segments(tmp_path, 1, ("nodule", LESION))
    with pytest.raises(InputError, match="--classes 'cyst,nodule'"):
        find_dataset(tmp_path, classes="1=a,2=b")
    save_segments(tmp_path, 2, ("Segment_1", LESION))
    with pytest.raises(InputError, match=r"2\.seg\.nrrd: gives no name to its value 1"):
        find_dataset(tmp_path)


@pytest.mark.parametrize(("classes", "nodule", "cyst"), [(None, 2, 1), ("nodule", 1, 0)])
def test_predicted_segments_go_by_name_too(tmp_path, classes, nodule, cyst):
    save_segments(tmp_path / "data", 0, ("cyst", CYST), ("nodule", LESION))
    save_segments(tmp_path / "theirs", 0, ("Nodule 1", LESION), ("cyst", CYST))
    (tmp_path / "theirs/0.png").unlink()
    dataset = find_dataset(tmp_path / "data", classes=classes)
    predicted = read_predictions(dataset, dataset.cases, tmp_path / "theirs").outlines(dataset.cases[0])
    assert np.array_equal(predicted.class_map(), nodule * LESION + cyst * CYST)
