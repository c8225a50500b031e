"""What else lies in a data folder: segmentations, volumes along other axes, tables and earlier results."""

import sys
import threading

import cv2
import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
from data.making import box, numbered, pairs_of, save, texture, write
from predicting.standin import Threshold
from reading.samples import dicom

from mfseg.data import find_dataset, split
from mfseg.errors import InputError
from mfseg.inference.batch import plan, predict
from mfseg.reading.threads import in_threads
from mfseg.writing.dicom_seg import _conforming_copy, _description, write_dicom_seg

ODD = (47, 79)


def class_maps(dataset):
    return np.stack([dataset.outlines(case).class_map() for case in dataset.cases])


def as_drawn_by_hand(path):
    segmentation = pydicom.dcmread(path)
    for segment in segmentation.SegmentSequence:
        segment.SegmentAlgorithmType = "MANUAL"
    segmentation.save_as(path)


def segmented_loop(root, names):
    drawn = np.stack([box(shape=ODD), np.zeros(ODD), box(20, shape=ODD) + 2 * box(left=4, shape=ODD)]).astype(np.uint8)
    source = dicom(root / "export/IM1", [texture(seed, ODD) for seed in range(3)])
    write_dicom_seg(root / "drawn/7.dcm", pydicom.dcmread(source), drawn, names)
    as_drawn_by_hand(root / "drawn/7.dcm")
    return drawn


def test_a_dicom_segmentation_is_the_mask_of_the_frames_that_it_refers_to(tmp_path):
    drawn = segmented_loop(tmp_path, ["BI-RADS 3", "BI-RADS 4"])
    dataset = find_dataset(tmp_path)
    assert (dataset.class_names, dataset.problems) == (("BI-RADS 3", "BI-RADS 4"), [])
    assert np.array_equal(class_maps(dataset), drawn)
    (tmp_path / "export/IM1").unlink()
    with pytest.raises(InputError, match=r"7\.dcm: refers to an image that is here 0 times"):
        find_dataset(tmp_path)


def test_numbered_segments_are_lesions_of_one_class(tmp_path):
    drawn = segmented_loop(tmp_path, ["Segment_1", "Segment_2"])
    assert np.array_equal(class_maps(find_dataset(tmp_path, masks="drawn")), drawn > 0)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_type_of_segmentation(tmp_path, kind):
    source = _conforming_copy(pydicom.dcmread(dicom(tmp_path / "a.dcm", [texture(0)])))
    uids = highdicom.UID(), 1, highdicom.UID(), 1
    segments = [_description(1, "cyst")]
    highdicom.seg.Segmentation([source], box()[None], kind, segments, *uids, "a", "b", "1", "2").save_as(tmp_path / "b")
    as_drawn_by_hand(tmp_path / "b")
    assert np.array_equal(class_maps(find_dataset(tmp_path)), box()[None])


def test_an_automatic_segmentation_is_used_only_on_request(tmp_path):
    source = pydicom.dcmread(dicom(tmp_path / "a.dcm", [texture(0)]))
    write_dicom_seg(tmp_path / "model.dcm", source, box(20)[None].astype(np.uint8), ["lesion"])
    with pytest.raises(InputError, match=r"model\.dcm: was drawn by a model.*--masks"):
        find_dataset(tmp_path)
    assert np.array_equal(class_maps(find_dataset(tmp_path, masks="model.dcm")), box(20)[None])
    write_dicom_seg(tmp_path / "person.dcm", source, box()[None].astype(np.uint8), ["lesion"])
    as_drawn_by_hand(tmp_path / "person.dcm")
    assert np.array_equal(class_maps(find_dataset(tmp_path)), box()[None])


def test_an_image_with_one_of_two_segmentations_unusable_is_left_out(tmp_path):
    segmented_loop(tmp_path, ["a", "b"])
    damaged = pydicom.dcmread(tmp_path / "drawn/7.dcm")
    damaged.PixelData = damaged.PixelData[:10]
    damaged.save_as(tmp_path / "drawn/8.dcm")
    with pytest.raises(InputError, match="IM1: has another segmentation that cannot be used"):
        find_dataset(tmp_path)


def test_a_segmentation_beside_a_mask_file_does_not_cost_the_image(tmp_path):
    source = dicom(tmp_path / "a.dcm", [texture(0)])
    write_dicom_seg(tmp_path / "a_seg.dcm", pydicom.dcmread(source), box(20)[None].astype(np.uint8), ["lesion"])
    save(tmp_path / "a_mask.png", box())
    dataset = find_dataset(tmp_path)
    assert np.array_equal(class_maps(dataset), box()[None])
    assert "are not used: a_seg.dcm" in str(dataset.problems[0])


@pytest.mark.parametrize(
    "axes", [[[0, 1], [1, -1], [2, 1]], [[1, -1], [0, 1], [2, -1]], [[2, 1], [0, -1], [1, 1]], None]
)
@pytest.mark.parametrize("slices", [1, 3])
def test_a_mask_saved_along_other_axes_lines_up(tmp_path, axes, slices):
    affine = np.array([[-0.5, 0, 0, 7], [0, -0.25, 0, 3], [0, 0, 2, 1], [0, 0, 0, 1]])
    drawn = np.stack([box(8 + 5 * index) for index in range(slices)]).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(np.stack([texture(0)] * slices).T, affine), tmp_path / "a.nii")
    mask = nibabel.Nifti1Image(drawn.T, affine).as_reoriented(axes) if axes else nibabel.Nifti1Image(drawn.T, np.eye(4))
    nibabel.save(mask, tmp_path / "a_seg.nii")
    assert np.array_equal(class_maps(find_dataset(tmp_path)), drawn)


def test_earlier_predictions_are_masks_only_on_request(tmp_path):
    save(tmp_path / "a.png", texture(0))
    predict(plan([tmp_path], tmp_path / "results"), Threshold(), tmp_path / "results")
    with pytest.raises(InputError, match="results of mfseg predict are not used"):
        find_dataset(tmp_path)
    dataset = find_dataset(tmp_path, masks="results/masks")
    assert (pairs_of(dataset), dataset.problems) == ({"a.png": ["results/masks/a.png"]}, [])


@pytest.mark.parametrize(
    ("image", "mask"),
    [("t2_{}.png", "mask_{}.png"), ("{}_us8bit.png", "{}_gt.png"), ("testA/{}.png", "testB/{}.png")],
)
def test_what_all_images_are_called_need_not_be_in_their_masks_names(tmp_path, image, mask):
    pairs = {image.format(number): [mask.format(number)] for number in (1, 2, 8)}
    assert pairs_of(find_dataset(write(tmp_path, pairs))) == pairs


def test_another_cases_masks_do_not_fit_by_the_rest_of_their_names(tmp_path):
    write(tmp_path, {f"images/case5_frame{n}.png": [f"masks/case6_frame{n}.png"] for n in (1, 2)})
    with pytest.raises(InputError, match="no usable image"):
        find_dataset(tmp_path)


def test_a_label_tools_preview_is_no_mask(tmp_path):
    pairs = {f"{n}_json/img.png": [f"{n}_json/label.png"] for n in range(2)}
    write(tmp_path, pairs | {f"{n}_json/label_viz.png": [] for n in range(2)})
    assert pairs_of(find_dataset(tmp_path)) == pairs


@pytest.mark.parametrize("header", ["", "input,target\n", "us,contour\n", "Image_filename,Mask_tumor_filename\n"])
def test_a_list_under_any_header_outranks_the_names(tmp_path, header):
    (numbered(tmp_path, 2) / "pairs.csv").write_text(f"{header}images/0.png,masks/1.png\nimages/1.png,masks/0.png\n")
    assert pairs_of(find_dataset(tmp_path)) == {"images/0.png": ["masks/1.png"], "images/1.png": ["masks/0.png"]}


@pytest.mark.parametrize(("table", "header"), [("a.csv", "isic_id,patient_id"), ("about/a.csv", "ID,Case")])
def test_patients_come_from_a_table_of_ids(tmp_path, table, header):
    (numbered(tmp_path, 6) / "about").mkdir()
    (tmp_path / table).write_text("\n".join([header, *(f"{n},p{n // 2}" for n in range(6))]))
    assert len(set(split(find_dataset(tmp_path)).groups.values())) == 3
    (tmp_path / table).write_text(f"{header}\nother,p1")
    assert "no row names an image" in str(find_dataset(tmp_path).problems[0])


@pytest.mark.parametrize("folder", ["P00{}", "case_{}", "seq{}"])
def test_a_numbered_folder_of_frames_stays_together(tmp_path, folder):
    stems = [f"{folder.format(n // 2)}/{n % 2}" for n in range(6)]
    write(tmp_path, {f"{stem}.png": [f"{stem}_mask.png"] for stem in stems})
    assert len(set(split(find_dataset(tmp_path)).groups.values())) == 3


def test_the_data_sets_own_table_of_splits_is_obeyed(tmp_path):
    (numbered(tmp_path, 4) / "about.csv").write_text("image,split\n0,test\n1,test\n2,train\n3,val\n")
    assert [case.image.stem for case in split(find_dataset(tmp_path)).test] == ["0", "1"]


def test_the_users_thread_count_is_kept(monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 1)
    assert len(set(in_threads(lambda seed: (texture(seed), threading.get_ident())[1], range(20)))) == 1


def test_images_that_a_table_of_patients_misses_are_named(tmp_path):
    (numbered(tmp_path, 3) / "about.csv").write_text("image,patient\n0,a\n001,a\n2,b\n")
    (problem,) = find_dataset(tmp_path).problems
    assert problem.cause == "1 of 3 images have no patient in its tables: images/1.png"


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_labels_are_found_through_a_link_as_images_are(tmp_path):
    data = write(tmp_path / "data", {"images/a.png": []})
    (tmp_path / "drawn").mkdir()
    (tmp_path / "drawn/a.txt").write_text("0 .1 .1 .5 .1 .5 .5")
    (data / "labels").symlink_to(tmp_path / "drawn")
    assert pairs_of(find_dataset(data)) == {"images/a.png": ["labels/a.txt"]}


def test_a_segmentation_along_other_axes_than_its_image_is_refused(tmp_path):
    place = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "SliceThickness": 1}
    source = dicom(tmp_path / "a.dcm", [texture(0)], FrameOfReferenceUID="1.2.3", PixelSpacing=[0.5, 0.5], **place)
    write_dicom_seg(tmp_path / "b.dcm", pydicom.dcmread(source), box()[None].astype(np.uint8), ["lesion"])
    as_drawn_by_hand(tmp_path / "b.dcm")
    assert np.array_equal(class_maps(find_dataset(tmp_path)), box()[None])
    flipped = pydicom.dcmread(tmp_path / "b.dcm")
    flipped.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient[4] = -1
    flipped.save_as(tmp_path / "b.dcm")
    with pytest.raises(InputError, match=r"b\.dcm: is flipped or turned against its image"):
        find_dataset(tmp_path)
