import errno
import io
import json
import subprocess
import sys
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

from napari_iastaple.model.crowd import Crowd, Exclusions, Outline, Task
from napari_iastaple.model.errors import IastapleError, InputError
from napari_iastaple.model.image import ArrayImage
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import METHODS, Parameters
from napari_iastaple.project import archive
from napari_iastaple.project.archive import open_project, save_project, snapshot
from tests.project.jobs import assert_same, full_job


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


@pytest.mark.parametrize("method", METHODS)
def test_a_real_fusion_comes_back(method, tmp_path):
    from napari_iastaple.fusion.engine import finish, run
    from napari_iastaple.review.corrections import adopt_result
    from napari_iastaple.simulate.sample import make_sample

    sample = make_sample(shape=(128, 160), workers=6)
    job = Job([ImageWork(ArrayImage("sample", sample.image))], sample.crowd)
    adopt_result(job.images[0], finish(run(sample.image, job.crowd, Parameters(method=method))))
    save_project(job, tmp_path / "sample.iastaple")
    opened = open_project(tmp_path / "sample.iastaple")
    assert_same(opened, job)
    assert opened.images[0].result.reusable is None
    again = run(sample.image, opened.crowd, opened.parameters, previous=opened.images[0].result)
    assert finish(again).cells.any()


NAMES = st.text(st.characters(), max_size=6)
RINGS = arrays.arrays(float, st.tuples(st.integers(0, 5), st.just(2)))
OUTLINES = st.builds(Outline, RINGS, st.lists(RINGS, max_size=2).map(tuple))
TASKS = st.builds(Task, NAMES, NAMES, st.lists(OUTLINES, max_size=3).map(tuple))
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
    job.exclusions = Exclusions(frozenset({name}), frozenset(task.key for task in tasks))
    work = job.images[0]
    work.image, work.accepted = ArrayImage(name, pixels), accepted
    table = pd.DataFrame(rows, columns=["worker", "a new column", "../flag"])
    work.result = replace(work.result, workers=table)
    path = tmp_path_factory.mktemp("project") / "any.iastaple"
    save_project(job, path)
    assert_same(open_project(path), job)


def test_a_snapshot_does_not_follow_later_edits():
    job = replace(full_job(), current=0)
    frozen = snapshot(job)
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
    ],
    ids=["no object", "deep", "wrong size", "wrong type", "pickle", "too few vertices"],
)
def test_parts_that_do_not_fit_are_refused(saved, name, content):
    rewrite(saved, name, lambda _: content)
    with pytest.raises(InputError, match=r"wing\.iastaple is damaged"):
        open_project(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.iastaple cannot be opened"):
        open_project(tmp_path / "gone.iastaple")


def test_a_newer_file_asks_for_an_upgrade(saved):
    newer = {"version": 2, "written_by": "9.0", "images": "laid out anew"}
    rewrite(saved, "project.json", lambda text: json.dumps(json.loads(text) | newer))
    with pytest.raises(InputError, match=r"newer napari-iastaple \(9\.0\).*Upgrade"):
        open_project(saved)


def test_an_oversized_archive_is_refused_before_it_is_unpacked(saved):
    with ZipFile(saved, "a") as file:
        file.writestr("padding", b"")
        file.getinfo("padding").file_size = 2**40
    with pytest.raises(InputError, match=r"too large.*1024\.0 GiB.*limit is 64 GiB"):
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
from napari_iastaple.project.archive import open_project, save_project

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


def test_a_file_of_version_1_opens_for_ever():
    from napari_iastaple.review.corrections import collect_corrections
    from napari_iastaple.review.table import current_cell_table
    from napari_iastaple.workflow.job import fuse_job

    job = open_project(Path(__file__).with_name("version-1.iastaple"))
    (work,) = job.images
    assert (work.image.name, work.image.shape, work.image.pixel_size) == ("sample", (72, 88), 0.25)
    assert len(job.crowd.workers) == 4
    assert len(job.exclusions.workers) == 1
    assert (work.queue_position, work.reference.shape) == (2, (72, 88))
    assert current_cell_table(work)["reviewed"].sum() == 2
    assert collect_corrections(work).erased.any()
    assert list(fuse_job(job))[-1].fraction > 0.5
