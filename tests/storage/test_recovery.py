import subprocess
import sys
from dataclasses import replace

import pytest

from napari_iastaple.model.job import Job
from napari_iastaple.project.recovery import PLAIN_COPIES_KEPT, Copy, abandoned_copies
from napari_iastaple.project.storage.project_file import open_project, save_project
from tests.editing.scenes import grid, work_on
from tests.storage.jobs import assert_same, full_job

CRASH = """
import os, sys
from napari_iastaple.project.storage.project_file import open_project
from napari_iastaple.project.recovery import Copy

Copy.new().write(open_project(sys.argv[1]))
os._exit(1)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IASTAPLE_RECOVERY_DIR", str(tmp_path / "recovery"))
    return tmp_path / "recovery"


def test_the_copy_of_a_crashed_process_is_offered(tmp_path):
    save_project(full_job(), tmp_path / "job.iastaple")
    subprocess.run([sys.executable, "-c", CRASH, tmp_path / "job.iastaple"], check=False)
    (copy,) = abandoned_copies()
    assert copy.title == "a.tif and 1 more"
    assert_same(open_project(copy.path), full_job())


def test_a_copy_in_use_is_not_offered_until_it_is_handed_over(folder):
    copy = Copy.new().write(full_job())
    assert abandoned_copies() == []
    copy.hand_over()
    assert [each.path for each in abandoned_copies()] == [copy.path]
    copy.discard()
    assert not any(folder.iterdir())


def test_a_reused_process_id_does_not_hide_a_copy():
    replace(Copy.new(), started=1).write(full_job())
    assert len(abandoned_copies()) == 1


def test_a_damaged_note_does_not_hide_a_copy():
    copy = Copy.new().write(full_job())
    copy.path.with_suffix(".json").write_text("{")
    assert [each.path for each in abandoned_copies()] == [copy.path]


def test_only_copies_without_handiwork_are_ever_dropped(folder):
    corrected = work_on(grid(), name="corrected")
    corrected.cells[5, 5] = 0
    for work in [corrected] * 5 + [work_on(grid(), name=str(number)) for number in range(5)]:
        Copy.new().write(Job([work])).hand_over()
    assert [copy.title for copy in abandoned_copies()] == ["corrected"] * 5 + ["4", "3", "2"]
    assert len(list(folder.glob("*.iastaple"))) == 5 + PLAIN_COPIES_KEPT
