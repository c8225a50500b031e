import shutil
from types import SimpleNamespace

import pytest
from label.serving import Server, add_phantoms


@pytest.fixture(scope="session")
def beginning(tmp_path_factory):
    """A server that started with no model, was given labels and trained; and what it said before that."""
    studies = tmp_path_factory.mktemp("label") / "$scans #1 é"
    truth = add_phantoms(studies, 40)
    with Server.of_mfseg(studies, tmp_path_factory.mktemp("viewer"), "--allow-origin", "http://viewer.test") as server:
        before = SimpleNamespace(
            info=server.get("/info/"),
            outline=server.infer("0-0", 400).json(),
            training=server.ask("POST", "/train/mfseg", 400, json={}).json(),
            sample=server.ask("POST", "/activelearning/least_sure").json(),
        )
        for image, mask in truth.items():
            server.submit(image, mask)
        first = server.train(max_epochs=40, size=64)
        yield SimpleNamespace(server=server, truth=truth, before=before, first=first)


@pytest.fixture
def server(beginning):
    """Images that a test adds go in the folder `extra`, and are taken away afterwards."""
    (beginning.server.studies / "extra").mkdir()
    yield beginning.server
    shutil.rmtree(beginning.server.studies / "extra")
    shutil.rmtree(beginning.server.studies / "labels/final/extra", ignore_errors=True)
    beginning.server.get("/datastore/", output="all")
