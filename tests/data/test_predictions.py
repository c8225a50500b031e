import shutil
from pathlib import Path

import numpy as np
import pytest
from data.making import box, names, numbered, save, save_dicom, texture, with_masks, write
from predicting.standin import write_mask

from mfseg.data import find_dataset, read_predictions
from mfseg.errors import InputError
from mfseg.inference.batch import plan


def guess(number):
    return box(top=2 * number)


@pytest.mark.parametrize(
    "form", ["{}.png", "{}_pred.png", "pred_{:03}.tif", "masks/images/{}.png", "masks/{}.png", "run/{}/seg.png"]
)
def test_masks_are_found_by_name_and_missing_ones_named(tmp_path, form):
    dataset = find_dataset(numbered(tmp_path / "data", 12))
    for number in (1, 2, 11, 5):
        save(tmp_path / "out" / form.format(number), guess(number).astype(np.uint8))
    cases = [case for case in dataset.cases if case.image.stem in ("1", "2", "10", "11")]
    found = read_predictions(dataset, cases, tmp_path / "out")
    assert names(found.missing) == [problem.file for problem in found.problems] == ["images/10.png"]
    for case in cases:
        assert np.array_equal(
            found.outlines(case).class_map(), guess(int(case.image.stem)) & (case not in found.missing)
        )


def test_what_predict_writes_reads_back(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    save_dicom(data / "x/loop.dcm", [texture(0), texture(1)])
    write(data, {"x/a.png": [], "y/a.png": [], "y/a.jpg": []})
    rows = ["image,mask", "x/loop.dcm,m/loop_0.png", "x/loop.dcm,m/loop_1.png"]
    rows += [f"{image},m/still.png" for image in ("x/a.png", "y/a.png", "y/a.jpg")]
    for mask in ("loop_0", "loop_1", "still"):
        save(data / f"m/{mask}.png", (box() + 2 * box(left=4)).astype(np.uint8))
    (data / "list.csv").write_text("\n".join(rows))
    dataset = find_dataset(data)
    jobs = {job.source: job for job in plan([data], out)}
    for number, case in enumerate(dataset.cases):
        frames = 2 if case.image.suffix == ".dcm" else 1
        write_mask(jobs[case.image], case.frame, frames, guess(number) * (1 + number % 2), 2, out)
        save(out / "overlays" / Path(case.name).with_suffix(".png"), texture(0))
    found = read_predictions(dataset, dataset.cases, out)
    assert (len(dataset.cases), found.problems) == (5, [])
    for number, case in enumerate(dataset.cases):
        assert np.array_equal(found.outlines(case).class_map(), guess(number) * (1 + number % 2))


@pytest.mark.parametrize("values", [(10, 30), (1, 2)])
def test_classes_go_by_the_drawn_values_or_by_number(tmp_path, values):
    dataset = with_masks(tmp_path / "data", (10 * box() + 30 * box(left=4)).astype(np.uint8))
    save(tmp_path / "out/00.png", (values[0] * guess(1) + values[1] * box(left=9)).astype(np.uint8))
    found = read_predictions(dataset, dataset.cases, tmp_path / "out")
    assert np.array_equal(found.outlines(dataset.cases[0]).class_map(), guess(1) + 2 * box(left=9))
    save(tmp_path / "out/00.png", box() * np.uint8(77))
    with pytest.raises(InputError, match="values 77"):
        read_predictions(dataset, dataset.cases, tmp_path / "out")


def test_the_drawn_masks_score_as_themselves(tmp_path):
    dataset = find_dataset(write(tmp_path, {"a.png": ["a_mask.png", "a_mask_1.png"], "b.png": ["b_mask.png"]}))
    found = read_predictions(dataset, dataset.cases, tmp_path)
    assert [len(found.outlines(case).lesions) for case in dataset.cases] == [2, 1]


def test_the_mask_of_an_unlabelled_image_is_not_given_to_another(tmp_path):
    dataset = find_dataset(write(tmp_path / "data", {"images/a.png": ["masks/a.png"], "images/a_1.png": []}))
    write(tmp_path / "out", {None: ["a.png", "a_1.png"]})
    assert len(read_predictions(dataset, dataset.cases, tmp_path / "out").outlines(dataset.cases[0]).lesions) == 1


def test_faults(tmp_path):
    dataset = find_dataset(numbered(tmp_path / "data", 2))
    out = tmp_path / "out"
    save(out / "0_binary.png", box().T)
    with pytest.raises(InputError, match=r"no usable mask(.|\n)*48 x 80"):
        read_predictions(dataset, dataset.cases, out)
    save(out / "1_binary.png", box())
    assert names(read_predictions(dataset, dataset.cases, out).missing) == ["images/0.png"]
    save(out / "1_probability.png", box())
    with pytest.raises(InputError, match="more than one set"):
        read_predictions(dataset, dataset.cases, out)


@pytest.mark.parametrize("folder", ["out", "out/masks"])
def test_results_that_predict_renamed_are_found_by_its_table(tmp_path, folder):
    data, out = numbered(tmp_path / "data", 2), tmp_path / "out"
    (stranger,) = plan([save(tmp_path / "elsewhere/0.png", texture(9))], out)
    write_mask(stranger, 0, 1, box(left=0), 1, out)
    for number, job in enumerate(plan([data / "images"], out)):
        write_mask(job, 0, 1, guess(number), 1, out)
    assert (out / "masks/0~2.png").exists()
    for root in (data, shutil.copytree(data, tmp_path / "copy")):
        dataset = find_dataset(root)
        found = read_predictions(dataset, dataset.cases, tmp_path / folder)
        for number, case in enumerate(dataset.cases):
            assert np.array_equal(found.outlines(case).class_map(), guess(number))


def test_the_frames_of_a_renamed_loop_read_back(tmp_path):
    data, out = write(tmp_path / "data", {None: ["masks/IM7/0.png", "masks/IM7/1.png"]}), tmp_path / "out"
    for folder in (tmp_path / "elsewhere", data):
        save_dicom(folder / "IM7", [texture(0), texture(1)])
        (job,) = plan([folder / "IM7"], out)
    for frame in range(2):
        assert write_mask(job, frame, 2, guess(frame), 1, out).parent.name == "IM7~2"
    dataset = find_dataset(data)
    found = read_predictions(dataset, dataset.cases, out)
    assert np.array_equal([found.outlines(case).class_map() for case in dataset.cases], [guess(0), guess(1)])
