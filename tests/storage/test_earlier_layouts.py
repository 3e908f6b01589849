"""Results that the commit e31bb82 made from oddly laid out folders of made-up squares.

The archive stands for what users have, so it is never written again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_iastaple.errors import InputError
from napari_iastaple.project.project import Project
from tests.jobs.scenes import iastaple

SITES = ["north", "north", "south", "south"]


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("layouts-e31bb82.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("layout", "workers"),
    [("sites", SITES), *((each, ["ann", "bob", "cy"]) for each in ("objects", "rois", "ome"))],
)
def test_the_recorded_workers_and_tasks_come_back(layout, workers):
    project = Project.open(f"{layout}/results")
    assert sorted(task.worker for task in project.crowd.tasks) == workers
    assert {len(task.outlines) for task in project.crowd.tasks} == {3}
    np.testing.assert_array_equal(
        project.result.cells, tifffile.imread(f"{layout}/results/cells.tif")
    )


def test_a_crowd_that_cannot_be_read_as_it_was_fused_is_left_out():
    for table in map(Path("sites/results").joinpath, ("tasks.csv", "workers.csv")):
        table.write_text(table.read_text().replace("north", "east"))
    project = Project.open("sites/results")
    assert not project.crowd.tasks
    assert "without their annotations" in project.result.messages[0]
    assert sorted(project.result.tasks.worker) == ["east", "east", "south", "south"]
    np.testing.assert_array_equal(project.result.cells, tifffile.imread("sites/results/cells.tif"))
    iastaple("export", "sites/results", "--out", "exports")
    iastaple("report", "sites/results")


def test_a_changed_annotation_is_still_refused():
    shutil.copy("sites/drawn/north/ann/labels.tif", "sites/drawn/south/ann/labels.tif")
    with pytest.raises(InputError, match="drawn has changed"):
        Project.open("sites/results")
