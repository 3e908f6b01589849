"""A notebook changes the project that the dock shows."""

from threading import Thread

import numpy as np

from napari_iastaple.editing.patches import Patch
from napari_iastaple.plugin.styles import OUTLINES, SHOWN
from napari_iastaple.project.project import Project


def test_the_dock_follows_a_notebook(loaded, guide, settle, sample):
    fuse, workers, project = guide.open("Fuse"), guide.open("Workers"), loaded.project
    project.set_parameters(method="vote")
    assert fuse.advanced.fields["method"].value == "vote"

    project.set_crowd(sample.crowd.by(sample.crowd.workers[:4]))
    settle()
    assert guide.steps["Data"].state.text().startswith("1 image, 4 workers")

    project.set_tissue({0: np.ones(sample.image.shape, bool)})
    assert guide.data.tissue.picker.currentText() == "the project's mask"

    project.fuse()
    settle()
    assert np.array_equal(loaded.layers.cells.data, project.result.cells)
    assert "by vote" in fuse.result.summary.text()

    project.exclude(worker := sample.crowd.workers[0])
    settle()
    assert workers.table.frame.set_index("worker").status[worker] == "excluded"
    assert guide.run_bar.main.text() == "Fuse again"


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


def test_painted_masks_are_drawn_and_found_at_a_cell(workspace, guide, settle, sample):
    dock, cells = guide.open("Workers"), sample.reference
    workspace.set_project(Project(sample.image, {"first": cells, "second": cells}))
    settle()
    assert workspace.layers.get(OUTLINES).data.any()
    assert len(workspace.polygons(workspace.crowd.by(["first"]).tasks)) == cells.max()

    workspace.project.set_parameters(method="vote")
    workspace.project.fuse()
    dock.tabs.setCurrentWidget(dock.cell)
    workspace.select_cell(workspace.work.cells[60:68, 76:84].max())
    settle()
    rows = dock.cell.table.frame
    assert sorted(rows.worker) == ["first", "second"]
    assert rows.overlap.min() > 0.7
    assert workspace.layers.get(SHOWN).visible


def test_a_project_keeps_its_reading_options_in_the_dock(workspace, guide, settle, sample):
    project = Project(sample.image, {"ada": sample.reference + 1}, background=1)
    workspace.set_project(project)
    settle()
    assert project.reading_options.background == 1
    assert guide.data.crowd.form.boxes["background"].text() == "1"
