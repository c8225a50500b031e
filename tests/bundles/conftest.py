import os
import subprocess
import sys
from contextlib import ExitStack

import pydicom
import pytest

import mfseg
from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.data.phantoms import write_phantoms
from mfseg.storage import output_lock

# As `python -m monai.bundle`, with sockets refused and none of the variables under which MLflow keeps quiet anyway.
WATCHED = """
import runpy, sys
tried = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        tried.append(arguments)
        raise OSError("no network")
sys.addaudithook(refuse)
runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
import mlflow.telemetry
assert mlflow.telemetry.get_telemetry_client() is None and not tried, tried
"""


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms") / "scans #1"
    write_phantoms(folder, 60, seed=0, shape=(96, 144))
    return folder


@pytest.fixture(scope="session")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_phantoms(folder, 8, seed=2, shape=(48, 80))
    return folder


@pytest.fixture
def as_ultrasound():
    def write(picture, path):
        still = pydicom.Dataset()
        still.update({"Modality": "US", "SOPClassUID": pydicom.uid.UltrasoundImageStorage})
        still.set_pixel_data(mfseg.read(picture)[0][..., 0], "MONOCHROME2", 8)
        still.save_as(path, enforce_file_format=True)
        return path

    return write


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr("mfseg.training.session.export_onnx", lambda network, record, path, images: path.touch())
    monkeypatch.setattr("mfseg.training.session.latency_ms", lambda *_: 1.0)


@pytest.fixture
def no_sockets(monkeypatch):
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network")

    for name in ("socket.connect", "socket.connect_ex", "socket.sendto", "getaddrinfo"):
        monkeypatch.setattr(f"socket.{name}", refuse)
    yield
    assert not tried


@pytest.fixture
def in_use(monkeypatch):
    """Claims a file in a folder until the test ends, under the mark of another process."""
    monkeypatch.setattr(output_lock, "PATIENCE", 0.01)
    with ExitStack() as held:

        def claim(file):
            with monkeypatch.context() as patch:
                patch.setattr(output_lock, "process_mark", lambda: "other")
                held.enter_context(output_lock.locked_output(file.parent, [file.name]))

        yield claim


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session", params=NETWORKS)
def network(request):
    return request.param


@pytest.fixture(scope="session")
def trained(network, data, runs, tmp_path_factory):
    """A run folder whose model has learnt enough to find the phantoms' lesions."""
    before = {file: file.stat().st_mtime_ns for file in data.rglob("*")}
    settings = {
        "config_file": BUNDLES / network / "configs/train.yaml",
        "dataset_dir": data,
        "output_dir": runs / network,
        "epochs": 30,
        "size": 64,
        "threads": 1,
    }
    words = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
    environment = {"HOME": str(tmp_path_factory.mktemp("home"))}
    environment |= {
        name: value for name, value in os.environ.items() if name.startswith(("PATH", "OPENBLAS", "SYSTEMROOT"))
    }
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, "run", "training", *words], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "left" in done.stderr
    assert {file: file.stat().st_mtime_ns for file in data.rglob("*")} == before
    return runs / network
