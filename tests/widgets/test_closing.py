"""Closing napari's window with work in it."""

import pytest
from qtpy.QtWidgets import QMainWindow

from napari_iastaple.model.job import Job
from napari_iastaple.project.project import Project
from napari_iastaple.project.recovery import abandoned_copies
from napari_iastaple.widgets.dock import GuideDock
from tests.editing.scenes import grid, work_on


@pytest.fixture
def window(qtbot, viewer, workspace, settle):
    qtbot.addWidget(window := QMainWindow())
    window.setCentralWidget(GuideDock(viewer))
    window.show()
    window.centralWidget().guide.open("Review")
    workspace.set_project(Project.from_job(Job([work_on(grid())])))
    settle()
    return window


def test_nothing_is_asked_with_nothing_unsaved(window, dialogs):
    assert window.close()
    assert not dialogs.questions


@pytest.mark.parametrize("answer", ["save", "discard", "cancel"])
def test_closing_asks_to_save(window, workspace, dialogs, settle, tmp_path, answer):
    workspace.project.editor().accept(3)
    workspace.saver.autosave()
    dialogs.save, dialogs.agree = answer == "save", answer == "discard"
    dialogs.paths = [tmp_path / "wing"]
    assert window.close() == (answer != "cancel")
    assert len(dialogs.questions) == 1
    workspace.saver.hand_over()
    settle()
    assert [Project.open(path).work.accepted for path in tmp_path.iterdir()] == [{3}] * dialogs.save
    assert len(abandoned_copies()) == (answer == "cancel")


def test_a_script_closes_its_viewer_unasked_and_leaves_a_copy(
    window, viewer, workspace, dialogs, settle
):
    workspace.project.editor().accept(3)
    viewer.layers.clear()
    assert window.close()
    workspace.saver.hand_over()
    settle()
    assert (dialogs.questions, len(abandoned_copies())) == ([], 1)
