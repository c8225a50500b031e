import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from predicting.standin import Threshold, save
from reading.samples import dicom, loop

from mfseg.cli import main
from mfseg.writing.results import ResultWriter


class Job:
    """`mfseg predict` on seven files of nine frames, with a model that counts the frames that it is shown."""

    def __init__(self, folder):
        self.data, self.out, self.model, self.frames = folder / "data", folder / "out", folder / "model.onnx", []
        self.model.write_text("weights")
        for shift, file in enumerate(["a.png", "a.bmp", "b.png", "=c.png", "x/a.png", "x/é.png"]):
            save(self.data / file, shift)
        dicom(self.data / "loop.dcm", loop(3))

    record = Threshold().record

    def outlines(self, image):
        self.frames.append(image)
        return Threshold().outlines(image)

    def run(self, *words):
        return main([str(word) for word in ("predict", self.data, "--model", self.model, "--out", self.out, *words)])

    def redone(self, *words, status=0):
        self.frames.clear()
        assert self.run("--shard", "1/1", *words) == status
        return len(self.frames)


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path)
    monkeypatch.setattr("mfseg.inference.segmenter.load", lambda model, **options: job)
    return job


def results(out):
    files = (file for file in out.rglob("*") if file.is_file() and ".mfseg-receipts" not in file.parts)
    return {file.relative_to(out): file.read_bytes() for file in files}


@pytest.mark.parametrize("numbers", [range(3), range(1, 10)])
def test_shards_at_once_leave_what_one_run_does_and_do_each_file_once(job, tmp_path, numbers):
    options = ["--coco", "--nifti"]
    with ThreadPoolExecutor(len(numbers)) as pool:
        assert not any(pool.map(lambda number: job.run("--shard", f"{number}/{len(numbers)}", *options), numbers))
    assert len(job.frames) == 9
    assert job.run("--out", tmp_path / "single", *options) == 0
    assert results(job.out) == results(tmp_path / "single")
    assert job.redone(*options) == 0
    assert results(job.out) == results(tmp_path / "single")


def test_a_job_killed_before_its_tables_skips_its_files_and_still_lists_them(job, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as killed:
        killed.setattr(ResultWriter, "write_tables", lambda *_: None)
        job.run("--shard", "0/2", "--coco")
    done = len(job.frames)
    assert 0 < job.redone("--coco") == 9 - done
    assert "4 of them by an earlier run" in capsys.readouterr().out
    job.run("--out", tmp_path / "single", "--coco")
    assert results(job.out) == results(tmp_path / "single")


@pytest.mark.parametrize("option", ["--accurate", "--spacing-mm=2", "--masks-only", "--nifti"])
def test_another_setting_is_done_afresh(job, tmp_path, option):
    assert [job.redone(), job.redone(option), job.redone(option)] == [9, 9, 0]
    assert len(list((job.out / "overlays").rglob("*.png"))) == 6


def test_another_model_input_or_result_is_done_afresh(job):
    job.redone()
    job.model.write_text("WEIGHTS")
    assert job.redone() == 9
    shutil.copy2(job.data / "a.bmp", job.data / ".before")
    shutil.copystat(job.data / ".before", save(job.data / "a.bmp", 9))  # The same size and time.
    assert job.redone() == 1
    (job.out / "masks/loop/frame_00001.png").unlink()
    assert job.redone() == 3
    shutil.copy(job.out / "masks/x/a.png", job.out / "masks/b.png")
    assert job.redone() == 1
    next((job.out / ".mfseg-receipts").iterdir()).write_text("{")
    assert job.redone() > 0


def test_a_changed_input_loses_its_old_results(job):
    job.redone()
    dicom(job.data / "loop.dcm", loop(2))
    (job.data / "b.png").write_text("damaged")
    assert job.redone(status=1) == 2
    assert len(list((job.out / "masks/loop").iterdir())) == 2
    assert not (job.out / "masks/b.png").exists()
    assert "b.png" not in (job.out / "lesions.csv").read_text(encoding="utf-8")


def test_a_header_is_no_proof_of_the_pixels_beside_it(job):
    header = "NDims = 2\nDimSize = 4 4\nElementType = MET_UCHAR\nElementDataFile = "
    (job.data / "apart.mhd").write_text(f"{header}apart.raw\n")
    (job.data / "apart.raw").write_bytes(bytes(range(16)))
    (job.data / "whole.mha").write_bytes(f"{header}LOCAL\n".encode() + bytes(range(16)))
    assert [job.redone(), job.redone()] == [11, 1]


@pytest.mark.parametrize("shard", ["3", "4/3", "0/0", "-1/3", "a/b"])
def test_bad_shards(job, shard):
    with pytest.raises(SystemExit, match="2"):
        job.run(f"--shard={shard}")
