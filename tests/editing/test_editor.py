"""Correcting cells by id, as a notebook does."""

import numpy as np
import pytest

from napari_iastaple.editing.editor import UNDO_STEPS
from napari_iastaple.editing.patches import EditError
from napari_iastaple.errors import NotFusedError
from napari_iastaple.job import ArrayImage, Job
from napari_iastaple.project import PendingFusion, Project
from tests.editing.scenes import assert_valid, grid, ids, merged_grid, middle, result_of, work_on


@pytest.fixture
def project():
    return Project.from_job(Job([work_on(merged_grid(), truth=grid()), work_on(grid(), name="b")]))


def fuse_to(project, cells):
    """Adopt a fusion that knew nothing of the corrections."""
    project.adopt(PendingFusion(project.job.copy(), None), {0: result_of(cells)})


def test_cells_are_merged_split_deleted_and_accepted_by_id(project):
    editor, windows = project.editor(), []
    project.cells_edited.connect(windows.append)
    assert editor.merge(1, 2, 3) == 1
    assert editor.split(6) == [6, 13]
    editor.delete(12)
    editor.accept(9, 10)
    cells, table = project.result.cells, project.result.cell_table
    assert_valid(cells)
    assert (cells[1:12, 1:36] == 1).all()
    assert {cells[middle(6)], cells[middle(7)]} == {6, 13}
    assert ids(cells) == set(table["cell"]) == {1, 4, 5, 6, 8, 9, 10, 11, 13}
    assert set(table["cell"][table["reviewed"]]) == {1, 6, 9, 10, 13}
    assert (len(windows), project.unsaved) == (4, True)
    assert 12 in merged_grid()[windows[2]]
    fuse_to(project, merged_grid())
    np.testing.assert_array_equal(project.result.cells, cells)


def test_undo_and_redo_bring_back_cells_marks_and_the_place_in_the_queue(project):
    editor, work = project.editor(), project.work
    editor.accept(editor.go_to(3).cell)
    editor.go_to(4)
    project.editor().delete(1)
    assert editor.undo()
    np.testing.assert_array_equal(work.cells, merged_grid())
    assert work.accepted == {9}
    editor.undo()
    assert (work.accepted, work.queue_position, editor.undo()) == (set(), 3, None)
    editor.redo()
    editor.redo()
    assert editor.reviewed == {1, 9}


def test_undo_reaches_back_a_stated_number_of_steps(project):
    editor = project.editor()
    for turn in range(UNDO_STEPS + 3):
        editor.cells[grid() == 1] = 50 + turn
        editor.mend_strokes()
    while editor.undo():
        pass
    assert editor.cells[middle(1)] == 52


def test_corrections_are_released_by_id(project):
    editor = project.editor()
    editor.merge(1, 2)
    editor.delete(12)
    editor.accept(9)
    for cell in (2, 12, 9):
        editor.release(cell)
    assert not editor.reviewed
    np.testing.assert_array_equal(editor.cells, merged_grid())


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("merge", (1, 12), "not neighbours"),
        ("merge", (1, 1), "itself"),
        ("merge", (1, 7), "no cell 7"),
        ("split", (99,), "no cell 99"),
        ("delete", (0,), "no cell 0"),
        ("accept", (1, 7), "no cell 7"),
        ("release", (7,), "no cell 7"),
        ("release", (1,), "no correction"),
        ("set_cells", (-grid(),), "do not fit"),
        ("set_cells", (grid() / 2,), "do not fit"),
    ],
)
def test_an_edit_that_cannot_be_made_changes_nothing(project, method, arguments, cause):
    with pytest.raises(EditError, match=cause):
        getattr(project.editor(), method)(*arguments)
    np.testing.assert_array_equal(project.work.cells, merged_grid())
    assert not project.work.accepted
    assert not project.unsaved


@pytest.mark.parametrize("move_on", [lambda p: p.set_current(1), lambda p: fuse_to(p, grid())])
def test_an_outdated_editor_refuses_instead_of_losing_the_edit(project, move_on):
    editor = project.editor()
    move_on(project)
    with pytest.raises(EditError, match="for a new one"):
        editor.delete(1)
    project.editor().delete(1)
    assert 1 not in project.result.cells


def test_an_image_that_is_not_fused_has_no_editor():
    with pytest.raises(NotFusedError):
        Project([ArrayImage("wing", grid())]).editor()
