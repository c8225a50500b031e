"""A real server in its own process, and what a viewer does with it."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import requests
import SimpleITK

from mfseg.data.phantoms import phantom
from mfseg.writing import write_picture

SHAPE = (64, 96)
PATIENCE = 600
ENDED = ("DONE", "ERROR", "STOPPED")


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return result


def add_phantoms(folder, count, seed=0):
    """The true mask of each, by its id."""
    random, masks = np.random.default_rng(seed), {}
    for number in range(count):
        image, masks[f"{seed}-{number}"] = phantom(random, SHAPE)
        write_picture(folder / f"{seed}-{number}.png", image)
    return masks


def voxels(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


class Server:
    def __init__(self, command, studies, scratch):
        self.studies, self.scratch, self.state = studies, scratch, studies / ".mfseg-label"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{self.port}", scratch / f"{self.port}.log"
        self.session = requests.Session()
        self.session.trust_env = False
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        environment.pop("MLFLOW_TRACKING_URI", None)
        with self.log.open("wb") as log:
            words = [*map(str, command), "--port", str(self.port)]
            self.process = subprocess.Popen(words, cwd=scratch, env=environment, stdout=log, stderr=log)

    @classmethod
    def of_mfseg(cls, studies, scratch, *options):
        return cls([sys.executable, "-m", "mfseg", "label", studies, *options], studies, scratch)

    def __enter__(self):
        try:
            wait_for(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                child.kill()
            self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(requests.ConnectionError):
            return self.ask("GET", "/info/")

    def ask(self, method, path, status=200, **options):
        reply = self.session.request(method, self.url + path, timeout=PATIENCE, **options)
        assert reply.status_code == status, f"{reply.text}\n{self.log.read_text()[-3000:]}"
        return reply

    def get(self, path, **query):
        return self.ask("GET", path, params=query).json()

    def saved(self, reply):
        suffix = ".nrrd" if reply.content.startswith(b"NRRD") else ".nii.gz"
        assert reply.headers["content-disposition"].rstrip('"').endswith(suffix)
        path = self.scratch / f"{os.urandom(4).hex()}{suffix}"
        path.write_bytes(reply.content)
        return path

    def infer(self, image, status=200, output="image", files=None, **params):
        query = {"image": image, "output": output}
        return self.ask("POST", "/infer/mfseg", status, params=query, data={"params": json.dumps(params)}, files=files)

    def outline(self, image, **params):
        return self.saved(self.infer(image, **{"result_extension": ".nrrd", "result_dtype": "uint8"} | params))

    def submit(self, image, label, status=200, tag="final", **params):
        """`label` is a file, or a mask to send as PNG."""
        if isinstance(label, np.ndarray):
            write_picture(self.scratch / "label.png", label.astype(np.uint8))
            label = self.scratch / "label.png"
        form = {"data": {"params": json.dumps(params)}, "files": {"label": (label.name, label.read_bytes())}}
        return self.ask("PUT", "/datastore/label", status, params={"image": image, "tag": tag}, **form).json()

    def label(self, image, tag="final"):
        return voxels(self.saved(self.ask("GET", "/datastore/label", params={"label": image, "tag": tag})))

    def stats(self):
        return self.get("/info/")["train_stats"]["mfseg"]

    def train(self, **params):
        assert self.ask("POST", "/train/mfseg", json=params).json()["status"] in ("SUBMITTED", "RUNNING")
        wait_for(lambda: self.get("/train/")["status"] in ENDED)
        assert self.get("/train/")["status"] == "DONE", self.log.read_text()[-3000:]
        return self.stats()["trainings"][-1]

    def wait_for_an_epoch(self):
        def has_one():
            assert self.get("/train/")["status"] not in ENDED, self.log.read_text()[-3000:]
            return self.stats().get("epoch")

        wait_for(has_one)
