"""One finished run of each network, through every interface."""

import csv
import json
import shutil
import subprocess
import sys

import cv2
import monai.bundle
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from mlflow import MlflowClient
from monai.bundle import ConfigWorkflow

import mfseg
from benchmarks.commands import write_loop
from mfseg.bundles import BUNDLES
from mfseg.cli import main
from mfseg.errors import InputError, MfsegError
from mfseg.export import export_onnx, onnx_file
from mfseg.inference.runtime import CUDA, CudaGraphRuntime
from mfseg.inference.segmenter import Segmenter
from mfseg.storage.network_spec import NetworkSpec
from mfseg.training import TrainedModel, prepared


def command(*words):
    return main([str(word) for word in words])


def read_json(path):
    return json.loads(path.read_text())


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_best_epoch_is_kept_and_onnx_repeats_its_validation_score(trained, data, tmp_path):
    best = read_json(trained / "run.json")["best"]
    scores = {int(row["epoch"]): float(row["val_score"]) for row in read_rows(trained / "history.csv")}
    assert best["epoch"] == max(epoch for epoch, score in scores.items() if score >= max(scores.values()) - 0.02)
    validation = [row["image"] for row in read_rows(trained / "splits.csv") if row["split"] == "val"]
    (tmp_path / "val.csv").write_text("image,split\n" + "".join(f"{name},test\n" for name in validation))
    assert command("evaluate", data, "--model", trained, "--splits", tmp_path / "val.csv", "--out", tmp_path) == 0
    summary = read_json(tmp_path / "summary.json")
    assert summary["dice_mean"] == pytest.approx(best["val_dice_mean"], abs=1e-3)
    assert summary["images_seen_in_training"] == len(validation)


@pytest.mark.parametrize("kinds", [["evaluate"], ["train", "evaluate"]])
def test_evaluate_leaves_out_what_the_model_saw_and_agrees_with_the_bundle(trained, network, data, tmp_path, kinds):
    assert command("evaluate", data, "--model", trained / "models/model.onnx", "--out", tmp_path / "ours") == 0
    test_rows = {row["image"] for row in read_rows(trained / "splits.csv") if row["split"] == "test"}
    assert {row["image"] for row in read_rows(tmp_path / "ours/cases.csv")} == test_rows
    config = [str(BUNDLES / network / f"configs/{kind}.yaml") for kind in kinds]
    monai.bundle.run(
        "evaluating",
        config_file=config,
        dataset_dir=str(data),
        model_dir=str(trained),
        output_dir=str(tmp_path / "bundle"),
    )
    ours, bundle = (read_json(tmp_path / name / "summary.json") for name in ("ours", "bundle"))
    assert ours["dice_mean"] > 0.5 and ours.pop("problems") == bundle.pop("problems") == []
    figures = [name for name, value in ours.items() if type(value) in (int, float)]
    assert [bundle[name] for name in figures] == pytest.approx([ours[name] for name in figures], abs=1e-3)


def test_predict_python_and_the_runs_own_inference_config_give_one_answer(trained, data, tmp_path):
    assert command("predict", data / "images", "--model", trained, "--out", tmp_path / "ours") == 0
    config = str(trained / "configs/inference.yaml")
    monai.bundle.run(
        "inference", config_file=config, dataset_dir=str(data / "images"), output_dir=str(tmp_path / "bundle")
    )
    segment, lesion_pixels, differing = mfseg.load(trained), 0, 0
    for image in (data / "images").iterdir():
        ours, bundle = (cv2.imread(tmp_path / name / "masks" / image.name, 0) > 0 for name in ("ours", "bundle"))
        result = segment(mfseg.read(image)[0])
        assert ours.shape == (96, 144) and np.array_equal(ours, result.mask)
        least = segment.record.threshold if len(result.lesions) > 1 else segment.record.fallback
        assert all(least < lesion.score <= 1 for lesion in result.lesions)
        lesion_pixels, differing = lesion_pixels + ours.sum(), differing + (ours != bundle).sum()
    assert differing < 1e-3 * lesion_pixels


def test_the_bundle_names_a_bad_file_and_does_the_rest(trained, data, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    shutil.copy(data / "images/000.png", tmp_path / "in/good.png")
    (tmp_path / "in/bad.png").write_bytes((data / "images/000.png").read_bytes()[:500])
    with pytest.raises(SystemExit, match="1"):
        monai.bundle.run(
            "inference",
            config_file=str(trained / "configs/inference.yaml"),
            dataset_dir=str(tmp_path / "in"),
            output_dir=str(tmp_path / "out"),
        )
    assert [file.name for file in (tmp_path / "out/masks").iterdir()] == ["good.png"]
    assert "bad.png" in capsys.readouterr().err
    assert [row["status"] for row in read_rows(tmp_path / "out/files.csv")] == ["failed", "done"]


def test_the_bundle_passes_on_a_caution_about_the_modality(trained, data, tmp_path, as_ultrasound):
    model = shutil.copytree(trained, tmp_path / "model")
    (model / "models/model.json").write_text(
        json.dumps(read_json(model / "models/model.json") | {"modalities": ["ES"]})
    )
    still = as_ultrasound(data / "images/000.png", tmp_path / "still.dcm")
    monai.bundle.run(
        "inference", config_file=str(model / "configs/inference.yaml"), dataset_dir=still, output_dir=tmp_path / "out"
    )
    assert "modality is US, but the model was made for ES" in read_rows(tmp_path / "out/files.csv")[0]["message"]


def test_a_calibrated_loop_gets_the_same_millimetres_from_the_bundle(trained, data, tmp_path):
    still = next(mask for mask in sorted((data / "masks").iterdir()) if (cv2.imread(mask) > 0).mean() > 0.07)
    loop = write_loop(tmp_path / "loop.dcm", data / "images" / still.name, frames=3)
    assert command("predict", loop, "--model", trained, "--out", tmp_path / "ours") == 0
    config = str(trained / "configs/inference.yaml")
    monai.bundle.run("inference", config_file=config, dataset_dir=str(loop), output_dir=str(tmp_path / "bundle"))
    ours, bundle = (read_rows(tmp_path / name / "lesions.csv") for name in ("ours", "bundle"))
    assert {(row["frame"], row["unit"]) for row in bundle} == {("0", "mm"), ("1", "mm"), ("2", "mm")}
    assert [float(row["area"]) for row in bundle] == pytest.approx([float(row["area"]) for row in ours], rel=1e-3)


@pytest.mark.parametrize("name", ["predict", "evaluate"])
def test_the_fast_path_imports_no_torch(trained, data, tmp_path, name):
    script = (
        "import sys, mfseg.cli; assert not mfseg.cli.main(); assert not {'torch', 'monai', 'mlflow'} & set(sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, name, data, "--model", trained, "--out", tmp_path]).returncode
        == 0
    )


@pytest.mark.parametrize(("kind", "workflow_type"), [("train", "train"), ("evaluate", "eval"), ("inference", "infer")])
def test_the_run_folder_is_a_bundle_with_the_required_ids(trained, data, tmp_path, kind, workflow_type):
    config = str(trained / f"configs/{kind}.yaml")
    workflow = ConfigWorkflow(
        config, workflow_type=workflow_type, dataset_dir=str(data), output_dir=str(tmp_path / "out")
    )
    workflow.initialize()
    assert workflow.check_properties() == []


def test_metadata_verifies(trained, network):
    for bundle in (BUNDLES / network, trained):
        monai.bundle.verify_metadata(
            str(bundle / "configs/metadata.json"), filepath=str(BUNDLES / "metadata.schema.json")
        )
    assert read_json(trained / "configs/metadata.json")["network_data_format"]["inputs"]["image"]["spatial_shape"] == [
        64,
        64,
    ]


def test_mlflow_has_the_run_and_no_names(trained, network, data):
    client = MlflowClient(f"sqlite:///{trained.parent / 'mlflow.db'}")
    run = client.get_run(read_json(trained / "run.json")["mlflow_run"])
    assert run.info.status == "FINISHED"
    assert (run.data.params["bundle"], run.data.params["epochs"], len(run.data.params["train_fingerprint"])) == (
        network,
        str(len(read_rows(trained / "history.csv"))),
        64,
    )
    assert run.data.tags["version.monai"] == monai.__version__
    logged = [metric.value for metric in client.get_metric_history(run.info.run_id, "train_loss")]
    assert logged == pytest.approx([float(row["train_loss"]) for row in read_rows(trained / "history.csv")])
    assert "model/model.onnx" in [file.path for file in client.list_artifacts(run.info.run_id, "model")]
    for file in [trained.parent / "mlflow.db", *(trained.parent / "mlartifacts").rglob("model.*")]:
        assert not [
            text for text in (data.name, data.parent.name, "000.png", sys.prefix) if text.encode() in file.read_bytes()
        ]


def test_init_takes_the_weights_that_fit(trained):
    model = TrainedModel(trained)
    source = model.fill(model.build())
    started = prepared(
        type(source)(classes=3, **NetworkSpec.of(model.record.network).layer_arguments), "cpu", init=trained
    )
    assert torch.equal(next(started.parameters()), next(source.parameters()))
    other = mfseg.networks.MFANet() if isinstance(source, mfseg.networks.MFLUnet) else mfseg.networks.MFLUnet()
    with pytest.raises(InputError, match="another network"):
        prepared(other, "cpu", init=trained)


def test_an_export_that_differs_from_torch_is_not_written(trained, tmp_path, monkeypatch):
    model = TrainedModel(trained)
    monkeypatch.setattr(onnx_file, "to_onnx", lambda *_: onnx.load(trained / "models/model.onnx"))
    with pytest.raises(MfsegError, match="does not give what torch gives"):
        export_onnx(
            model.build(), model.record, tmp_path / "model.onnx", torch.randint(255, (2, 3, 64, 64), dtype=torch.uint8)
        )
    assert not list(tmp_path.iterdir())


def test_a_model_cannot_name_code_to_run(trained, tmp_path):
    record = read_json(trained / "models/model.json") | {
        "network": {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    }
    (tmp_path / "models").mkdir()
    (tmp_path / "models/model.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="not one of mfseg's or MONAI's networks"):
        TrainedModel(tmp_path).build()


@pytest.mark.parametrize(
    ("record", "message"), [(None, "not an mfseg model"), ('{"format_version": 99}', "newer mfseg")]
)
def test_foreign_and_newer_models_are_refused(trained, tmp_path, record, message):
    model = onnx.load(trained / "models/model.onnx")
    onnx.helper.set_model_props(model, {"mfseg": record} if record else {})
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(InputError, match=message):
        mfseg.load(tmp_path / "other.onnx")


def test_damaged_and_absent_models_are_named(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    for path, message in [
        (tmp_path / "bad.onnx", "damaged"),
        (tmp_path, "holds no"),
        (tmp_path / "none", "no such model"),
    ]:
        with pytest.raises(InputError, match=message):
            mfseg.load(path)


def test_grey_arrays_work_and_other_kinds_are_refused(trained, data):
    segment, frame = mfseg.load(trained), mfseg.read(data / "images/000.png")[0]
    assert np.array_equal(segment(frame[..., 0]).mask, segment(frame).mask)
    assert segment(frame[:1, :1]).mask.shape == (1, 1)
    for wrong in (frame / 255, frame.transpose(2, 0, 1), frame[:0], "a.png"):
        with pytest.raises(MfsegError, match="expected"):
            segment(wrong)


class Stuck:
    """A session whose replays leave the outputs as they were."""

    def __init__(self, session):
        self.io_binding = session.io_binding

    def run_with_iobinding(self, binding):
        pass


@pytest.mark.parametrize(("capture", "falls_back"), [(lambda one: one, False), (Stuck, True), (lambda _: 1 / 0, True)])
def test_fixed_buffers_give_the_plain_result_or_give_way(trained, data, capture, falls_back):
    plain = mfseg.load(trained)
    session = plain.runtime.session
    replayed = Segmenter(CudaGraphRuntime(session, lambda: capture(session), ("cpu", 0)), plain.record)
    for image in sorted((data / "images").iterdir())[:8]:
        frame = mfseg.read(image)[0]
        assert np.array_equal(replayed(frame).mask, plain(frame).mask)
    assert replayed.runtime.failed == falls_back


def test_a_gpu_gives_the_same_masks_or_a_reason(trained, data):
    if CUDA not in onnxruntime.get_available_providers():
        with pytest.raises(MfsegError, match="onnxruntime-gpu"):
            mfseg.load(trained, device="cuda")
        return
    cpu, gpu = mfseg.load(trained), mfseg.load(trained, device="cuda")
    frames = [mfseg.read(image)[0] for image in (data / "images").iterdir()]
    assert np.mean([cpu(frame).mask != gpu(frame).mask for frame in frames]) < 1e-3
