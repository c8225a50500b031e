"""Predicting again into one folder loses nothing and mixes nothing.

results-format-1.tar.xz was written by `Threshold` before results folders had records, with every output and a spacing
of 0.5 mm. Mend the code, never the archive.
"""

import json
import shutil
import tarfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from predicting.standin import Threshold, class_map, save
from predicting.test_predict import listing, opened, rows
from reading.samples import blob, dicom, loop

from mfseg.errors import InputError
from mfseg.inference.batch import Outputs, plan, predict
from mfseg.measuring.result import Result
from mfseg.outlines import Outlines

EVERYTHING = Outputs(nifti=True, coco=True, dicom_seg=True)
MASKS_ONLY = Outputs(overlays=False, lesions=False)


class Lowered(Threshold):
    """Another model: its outlines lie four rows lower."""

    def outlines(self, image):
        return Outlines.from_class_map(np.roll(class_map(image), 4, axis=0))


@pytest.fixture
def run(data, out):
    def run(outputs=None, model=None, source=data, **options):
        return predict(plan([source], out), model or Threshold(), out, outputs, **options)

    return run


@pytest.fixture
def present_format(data, run):
    save(data / "a.png")
    save(data / "b.png", 8)
    dicom(data / "loop.dcm", loop(2))
    assert run(EVERYTHING, spacing_mm=(0.5, 0.5)) == []


@pytest.fixture
def format_1(tmp_path, out):
    with tarfile.open(Path(__file__).with_name("results-format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (out / "files.csv").write_bytes((out / "files.csv").read_bytes().replace(b"FOLDER", bytes(tmp_path)))


@pytest.fixture(params=["present_format", "format_1"])
def either_format(request):
    request.getfixturevalue(request.param)


def results(out):
    return {file: (out / file).read_bytes() for file in listing(out) if not file.startswith(".mfseg-")}


def correct(path):
    pixels = opened(path)
    pixels[:3, :3] = 255
    Image.fromarray(pixels).save(path)
    return path.read_bytes()


def column(table, name):
    return [row[name] for row in rows(table)]


@pytest.mark.parametrize("file", ["masks/a.png", "overlays/a.png", "masks/loop/frame_00001.png"])
@pytest.mark.parametrize("options", [{}, {"resume_as": {}}], ids=["plain", "shard"])
def test_a_corrected_picture_stays_in_place(either_format, run, out, file, options):
    corrected = correct(out / file)
    for _ in range(2):
        assert run(**options) == []
        assert (out / file).read_bytes() == corrected
        assert sum(f"your changes to {file} are kept" in text for text in column(out / "files.csv", "message")) == 1


@pytest.mark.parametrize(
    "file", ["masks/loop/frame_00001.png", "overlays/loop.mp4", "nifti/loop.nii.gz", "dicom_seg/loop.dcm"]
)
def test_another_model_leaves_all_results_of_an_input_that_has_a_changed_file(present_format, run, out, file):
    (out / file).write_bytes(b"corrected")
    before = {name: content for name, content in results(out).items() if "loop" in name}
    assert run(EVERYTHING) == [] and (out / file).read_bytes() == b"corrected"
    before["dicom_seg/loop.dcm"] = (out / "dicom_seg/loop.dcm").read_bytes()
    (failure,) = run(model=Lowered())
    assert failure.path.name == "loop.dcm" and file in failure.cause
    assert {name: content for name, content in results(out).items() if "loop" in name} == before
    assert column(out / "lesions.csv", "top") == ["12", "12", "8", "8"]
    (out / file).unlink()
    assert run(model=Lowered()) == [] and column(out / "lesions.csv", "top") == ["12"] * 4


def test_a_mask_that_was_drawn_before_its_image_was_predicted_stays(present_format, run, data, out):
    Image.fromarray(blob()).save(out / "masks/c.png")
    drawn = (out / "masks/c.png").read_bytes()
    save(data / "c.png", 16)
    assert [failure.path.name for failure in run()] == ["c.png"]
    assert (out / "masks/c.png").read_bytes() == drawn


def test_a_trimmed_loop_keeps_a_corrected_frame(present_format, run, data, out):
    corrected = correct(out / "masks/loop/frame_00001.png")
    dicom(data / "loop.dcm", loop(1))
    assert len(run()) == 1 and (out / "masks/loop/frame_00001.png").read_bytes() == corrected


def test_fewer_options_change_nothing(either_format, run, out):
    before = results(out)
    assert run(MASKS_ONLY) == []
    assert all((out / file).read_bytes() == before[file] for file in ("lesions.csv", "coco.json", "nifti/a.nii.gz"))
    assert before.keys() <= results(out).keys() and column(out / "files.csv", "lesions") == ["1", "1", "2"]


def test_a_dicom_seg_that_was_not_asked_for_keeps_its_uids(present_format, run, out):
    before = (out / "dicom_seg/loop.dcm").read_bytes()
    assert run() == [] and (out / "dicom_seg/loop.dcm").read_bytes() == before


def test_another_model_with_fewer_options_replaces_every_kind_of_result(either_format, run, out):
    assert run(MASKS_ONLY, Lowered()) == []
    lowered = np.roll(blob(), 4, axis=0)
    assert np.array_equal(opened(out / "masks/a.png") > 0, lowered)
    assert opened(out / "overlays/a.png")[27, 60].tolist() == [255, 0, 255]
    assert np.array_equal(nibabel.load(out / "nifti/a.nii.gz").get_fdata()[..., 0].T, lowered)
    assert np.array_equal(pydicom.dcmread(out / "dicom_seg/loop.dcm").pixel_array[0], lowered)
    assert column(out / "lesions.csv", "top") == ["12"] * 4
    assert [lesion["bbox"][1] for lesion in json.loads((out / "coco.json").read_bytes())["annotations"]] == [12] * 4


def test_a_loop_that_became_a_still_keeps_none_of_the_loops_files(present_format, run, data, out):
    dicom(data / "loop.dcm", loop(1))
    assert run() == []
    expected = ["dicom_seg/loop.dcm", "masks/loop.png", "nifti/loop.nii.gz", "overlays/loop.png"]
    assert [file for file in results(out) if "loop" in file] == expected


@pytest.mark.parametrize("table", ["lesions.csv", "files.csv", "coco.json"])
def test_an_edited_table_stops_the_run_until_it_is_renamed(present_format, run, out, table):
    (out / table).write_bytes((out / table).read_bytes().replace(b"a.png", b"seen"))
    before = results(out)
    with pytest.raises(InputError, match=f"{table}: it has been changed"):
        run()
    assert results(out) == before
    (out / table).rename(out / "mine")
    assert run(EVERYTHING) == [] and column(out / "files.csv", "name") == ["a", "b", "loop"]


def test_a_table_that_is_edited_during_a_run_is_copied(present_format, run, out):
    edited = (out / "lesions.csv").read_bytes().replace(b",lesion,1.0,", b",cyst,1.0,")
    assert b"cyst" in edited and run(report=lambda _: (out / "lesions.csv").write_bytes(edited)) == []
    assert (out / "earlier_results/1/lesions.csv").read_bytes() == edited


def test_a_moved_input_keeps_its_name_and_a_stranger_gets_another(either_format, run, data, out, tmp_path):
    moved = data.rename(tmp_path / "moved")
    save(moved / "b.png", 30)
    (moved / "loop.dcm").unlink()
    assert run(source=moved) == []
    assert column(out / "files.csv", "name") == ["a", "b", "b~2", "loop"]
    assert column(out / "lesions.csv", "left")[:3] == ["48", "40", "18"]


@pytest.mark.parametrize("folder", ["data", "next"])
def test_another_patient_under_the_same_file_name_gets_results_of_their_own(run, data, out, tmp_path, folder):
    dicom(data / "IM1", loop(1), PatientID="first")
    run(EVERYTHING)
    shutil.rmtree(data)
    run(EVERYTHING, source=dicom(tmp_path / folder / "IM1", loop(1), PatientID="second"))
    whose = {path.stem: pydicom.dcmread(path).PatientID for path in (out / "dicom_seg").iterdir()}
    assert whose == {"IM1": "first", "IM1~2": "second"}


def test_an_input_that_is_gone_keeps_its_rows(present_format, run, data, out, tmp_path):
    (data / "a.png").unlink()
    assert len(predict(plan([data / "a.png", data / "b.png"], out), Threshold(), out)) == 1
    assert column(out / "lesions.csv", "name") == ["a", "b", "loop", "loop"]


def test_a_bug_is_raised_and_the_tables_still_describe_the_folder(present_format, out, run):
    class Faulty(Lowered):
        def outlines(self, image):
            return super().outlines(image) if image[10, 70, 0] > 127 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        run(model=Faulty())
    assert column(out / "lesions.csv", "top") == ["12", "8", "8", "8"]
    assert column(out / "files.csv", "status")[:2] == ["done", "planned"]
    assert not list(out.rglob(".mfseg-draft*"))


def test_format_1_loses_no_byte_to_another_model(format_1, run, out):
    (out / "nifti/b.nii.gz").write_bytes(b"corrected")
    (out / "lesions.csv").write_bytes((out / "lesions.csv").read_bytes().replace(b",lesion,1.0,", b",cyst,1.0,"))
    corrected, before = correct(out / "masks/a.png"), results(out)
    assert [failure.path.name for failure in run(model=Lowered())] == ["a.png"]
    assert (out / "masks/a.png").read_bytes() == corrected
    assert set(before.values()) <= set(results(out).values())
    assert json.loads((out / ".mfseg-predictions").read_bytes())["format_version"] == 2
    assert [job.name for job in plan([out.parent], out.parent / "again")] == ["data/a", "data/b", "data/loop"]


def test_a_newer_format_is_refused(present_format, run, out):
    (out / ".mfseg-predictions").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="a newer mfseg"):
        run()


@pytest.mark.parametrize(("blank", "message"), [(0, ""), (3, ""), (14, "it is blank"), (20, "it is blank")])
def test_a_loop_is_doubted_once_if_most_of_its_frames_are(run, data, out, monkeypatch, blank, message):
    monkeypatch.setattr(Result, "caution", property(lambda result: None if result.outlines.lesions else "it is blank"))
    frames = np.repeat(loop(1), 20, axis=0)
    frames[:blank] = 0
    run(MASKS_ONLY, source=dicom(data / "loop.dcm", frames))
    assert column(out / "files.csv", "message") == [message]
