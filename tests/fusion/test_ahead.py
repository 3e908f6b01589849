"""The second process of a first run."""

import os
import subprocess
import sys
from threading import Lock

import numba
import pytest

from napari_iastaple import Parameters
from napari_iastaple.fusion import ahead


@pytest.fixture
def children(monkeypatch):
    started, popen = [], subprocess.Popen

    def start(_command, **options):
        started.append(popen([sys.executable, "-c", "import time; time.sleep(60)"], **options))
        return started[-1]

    monkeypatch.setattr(ahead, "_once", Lock())
    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    return started


def compile_a_kernel():
    def uncached():
        return 1

    uncached.__module__ = "napari_iastaple.fusion.engine"
    numba.njit(uncached)()


def test_it_starts_with_the_first_compilation_and_is_ended_with_the_block(children):
    with ahead.compiling_ahead(Parameters()):
        assert not children
        compile_a_kernel()
        compile_a_kernel()
        assert [child.poll() for child in children] == [None]
    assert children[0].returncode not in (None, 0)


@pytest.mark.parametrize("case", ["one thread", "frozen", "no cache"])
def test_it_does_not_start_where_it_could_not_help(children, monkeypatch, case):
    if case == "frozen":
        monkeypatch.setattr(sys, "executable", "/opt/viewer/viewer")
    if case == "no cache":
        monkeypatch.setattr(ahead, "can_cache", lambda: False)
    with ahead.compiling_ahead(Parameters(threads=1 if case == "one thread" else None)):
        compile_a_kernel()
    assert not children


def test_it_ends_if_nobody_listens(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", ahead.__name__, "vote"],
        stdout=writing,
        stderr=subprocess.PIPE,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
    )
    os.close(writing)
    assert b"os.write" in done.stderr
    assert not list(tmp_path.rglob("*.nbc"))
