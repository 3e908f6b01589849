"""Each image's undo, while other images are looked at."""

import numpy as np
import pytest

from napari_iastaple.model.job import Job
from napari_iastaple.project import project as module
from tests.editing.scenes import grid, ids, work_on


@pytest.fixture
def project():
    return module.Project.from_job(Job([work_on(grid(), name=name) for name in "abcd"]))


def test_undo_and_redo_wait_for_the_return_to_their_image(project):
    for cell in (1, 2):
        project.editor().delete(cell)
    project.editor().undo()
    project.set_current(1)
    assert project.editor().undo() is None
    project.set_current(0)
    editor = project.editor()
    editor.redo()
    assert ids(editor.cells) == ids(grid()) - {1, 2}
    while editor.undo():
        pass
    np.testing.assert_array_equal(editor.cells, grid())


def test_steps_are_not_replayed_on_cells_that_changed_meanwhile(project):
    project.editor().delete(1)
    project.set_current(1)
    project.job.images[0].cells[grid() == 2] = 0
    project.set_current(0)
    assert project.editor().undo() is None


def test_the_image_longest_unseen_loses_its_undo_when_memory_runs_out(project, monkeypatch):
    monkeypatch.setattr(module, "UNDO_BYTES", 2.5 * grid().nbytes)
    for index in range(3):
        project.editor().delete(*ids(grid()))
        project.set_current(index + 1)
    steps = []
    for index in range(3):
        project.set_current(index)
        steps.append(project.editor().undo_steps)
    assert steps == [0, 1, 1]
