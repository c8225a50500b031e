import csv
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from data.making import texture
from PIL import Image
from predicting.standin import Threshold, save, write_mask
from pydicom import uid
from reading.samples import blob, dicom, encoded, loop, picture, region, video

from mfseg.cli import main
from mfseg.errors import MfsegError
from mfseg.inference.batch import Job, Outputs, plan, predict
from mfseg.writing import write_picture


@pytest.fixture
def command(monkeypatch, out):
    monkeypatch.setattr("mfseg.inference.segmenter.load", lambda model, **options: Threshold())
    return lambda *words: main(["predict", "--model", "threshold", "--out", str(out), *map(str, words)])


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def opened(path):
    with Image.open(path) as image:
        return np.array(image)


def test_a_folder_gives_masks_overlays_and_sizes(command, data, out, capsys):
    save(data / "초음파 (1)/é.png")
    dicom(data / "1.2.840.3", loop(3), SequenceOfUltrasoundRegions=[region(0, 0, 47, 79, 0.1, 0.3)])
    assert command(data) == 0
    assert listing(out / "masks") == [*(f"1.2.840.3/frame_0000{n}.png" for n in range(3)), "초음파 (1)/é.png"]
    assert listing(out / "overlays") == ["1.2.840.3.mp4", "초음파 (1)/é.png"]
    assert np.array_equal(opened(out / "masks/초음파 (1)/é.png"), blob() * 255)
    assert np.array_equal(opened(out / "masks/1.2.840.3/frame_00002.png"), blob(16) * 255)
    columns = ("file", "frame", "class", "unit", "area", "height", "width", "left")
    assert [[row[column] for column in columns] for row in rows(out / "lesions.csv")][2:] == [
        ["1.2.840.3", "2", "lesion", "mm", "11.52", "1.6", "7.2", "32"],
        ["초음파 (1)/é.png", "0", "lesion", "px", "384.0", "16.0", "24.0", "48"],
    ]
    assert "2 of 2 files done; lesions found: 4" in capsys.readouterr().out


def test_classes_are_spread_over_the_grey_levels(out):
    path = write_mask(Job(out, "a", "a.png"), 0, 1, np.array([[0, 1, 2, 3]], np.uint8), 3, out)
    assert opened(path).tolist() == [[0, 85, 170, 255]]


def test_masks_only_and_a_given_spacing(command, data, out):
    assert command(save(data / "a.png"), "--masks-only") == 0
    assert [file for file in listing(out) if not file.startswith(".mfseg-")] == ["files.csv", "masks/a.png"]
    assert command(data, "--spacing-mm", "0.5,2") == 0
    assert [(row["unit"], row["height"], row["width"]) for row in rows(out / "lesions.csv")] == [("mm", "8.0", "48.0")]


def test_same_names_never_collide(command, data, out):
    files = ["x/a.png", "y/a.png", "y/a.jpg", "y/a.png.bmp", "z/B.png", "z/b.bmp", "cine/frame_00001.png"]
    for shift, file in enumerate(files):
        save(data / file, shift)
    dicom(data / "cine.dcm", loop(2))
    assert command(data, data / "x/a.png", "--keep-masks") == 0
    names = {row["file"]: row["name"] for row in rows(out / "files.csv")}
    assert len({name.lower() for name in names.values()}) == len(listing(out / "masks")) - 1 == 8
    assert (names["x/a.png"], names["y/a.jpg"]) == ("x/a", "y/a.jpg")
    for shift, file in enumerate(files):
        assert np.array_equal(opened(out / f"masks/{names[file]}.png"), blob(shift) * 255)


def test_several_paths_are_named_from_the_folder_that_holds_them(data, out):
    jobs = plan([save(data / "x/a.png"), save(data / "y/a.png").parent, data / "gone/b.png"], out)
    assert [job.name for job in jobs] == ["x/a", "y/a", "gone/b"]


def test_later_runs_add_to_a_folder_and_replace_only_their_own_results(command, data, out):
    first, second = save(data / "x/=a.png"), save(data / "y/=a.png", 8)
    assert [command(first), command(second), command(save(first, 16))] == [0, 0, 0]
    found = [(row["file"], row["name"], row["left"]) for row in rows(out / "lesions.csv")]
    assert found == [("'=a.png", "'=a", "32"), ("'=a.png", "'=a~2", "40")]
    assert listing(out / "masks") == ["=a.png", "=a~2.png"]


def test_a_loop_that_has_been_trimmed_keeps_no_surplus_masks(command, data, out):
    assert [command(dicom(data / "a.dcm", loop(count))) for count in (4, 2)] == [0, 0]
    assert listing(out / "masks") == ["a/frame_00000.png", "a/frame_00001.png"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_loop_and_stills_named_as_its_frames_stay_apart_in_separate_runs(command, data, out, order):
    dicom(data / "loops/cine.dcm", loop(2))
    save(data / "stills/cine/frame_00001.png", 30)
    assert [command(data / folder) for folder in ("loops", "stills")[::order] * 2] == [0] * 4
    lefts = [int(opened(mask).any(axis=0).argmax()) for mask in out.glob("masks/*/*")]
    assert sorted(lefts) == [18, 40, 48]


def test_threads_and_shards_give_the_same_files(data, tmp_path):
    for shift in range(8):
        save(data / f"{shift}.png", shift)
    whole, shards = tmp_path / "whole", tmp_path / "shards"
    predict(plan([data], whole), Threshold(), whole, threads=3)
    for first in (1, 0):
        predict(plan([data], shards, shard=slice(first, None, 2)), Threshold(), shards)
    assert listing(whole) == listing(shards)
    assert all((whole / file).read_bytes() == (shards / file).read_bytes() for file in listing(whole))


def test_videos_in_parallel(data, out):
    data.mkdir()
    for number in range(4):
        video(data / f"{number}.mp4", loop()[number:])
    assert predict(plan([data], out), Threshold(), out, threads=3) == []
    for number in range(4):
        assert np.mean(opened(out / f"masks/{number}/frame_00001.png") == blob(8 * number + 8) * 255) > 0.99


def test_earlier_results_are_not_inputs(command, data):
    source = save(data / "a.png")
    for folder in (data / "first", data / "second", data, data):
        assert command(data, "--out", folder, "--nifti") == 0
        assert [row["source"] for row in rows(folder / "files.csv")] == [str(source)]


def test_a_data_sets_masks_are_passed_over_but_scans_named_like_them_are_not(data, out, caplog):
    save(data / "a.png")
    write_picture(data / "a_mask.png", blob() * np.uint8(255))
    write_picture(data / "a_seg.png", texture(0))
    assert [job.name for job in plan([data], out)] == ["a", "a_seg"]
    assert "passed over 1 masks of the other images: a_mask.png" in caplog.text
    assert [job.name for job in plan([data], out, keep_masks=True)] == ["a", "a_mask", "a_seg"]


def test_simultaneous_runs_keep_each_others_results(data, out):
    sources = [save(data / f"{shift}/a.png", shift) for shift in range(6)]
    planned = threading.Barrier(len(sources))

    def run(source):
        jobs = plan([source], out)
        planned.wait(30)
        predict(jobs, Threshold(source.parent.name), out, Outputs(coco=True))

    with ThreadPoolExecutor(len(sources)) as pool:
        list(pool.map(run, sources))
    assert sorted(int(row["left"]) for row in rows(out / "lesions.csv")) == list(range(43, 49))
    assert len(listing(out / "masks")) == len(rows(out / "files.csv")) == 6
    predict(plan([sources[0]], out), Threshold(), out)
    document = json.loads((out / "coco.json").read_text())
    classes = {category["id"]: category["name"] for category in document["categories"]}
    found = {classes[lesion["category_id"]]: lesion["bbox"][0] for lesion in document["annotations"]}
    assert found == {"lesion": 48} | {str(shift): 48 - shift for shift in range(1, 6)}


@pytest.mark.parametrize("theirs", ["masks/a.png", "lesions.csv", "coco.json"])
def test_someones_own_files_are_not_replaced(command, data, out, theirs, capsys):
    (out / theirs).parent.mkdir(parents=True)
    (out / theirs).write_text("drawn by hand")
    assert command(save(data / "a.png")) == 2
    assert "choose another --out" in capsys.readouterr().err
    assert listing(out) == [theirs]


def test_an_input_is_not_replaced(command, data, out):
    assert command(save(data / "a.png")) == 0
    with pytest.raises(MfsegError, match="lies where results are written"):
        plan([out / "overlays/a.png"], out)


def test_one_bad_file_does_not_cost_the_rest(command, data, out, capsys):
    save(data / "good.png")
    (data / "half.jpg").write_bytes(encoded(picture())[:700])
    (data / "empty.png").touch()
    frames = [encoded(frame) for frame in loop(3)]
    dicom(data / "loop.dcm", loop(3), "YBR_FULL_422", uid.JPEGBaseline8Bit, [*frames[:2], frames[2][:700]])
    dicom(data / "report.dcm", loop(1), SOPClassUID=uid.BasicTextSRStorage, PixelData=None)
    assert command(data, data / "missing.png") == 1
    messages = capsys.readouterr().err
    for expected in [
        "half.jpg: cannot be",
        "empty.png: the file is empty",
        "loop.dcm: frame 2",
        "missing.png: no such",
    ]:
        assert expected in messages
    assert listing(out / "masks") == listing(out / "overlays") == ["good.png"]
    statuses = [row["status"] for row in rows(out / "files.csv")]
    assert statuses == ["failed", "done", "failed", "failed", "failed", "passed over"]


def test_a_result_that_cannot_be_saved_fails_alone(data, out):
    jobs = plan([save(data / "a.png"), save(data / "b.png")], out)
    (out / "masks/a.png").mkdir(parents=True)
    (failure,) = predict(jobs, Threshold(), out)
    assert (failure.path, listing(out / "masks")) == (data / "a.png", ["b.png"])


def test_an_interrupted_run_lists_what_it_finished(data, out):
    def interrupt(outcome):
        raise KeyboardInterrupt

    jobs = plan([save(data / f"{number}.png") for number in range(9)], out)
    with pytest.raises(KeyboardInterrupt):
        predict(jobs, Threshold(), out, report=interrupt)
    assert [row["file"] for row in rows(out / "lesions.csv")] == listing(out / "masks") != []


def test_warnings_reach_the_terminal_and_the_table(command, data, out, capsys):
    dicom(data / "a.dcm", loop(1), SequenceOfUltrasoundRegions=[region(0, 0, 95, 159, 0.1)])
    assert command(save(data / "b.png").parent, "--dicom-seg") == 0
    assert "a.dcm: its ultrasound regions overrun" in capsys.readouterr().err
    assert "is not DICOM" in rows(out / "files.csv")[1]["message"]
    assert [row["unit"] for row in rows(out / "lesions.csv")] == ["px", "px"]


def test_nothing_to_do_says_what_was_looked_for(command, data, out, capsys):
    assert command(data) == 2
    assert "no such file" in capsys.readouterr().err
    data.mkdir()
    assert command(data) == 2
    assert "looked for DICOM, PNG" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="names are text elsewhere")
def test_a_name_that_is_not_text(command, data, out):
    save(data / os.fsdecode(b"caf\xe9.png"))
    assert [command(data), command(data)] == [0, 0]
    assert len(rows(out / "lesions.csv")) == len(listing(out / "masks")) == 1


@pytest.mark.parametrize("option", ["--threads=0", "--spacing-mm=-1", "--spacing-mm=1,2,3", "--spacing-mm=nan"])
def test_bad_options(command, data, option):
    with pytest.raises(SystemExit, match="2"):
        command(data, option)
