import errno
import io
import json
import subprocess
import sys
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from napari_iastaple.errors import IastapleError, InputError
from napari_iastaple.io.values import pack_tasks, unpack_tasks
from napari_iastaple.model.crowd import Crowd, Exclusions, Outline, Task
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.model.parameters import METHOD_NAMES, Parameters
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage import project_file as archive
from napari_iastaple.project.storage.project_file import open_project, save_project
from napari_iastaple.project.storage.run_record import crowd_hash
from tests.storage.jobs import assert_same, full_job


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "wing.iastaple"
    save_project(full_job(), path)
    return path


def rewrite(path, name, change):
    """Alter one member of an archive, and keep its checksums right."""
    with ZipFile(path) as source:
        members = {each: source.read(each) for each in source.namelist()}
    members[name] = change(members[name])
    with ZipFile(path, "w") as target:
        for each, content in members.items():
            target.writestr(each, content)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_every_field_comes_back(saved):
    assert_same(open_project(saved), full_job())


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_a_real_fusion_comes_back(method, tmp_path):
    from napari_iastaple.editing.corrections import adopt_result
    from napari_iastaple.fusion.engine import Fusion
    from napari_iastaple.runtime.progress import finish
    from napari_iastaple.simulate.sample import make_sample

    sample = make_sample(shape=(128, 160), workers=6)
    job = Job([ImageWork(ArrayImage("sample", sample.image))], sample.crowd)
    adopt_result(
        job.images[0], finish(Fusion(sample.image, job.crowd, Parameters(method=method)).steps())
    )
    save_project(job, tmp_path / "sample.iastaple")
    opened = open_project(tmp_path / "sample.iastaple")
    assert_same(opened, job)
    again = Fusion(
        sample.image, opened.crowd, opened.parameters, previous=opened.images[0].result
    ).steps()
    assert finish(again).cells.any()


NAMES = st.text(st.characters(), max_size=6)
RINGS = arrays.arrays(float, st.tuples(st.integers(0, 5), st.just(2)))
RUNS = st.none() | arrays.arrays(np.int32, st.tuples(st.integers(0, 4), st.integers(3, 5)))
OUTLINES = st.builds(Outline, RINGS, st.lists(RINGS, max_size=2).map(tuple), RUNS, NAMES)
TASKS = st.builds(Task, NAMES, NAMES, st.lists(OUTLINES, max_size=3).map(tuple), ignored=RUNS)
PIXELS = arrays.arrays(st.sampled_from(["?", "u1", ">u2", "i4", "f4", "f8"]), (37, 49))


@given(
    st.lists(TASKS, max_size=4),
    PIXELS,
    NAMES,
    st.lists(st.tuples(st.text(max_size=6), st.floats(), st.booleans()), max_size=4),
    st.sets(st.integers(1, 2**31 - 1), max_size=4),
)
def test_saving_then_opening_changes_nothing(tmp_path_factory, tasks, pixels, name, rows, accepted):
    job = full_job()
    job.crowd = Crowd(tuple(tasks))
    job.exclusions = Exclusions(frozenset({name}), frozenset((name, *task.key) for task in tasks))
    work = job.images[0]
    work.image, work.accepted = ArrayImage(name, pixels), accepted
    table = pd.DataFrame(rows, columns=["worker", "a new column", "../flag"])
    work.result = replace(work.result, workers=table)
    path = tmp_path_factory.mktemp("project") / "any.iastaple"
    save_project(job, path)
    assert_same(open_project(path), job)


@given(st.lists(TASKS, max_size=4).map(tuple))
def test_tasks_come_back_from_plain_json(tasks):
    assert_same(unpack_tasks(json.loads(json.dumps(pack_tasks(tasks)))), tasks)


@pytest.mark.parametrize(
    "change",
    [
        {"outlines": (Outline(runs=np.array([[2, 3, 8]], np.int32)),)},
        {"outlines": (Outline(runs=np.array([[2, 3, 9]], np.int32), class_name="nucleus"),)},
        {"ignored": np.array([[0, 0, 4]], np.int32)},
    ],
)
def test_a_crowds_hash_follows_its_content_and_not_its_file(change):
    task = Task("ann", "1", (Outline(runs=np.array([[2, 3, 9]], np.int32)),))
    same, other = replace(task, source="moved.tif"), replace(task, **change)
    assert crowd_hash(Crowd((task,))) == crowd_hash(Crowd((same,))) != crowd_hash(Crowd((other,)))


def test_a_snapshot_does_not_follow_later_edits():
    job = replace(full_job(), current=0)
    frozen = Project.from_job(job).snapshot()
    job.images[0].cells[:] = 0
    job.images[0].accepted.clear()
    assert_same(frozen, replace(full_job(), current=0))


def test_damage_anywhere_is_refused_or_harmless(saved):
    whole, refused = saved.read_bytes(), 0
    places = range(0, len(whole), 61)
    for place in places:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with suppress(InputError):
            refused += 1
            assert_same(open_project(saved), full_job())
            refused -= 1
    assert refused > len(places) / 2


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_file_cut_short_is_called_damaged(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(saved.stat().st_size * share)])
    with pytest.raises(InputError, match=r"wing\.iastaple is damaged"):
        open_project(saved)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("project.json", b"[]"),
        ("project.json", b"[" * 100_000),
        ("images/0/cells.npy", npy(np.zeros((2, 2), np.int32))),
        ("images/0/cells.npy", npy(np.zeros((37, 49), np.float32))),
        ("images/0/cells.npy", npy(np.full((37, 49), None))),
        ("crowd/points.npy", npy(np.zeros((1, 2)))),
        ("crowd/runs.npy", npy(np.zeros(1, np.int32))),
    ],
    ids=[
        "no object",
        "deep",
        "wrong size",
        "wrong type",
        "pickle",
        "too few vertices",
        "too few runs",
    ],
)
def test_parts_that_do_not_fit_are_refused(saved, name, content):
    rewrite(saved, name, lambda _: content)
    with pytest.raises(InputError, match=r"wing\.iastaple is damaged"):
        open_project(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.iastaple cannot be opened"):
        open_project(tmp_path / "gone.iastaple")


def test_a_newer_file_asks_for_an_upgrade(saved):
    newer = {"version": 4, "written_by": "9.0", "images": "laid out anew"}
    rewrite(saved, "project.json", lambda text: json.dumps(json.loads(text) | newer))
    with pytest.raises(InputError, match=r"newer napari-iastaple \(9\.0\).*Upgrade"):
        open_project(saved)


def test_an_oversized_archive_is_refused_before_it_is_unpacked(saved):
    with ZipFile(saved, "a") as file:
        file.writestr("padding", b"")
        file.getinfo("padding").file_size = 2**40
    with pytest.raises(InputError, match=r"too large.*1024\.0 GiB.*limit is 64 GiB"):
        open_project(saved)


def test_a_project_beyond_the_memory_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(
        "napari_iastaple.runtime.memory.memory_limit", lambda: (1000, "this job has")
    )
    with pytest.raises(InputError, match=r"^Opening .*wing\.iastaple needs about .* this job has"):
        open_project(saved)


def test_a_project_too_large_to_open_is_not_saved(saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(archive, "LARGEST_PROJECT", 1000)
    with pytest.raises(InputError, match="too large"):
        save_project(full_job(), saved)
    assert saved.read_bytes() == before


def test_a_full_disk_leaves_the_earlier_file(saved, monkeypatch):
    def write_a_little(member, *_, **__):
        member.write(b"\x93NUMPY")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", write_a_little)
    with pytest.raises(IastapleError, match=r"wing\.iastaple could not be saved: the disk is full"):
        save_project(full_job(), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


HALTING_SAVE = """
import os, sys, time
import numpy as np
from napari_iastaple.project.storage.project_file import open_project, save_project

job = open_project(sys.argv[1])
job.images[0].cells[:] = 0
owner, name = {"writing": (np.lib.format, "write_array"), "flushing": (os, "fsync")}[sys.argv[2]]
step = getattr(owner, name)

def halt(*args, **kwargs):
    step(*args, **kwargs)
    print("halted", flush=True)
    time.sleep(60)

setattr(owner, name, halt)
save_project(job, sys.argv[1])
"""


@pytest.mark.parametrize("moment", ["writing", "flushing"])
def test_killing_the_process_during_a_save_loses_nothing(saved, moment):
    command = [sys.executable, "-c", HALTING_SAVE, saved, moment]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.readline()
        process.kill()
    assert said == "halted\n"
    assert_same(open_project(saved), full_job())


VERSION_1 = Path(__file__).with_name("version-1.iastaple")
"""Never write this file again: it stands for those that users have."""


def test_a_file_of_version_1_opens_whole():
    job = open_project(VERSION_1)
    (work,) = job.images
    assert (work.image.name, work.image.shape, work.image.spacing) == (
        "sample",
        (72, 88),
        (0.25, 0.25),
    )
    assert (len(job.crowd.workers), len(job.crowd.tasks), job.crowd.polygon_count) == (4, 12, 50)
    assert job.exclusions == Exclusions({"w004"}, {("sample", "w004", "tile-r01-0001")})
    assert (job.parameters.method, work.accepted, work.queue_position) == ("iastaple-plus", {60}, 2)
    result = work.result
    assert result.workers.worker.tolist() == ["w001", "w002", "w003"]
    maps = work.image.load(), work.cells, result.cells, result.probability
    checksums = [zlib.crc32(each.tobytes()) for each in (*maps, work.erased, work.reference)]
    assert checksums == [1271680948, 1297091473, 3844304317, 3701598272, 1743073850, 1488527605]


def test_the_work_in_a_file_of_version_1_can_go_on(tmp_path):
    from napari_iastaple.editing.queue import ReviewQueue
    from napari_iastaple.project.storage.export import export_job
    from napari_iastaple.reports.report import write_report

    job = open_project(VERSION_1)
    (work,) = job.images
    assert ReviewQueue(work.result.cell_table)[work.queue_position].cell in work.result.cells
    export_job(job, tmp_path)
    assert pd.read_csv(tmp_path / "measurements.csv").reviewed.sum() == 2
    write_report(job, tmp_path / "report.html")
    cells = Project.from_job(job).fuse().cells
    np.testing.assert_array_equal(cells == 60, work.cells == 60)
    assert not cells[work.erased].any()
