import json
import shutil
import subprocess

import highdicom
import itk
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from predicting.standin import Threshold, class_map, save
from pydicom import uid
from reading.samples import blob, dicom, difference, encoded, item, loop, picture, region
from skimage.measure import grid_points_in_poly

from mfseg.inference.batch import Outputs, plan, predict
from mfseg.outlines import Outline, Outlines
from mfseg.reading import read
from mfseg.writing import overlay, write_picture
from mfseg.writing.coco import polygons

pytestmark = pytest.mark.filterwarnings("ignore:builtin type", "ignore:Invalid value for VR")

SIDES = st.tuples(st.integers(1, 9), st.integers(1, 9))
PLACED = {
    "SOPClassUID": uid.MRImageStorage,
    "Modality": "MR",
    "FrameOfReferenceUID": "1.2.3",
    "PixelSpacing": [0.1, 0.3],
    "ImageOrientationPatient": [0, 1, 0, 0, 0, -1],
    "ImagePositionPatient": [5, 6, 7],
    "SliceThickness": 1,
}


def run(source, *class_names, **outputs):
    out = source.parent / "out"
    assert predict(plan([source], out), Threshold(*class_names), out, Outputs(**outputs)) == []
    return out


def two_class_loop():
    frames = loop(4)
    frames[:, 30:40, 5:12] = 0, 255, 0
    frames[1] = 0
    return frames


@given(SIDES.flatmap(lambda sides: arrays(np.uint8, st.sampled_from([sides, (*sides, 3)]))))
def test_pillow_reads_our_pngs(tmp_path_factory, pixels):
    write_picture(path := tmp_path_factory.getbasetemp() / "a.png", pixels[::-1])
    with Image.open(path) as image:
        image.verify()
    with Image.open(path) as image:
        assert np.array_equal(image, pixels[::-1])


@pytest.mark.parametrize("zoom", [1, 30])
def test_overlays_show_both_outlines_at_any_size(zoom):
    image = picture().repeat(zoom, 0).repeat(zoom, 1)
    outlines = Outlines.from_class_map(class_map(image))
    drawn = overlay(image, outlines, truth=outlines)
    across_top_edge = drawn[: 16 * zoom, 60 * zoom].tolist()
    assert across_top_edge.count([255, 0, 255]) >= max(1, drawn.shape[1] / 500)
    assert [0, 255, 0] in across_top_edge
    assert across_top_edge[-1] == image[16 * zoom - 1, 60 * zoom].tolist()
    assert np.array_equal(image[::zoom, ::zoom], picture())


def test_a_loop_gets_an_overlay_video_even_with_odd_sides(tmp_path):
    frames = loop()[:, :47, :79]
    clip = read(run(dicom(tmp_path / "a.dcm", frames, CineRate=12)) / "overlays/a.mp4")
    assert (len(clip), clip.shape, clip.frames_per_second) == (5, (48, 80), 12)
    for frame, shown in zip(frames, clip, strict=True):
        assert difference(shown[:47, :79], overlay(frame, Threshold()(frame).outlines)).mean() < 6


@given(arrays(bool, SIDES, fill=st.nothing()).filter(np.any))
def test_polygons_fill_to_the_same_pixels_holes_and_pieces_included(mask):
    filled = np.zeros_like(mask)
    for ring in polygons(Outline.around(mask)):
        # Just off the pixel centres, which a hole's seam may pass through.
        filled |= grid_points_in_poly(mask.shape, ring[:, ::-1] - (0.501, 0.5003))
    assert np.array_equal(filled, mask)


def test_coco(tmp_path):
    document = json.loads((run(save(tmp_path / "a.png"), "mass", "cyst", coco=True) / "coco.json").read_text())
    assert document["images"] == [{"id": 1, "file_name": "a.png", "frame": 0, "name": "a", "height": 48, "width": 80}]
    assert document["categories"] == [{"id": 1, "name": "mass"}, {"id": 2, "name": "cyst"}]
    (found,) = document["annotations"]
    assert (found["image_id"], found["category_id"], found["bbox"], found["area"]) == (1, 1, [48, 8, 24, 16], 384)
    assert found["segmentation"] == [[48, 8, 48, 24, 72, 24, 72, 8]]


@pytest.mark.parametrize("kind", ["png", "dcm", "nrrd", "nii.gz"])
def test_nifti_lies_over_its_source_in_itk(tmp_path, kind):
    source, grey = tmp_path / f"a.{kind}", picture()[..., 0].copy()
    if kind == "png":
        write_picture(source, grey)
    elif kind == "dcm":
        dicom(source, [grey], **PLACED)
    else:
        itk.imwrite(itk.imread(dicom(tmp_path / "placed.dcm", [grey], **PLACED)), source)
    reader = itk.ImageFileReader[itk.Image[itk.UC, 3]].New(FileName=str(source))
    reader.Update()
    mask = itk.imread(run(source, nifti=True) / "nifti/a.nii.gz")
    assert np.array_equal(itk.array_from_image(mask), [blob()])
    for corner in [(0, 0, 0), (79, 0, 0), (0, 47, 0)]:
        place = tuple(reader.GetOutput().TransformIndexToPhysicalPoint(corner))
        assert tuple(mask.TransformIndexToPhysicalPoint(corner)) == pytest.approx(place, abs=1e-4)


SEG_SOURCES = {
    "loop": (two_class_loop(), {"SequenceOfUltrasoundRegions": [region(0, 0, 47, 79, 0.1)]}),
    "jpeg": (
        two_class_loop(),
        {
            "syntax": uid.JPEGBaseline8Bit,
            "compressed": [encoded(frame, quality=100, subsampling=0) for frame in two_class_loop()],
            "LossyImageCompression": "01",
        },
    ),
    "odd sides": (two_class_loop()[:, :47, :79], {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"}),
    "still": (two_class_loop()[:1], {"PatientID": None}),
    "old or anonymised": (loop(1), {"StudyTime": "14:04:38", "PatientBirthDate": "00000000", "PatientSex": "U"}),
    "nothing found": (np.zeros_like(loop(2)), {}),
    "loop labelled as a still": (two_class_loop(), {"SOPClassUID": uid.UltrasoundImageStorage}),
    "loop with a frame of reference": (two_class_loop(), {"FrameOfReferenceUID": "1.2.3"}),
    "slice": (loop(1)[..., 0] * blob(), PLACED),
}


@pytest.fixture(params=SEG_SOURCES)
def segmented(request, tmp_path):
    frames, attributes = SEG_SOURCES[request.param]
    source = dicom(tmp_path / "a.dcm", frames, **attributes)
    return source, run(source, "mass", "낭종", dicom_seg=True, overlays=False) / "dicom_seg/a.dcm"


def test_each_frame_of_a_dicom_seg_points_at_its_source_frame(segmented):
    source, seg = map(pydicom.dcmread, segmented)
    expected = np.stack([class_map(frame) for frame in read(segmented[0])])
    rebuilt = np.zeros_like(expected)
    planes = seg.pixel_array.reshape(-1, *expected.shape[1:])
    for plane, groups in zip(planes, seg.PerFrameFunctionalGroupsSequence, strict=True):
        (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
        assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
        label = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        rebuilt[reference.get("ReferencedFrameNumber", 1) - 1][plane > 0] = label
    assert np.array_equal(rebuilt, expected)
    assert (seg.StudyInstanceUID, seg.PatientName) == (source.StudyInstanceUID, source.get("PatientName", ""))
    assert highdicom.seg.segread(segmented[1]).get_segment_description(2).segment_label == "낭종"


@pytest.mark.parametrize("lacking", ["SliceThickness", "PixelSpacing", "ImageOrientationPatient"])
def test_a_half_placed_slice_gets_a_dicom_seg_with_its_studys_references(tmp_path, lacking):
    study = item(ReferencedSOPClassUID="1.2.840.10008.3.1.2.3.1", ReferencedSOPInstanceUID="1.2.3")
    source = dicom(tmp_path / "a.dcm", loop(1)[..., 0], **PLACED | {lacking: None}, ReferencedStudySequence=[study])
    seg = pydicom.dcmread(run(source, dicom_seg=True) / "dicom_seg/a.dcm")
    assert np.array_equal(seg.pixel_array, blob())
    assert list(seg.ReferencedStudySequence) == [study]


@pytest.mark.parametrize(("stated", "true"), [(0.2, [0.2]), (0.352778, []), (1, [])])
def test_a_dicom_seg_repeats_only_a_true_scale(tmp_path, stated, true):
    source = dicom(tmp_path / "a.dcm", loop(1), Modality="US", PixelSpacing=[stated, stated])
    seg = pydicom.dcmread(run(source, dicom_seg=True) / "dicom_seg/a.dcm")
    assert [element.value[0] for element in seg.iterall() if element.keyword == "PixelSpacing"] == true


def test_highdicom_reads_a_loops_masks_back_by_source_frame(tmp_path):
    source = dicom(tmp_path / "a.dcm", two_class_loop())
    seg = highdicom.seg.segread(run(source, "mass", "cyst", dicom_seg=True) / "dicom_seg/a.dcm")
    masks = seg.get_pixels_by_source_frame(pydicom.dcmread(source).SOPInstanceUID, [1, 2, 3, 4], combine_segments=True)
    assert np.array_equal(masks, class_map(two_class_loop()))


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_dicom3tools_finds_no_error_in_a_dicom_seg(segmented):
    source = pydicom.dcmread(segmented[0])
    if source.SOPClassUID == uid.UltrasoundImageStorage and "NumberOfFrames" in source:
        pytest.skip("the source itself breaks the standard, and so does any reference to its frames")
    report = subprocess.run(["dciodvfy", segmented[1]], capture_output=True, text=True, errors="replace").stderr
    assert "Segmentation" in report
    assert [line for line in report.splitlines() if line.startswith("Error")] == []
