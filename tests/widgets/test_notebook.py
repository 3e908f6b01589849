"""A notebook changes the project that the docks show."""

from threading import Thread

import numpy as np

from napari_iastaple.editing.patches import Patch
from napari_iastaple.plugin.styles import OUTLINES, SHOWN, WORKER
from napari_iastaple.project import Project
from napari_iastaple.widgets.fuse.page import FusePage
from napari_iastaple.widgets.workers.page import WorkersPage


def test_the_docks_follow_a_notebook(loaded, open_dock, settle, sample):
    fuse, workers, project = open_dock(FusePage), open_dock(WorkersPage), loaded.project
    project.set_parameters(method="vote")
    assert fuse.form.fields["method"].value == "vote"

    project.set_crowd(sample.crowd.by(sample.crowd.workers[:4]))
    settle()
    assert fuse.summary.counts.text().startswith("4 workers")

    project.set_tissue({0: np.ones(sample.image.shape, bool)})
    assert fuse.tissue.picker.currentText() == "the project's mask"

    project.fuse()
    settle()
    assert np.array_equal(loaded.layers.cells.data, project.result.cells)
    assert "by vote" in fuse.result.summary.text()

    project.exclude(worker := sample.crowd.workers[0])
    settle()
    assert workers.table.frame.set_index("worker").status[worker] == "excluded"
    assert fuse.run_bar.phase.text() == "Fuse again to apply your changes."


def test_a_notebook_edit_is_redrawn(fused, qtbot):
    redraws = []
    fused.layers.cells.events.set_data.connect(lambda: redraws.append(True))
    with qtbot.waitSignal(fused.cells_edited):
        fused.project.editor().apply(Patch(np.s_[0:9, 0:9], np.zeros((9, 9), np.int32)))
    assert redraws


def test_a_fusion_on_another_thread_is_shown(loaded, settle):
    loaded.project.set_parameters(method="vote")
    thread = Thread(target=loaded.project.fuse)
    thread.start()
    thread.join()
    assert loaded.layers.cells is None
    settle()
    assert loaded.layers.cells.data is loaded.work.cells


def test_a_replaced_project_is_no_longer_followed(loaded, qtbot, sample):
    earlier = loaded.project
    loaded.set_project(Project())
    with qtbot.assertNotEmitted(loaded.modified):
        earlier.exclude(sample.crowd.workers[0])


def test_painted_masks_are_drawn_and_found_at_a_cell(workspace, open_dock, settle, sample):
    dock, cells = open_dock(WorkersPage), sample.reference
    workspace.set_project(Project(sample.image, {"first": cells, "second": cells}))
    settle()
    assert workspace.layers.get(OUTLINES).data.any()
    assert len(workspace.layers.get(WORKER + "first").data) >= 4 * cells.max()

    workspace.project.set_parameters(method="vote")
    workspace.project.fuse()
    workspace.select_cell(workspace.work.cells[60:68, 76:84].max())
    settle()
    rows = dock.cell.table.frame
    assert sorted(rows.worker) == ["first", "second"]
    assert rows.overlap.min() > 0.7
    assert workspace.layers.get(SHOWN).visible
