"""A whole job through a real Label Studio server. Run it with `make test-label-studio`."""

import json
import os
import secrets
import socket
import subprocess
import time
import urllib.request

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from napari_iastaple import read_crowd, score
from napari_iastaple.cli.main import main
from tests.crowdsourcing import folders as scenes

PROGRAM = os.environ.get("IASTAPLE_LABEL_STUDIO")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="IASTAPLE_LABEL_STUDIO names no program")

PRIVATE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}
STARTUP_SECONDS = 900


@pytest.fixture
def api(tmp_path):
    """A function that calls a fresh server, which listens on loopback only."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token, log = secrets.token_hex(20), tmp_path / "server.log"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path, content=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/api/{path}",
            None if content is None else json.dumps(content).encode(),
            {"Authorization": f"Token {token}", "Content-Type": "application/json"},
        )
        with direct.open(request, timeout=120) as response:
            return json.load(response)

    options = {
        "--internal-host": "127.0.0.1",
        "--port": str(port),
        "--data-dir": str(tmp_path / "server"),
        "--username": "test@example.org",
        "--password": secrets.token_hex(12),
        "--user-token": token,
    }
    command = [PROGRAM, "start", "--no-browser", "--enable-legacy-api-token"]
    command += [word for option in options.items() for word in option]
    settings = {f"LABEL_STUDIO_{name}": value for name, value in PRIVATE.items()}
    home = {"XDG_CONFIG_HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | settings | home, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while True:
            try:
                call("projects/")
                break
            except OSError:
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(1)
        yield call
    finally:
        server.kill()
        server.wait()


def iastaple(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_round_trip(api, tmp_path):
    job, export, tissue = tmp_path / "job", tmp_path / "export.json", scenes.tissue()
    tifffile.imwrite(tmp_path / "wing.tif", tissue.image)
    iastaple("tasks", "start", tmp_path / "wing.tif", "--out", job, "--passes", 2)
    config = (job / "round-01" / "label-studio" / "config.xml").read_text()
    number = api("projects/", {"title": "Wing", "label_config": config})["id"]

    submitted, said = [], ""
    while "passes are done" not in said:
        latest, drawn = sorted(job.glob("round-*"))[-1], scenes.drawings(job)
        ours = json.loads((latest / "label-studio" / "tasks.json").read_text())
        assert api(f"projects/{number}/import", ours)["task_count"] == len(drawn)
        for task in api(f"tasks/?project={number}&page_size=1000")["tasks"]:
            if task["data"]["tile"] in drawn:
                _, rings, size = drawn[task["data"]["tile"]]
                api(f"tasks/{task['id']}/annotations/", {"result": [], "was_cancelled": True})
                result = scenes.studio_result(rings, size)
                api(f"tasks/{task['id']}/annotations/", {"result": result})
                submitted += rings
        # Each export holds all the earlier rounds again.
        export.write_text(json.dumps(api(f"projects/{number}/export?exportType=JSON")))
        said = iastaple("tasks", "next", job, export)
        assert f"New answers: {len(drawn)}." in said

    assert read_crowd(job / "crowd.csv").polygon_count == len(submitted)
    edge = np.r_[tissue.reference[[0, -1]].ravel(), tissue.reference[:, [0, -1]].ravel()]
    whole_cells = np.where(np.isin(tissue.reference, edge), 0, tissue.reference)
    for name, source in {
        "job": [job / "crowd.csv"],
        "raw": [export, "--tiles", job / "tiles.csv"],
    }.items():
        out = tmp_path / f"fused-{name}"
        iastaple("fuse", job / "image.tif", *source, "--out", out)
        assert score(out / "cells.tif", whole_cells).as_dict()["jaccard_sparse"] > 0.8
