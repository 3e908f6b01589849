"""What the review offers in place of a doubtful cell."""

import numpy as np

from napari_iastaple.job import Job
from napari_iastaple.project import Project
from tests.editing.scenes import assert_valid, grid, merged_grid, middle, work_on


def entry_of(editor, cell):
    return editor.queue[editor.queue.position_of(cell)]


def test_choosing_is_one_step_that_marks_the_place():
    editor = Project.from_job(Job([work_on(merged_grid(), truth=grid(), fix="split")])).editor()
    entry = entry_of(editor, 6)
    first = editor.alternatives(entry)[0]
    assert (first.title, first.workers) == ("Two cells", ())
    editor.choose(entry, first)
    assert_valid(editor.cells)
    assert editor.reviewed == {editor.cells[middle(6)], editor.cells[middle(7)]} == {6, 13}
    assert editor.progress().cell_count == 12
    editor.undo()
    np.testing.assert_array_equal(editor.cells, merged_grid())
    assert not editor.reviewed
