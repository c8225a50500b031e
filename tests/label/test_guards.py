"""What the server refuses."""

import asyncio
import json
import socket

import numpy as np
import psutil
import pytest
from label.serving import SHAPE, add_phantoms

from mfseg.cli import main
from mfseg.label.guard import Guard


def test_it_listens_on_loopback_only(server):
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert [tuple(one.laddr) for one in listening] == [("127.0.0.1", server.port)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234"}, 200),
        ({"Origin": "http://viewer.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_foreign_pages_and_names_get_no_answer(server, headers, status):
    reply = server.ask("GET", "/datastore/", status, headers=headers)
    assert ("access-control-allow-origin" in reply.headers) == (status == 200 and "Origin" in headers)


@pytest.mark.parametrize(
    ("hosts", "name", "status"),
    [([], "localhost", 403), (["lab.test"], "lab.test:8000", 200), (["lab.test"], "x", 403)],
)
def test_another_machine_is_answered_only_once_that_is_allowed(hosts, name, status):
    sent = []

    async def send(message):
        sent.append(message)

    async def app(scope, receive, send):
        await send({"status": 200})

    scope = {"type": "http", "path": "/info/", "client": ("192.0.2.7", 1), "headers": [(b"host", name.encode())]}
    asyncio.run(Guard(app, hosts)(scope, None, send))
    assert sent[0]["status"] == status


def test_no_path_outside_the_studies_is_read(server, tmp_path):
    add_phantoms(tmp_path, 1)
    outside = tmp_path / "0-0.png"
    (server.studies / "extra/link.png").symlink_to(outside)
    climbing = f"{server.state}/scratch/{'../' * 30}{outside}"
    for name in (str(outside), f"{'../' * 30}{outside}", climbing, "extra/link"):
        server.infer(name, 404)
        server.ask("POST", "/infer/mfseg?image=0-0", 404, data={"params": json.dumps({"image": name})})
        server.ask("GET", "/datastore/image", 404, params={"image": name})
        server.ask("POST", "/infer/wsi_v2/mfseg", 400, params={"image": name})
    (tmp_path / "meta.info").write_text(json.dumps({"image": str(outside)}))
    server.ask("POST", "/infer/mfseg", 404, params={"session_id": str(tmp_path)})
    assert (tmp_path / "meta.info").exists()

    (tmp_path / "raw").write_bytes(bytes(SHAPE[0] * SHAPE[1]))
    header = f"NRRD0004\ntype: uint8\ndimension: 2\nsizes: 96 64\nencoding: raw\ndata file: {tmp_path / 'raw'}\n\n"
    (tmp_path / "pointer.nrrd").write_text(header)
    assert "another file" in server.infer("", 400, files={"file": ("a.nrrd", header)}).text
    assert "another file" in server.submit("0-0", tmp_path / "pointer.nrrd", 400)["detail"]
    server.ask("PUT", "/datastore/image?image=new", 400, files={"file": ("a.nrrd", header)})


def test_no_request_writes_outside_the_studies_or_harms_an_image_or_model(server):
    image, other = ((server.studies / name).read_bytes() for name in ("0-0.png", "0-1.png"))
    for name in ("../escaped", "0-0", ".hidden"):
        server.ask("PUT", "/datastore/image", 400, params={"image": name}, files={"file": ("a.png", other)})
    server.submit("0-0", np.zeros(SHAPE), 400, tag="../..")
    server.infer("0-0", 400, result_extension="/../../a.nrrd")
    server.ask("DELETE", "/datastore/image?id=0-0", 400)
    server.ask("PUT", "/session/?uncompress=true", 400, files={"files": ("a.tar", b"")})
    server.ask("DELETE", "/model/mfseg", 404)
    assert (server.studies / "0-0.png").read_bytes() == image
    assert list(server.studies.parent.iterdir()) == [server.studies]
    assert server.ask("GET", "/logs/").headers["content-type"].startswith("text/plain")


def test_a_request_cannot_hand_the_config_an_expression(server, tmp_path):
    expression = f"$open({str(tmp_path / 'ran')!r}, 'w')"
    assert "whole number" in server.ask("POST", "/train/mfseg", 400, json={"max_epochs": expression}).text
    server.ask("POST", "/train/?run_sync=true", 400, json={"mfseg": {"size": expression}})
    server.ask("POST", "/train/other", 404, json={})
    assert not (tmp_path / "ran").exists()


def test_the_command_says_why_it_cannot_start(server, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, cause in (
            ([tmp_path, "--host", "0.0.0.0"], "no login"),
            ([tmp_path, "--port", taken.getsockname()[1]], "--port"),
            ([tmp_path / "none", "--port", 0], "no such folder"),
            ([tmp_path, "--port", 0, "--model", tmp_path / "none"], "no such model"),
            ([server.studies, "--port", 0], "another server"),
        ):
            assert main(["label", *map(str, words)]) == 2
            assert cause in capsys.readouterr().err
