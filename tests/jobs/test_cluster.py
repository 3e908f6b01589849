"""A real `distributed` cluster, with worker processes, on this computer's loopback address."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from tests.jobs import scenes
from tests.jobs.scenes import QUICK, iastaple, results
from tests.jobs.test_movies import long_job

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        host=LOOPBACK,
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def job(tmp_path):
    return ("fuse", *scenes.folder_of_images(tmp_path, count=4, annotated=3), *QUICK)


def wait_for(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_a_worker_killed_in_mid_job_changes_nothing(client, job, tmp_path):
    iastaple(*job, "--out", tmp_path / "here")
    processes = {
        worker.worker_address: psutil.Process(worker.pid)
        for worker in client.cluster.workers.values()
    }
    with ThreadPoolExecutor(1) as thread:
        there = ("--out", tmp_path / "there", "--scheduler", client.scheduler.address)
        running = thread.submit(iastaple, *job, *there)
        wait_for(lambda: running.done() or list(tmp_path.glob("there/.*/*.json")))
        busy = wait_for(lambda: [name for name, tasks in client.processing().items() if tasks])
        processes[busy[0]].kill()
        assert not running.done()
        running.result(timeout=300)
    assert busy[0] not in client.nthreads()
    assert results(tmp_path / "there") == results(tmp_path / "here")


def test_one_image_and_its_errors_come_back_from_the_cluster(client, tmp_path):
    tissue = scenes.save_image(tmp_path / "tissue.tif", np.tri(128, 160, 90, np.uint8))
    job = ("fuse", *scenes.one_image(tmp_path), "--tissue", tissue, *QUICK)
    there = ("--out", tmp_path / "there", "--scheduler", client.scheduler.address)
    assert "hannel" in iastaple(*job, *there, "--channel", "5", fails=True)
    iastaple(*job, *there)
    iastaple(*job, "--out", tmp_path / "here")
    assert results(tmp_path / "there") == results(tmp_path / "here")


def test_a_cluster_of_another_version_is_refused(client, job, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_iastaple.project.cluster.__version__", "0.0.0")
    there = ("--out", tmp_path / "there", "--scheduler", client.scheduler.address)
    assert "Install the same version" in iastaple(*job, *there, fails=True)
    assert not (tmp_path / "there").exists()


def test_an_address_without_a_scheduler_is_named(job, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_iastaple.project.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{ours.getsockname()[1]}"
        printed = iastaple(*job, "--out", tmp_path / "out", "--scheduler", address, fails=True)
    assert f"No dask scheduler answers at {address}" in printed
    assert not (tmp_path / "out").exists()


def test_a_movie_is_the_same_on_the_cluster(client, tmp_path):
    job = long_job(tmp_path, 6)
    iastaple(*job, "--out", tmp_path / "there", "--scheduler", client.scheduler.address)
    iastaple(*job, "--out", tmp_path / "here")
    assert results(tmp_path / "there") == results(tmp_path / "here")
