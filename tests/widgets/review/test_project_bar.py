import errno
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_iastaple.errors import InputError
from napari_iastaple.io.images.sources import open_images
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.project.project import Project
from napari_iastaple.project.recovery import abandoned_copies
from napari_iastaple.project.storage.project_file import open_project
from napari_iastaple.widgets.dock import GuideDock
from napari_iastaple.widgets.state import saving
from tests.editing.scenes import grid, work_on
from tests.widgets.layout import lay_out


@pytest.fixture
def dock(guide, scene):
    return guide


@pytest.fixture
def bar(dock):
    return dock.project_bar


@pytest.fixture
def offer(dock):
    return dock.notices.offer


@pytest.fixture
def export(dock):
    return dock.open("Results").summary.export


def accept_one(dock):
    session = dock.workspace.review
    session.next()
    session.accept()


def test_save_asks_once_and_open_restores(dock, bar, workspace, dialogs, settle, tmp_path):
    dialogs.paths = [tmp_path / "wing"]
    bar.save_button.click()
    settle()
    accept_one(dock)
    assert bar.status.text() == "wing.iastaple: changed"
    bar.save_button.click()
    settle()
    assert (bar.status.text(), workspace.project.unsaved) == ("wing.iastaple: saved", False)
    workspace.set_project(Project())
    assert not bar.save_button.isEnabled()
    dialogs.paths = [tmp_path / "wing.iastaple"]
    bar.open_action.trigger()
    settle()
    assert (workspace.work.accepted, workspace.work.queue_position) == ({6}, 1)
    assert not dock.notices.offer.isVisible()


def test_a_file_that_changed_on_disk_is_kept(dock, bar, workspace, dialogs, settle, tmp_path):
    path = tmp_path / "wing.iastaple"
    workspace.project.save(path)
    bar.open(path)
    settle()
    theirs = Project.open(path)
    theirs.set_parameters(seed=5)
    theirs.save(path)
    accept_one(dock)
    dialogs.paths = [tmp_path / "mine.iastaple"]
    bar.save_button.click()
    settle()
    assert "wing.iastaple has changed on disk" in dialogs.questions[-1]
    assert bar.status.text() == "mine.iastaple: saved"
    assert open_project(path).parameters.seed == 5
    assert open_project(tmp_path / "mine.iastaple").images[0].accepted == {6}


def test_an_edit_during_a_save_stays_unsaved(dock, workspace, settle, tmp_path, monkeypatch):
    edited, save = threading.Event(), Project.save_snapshot
    monkeypatch.setattr(Project, "save_snapshot", lambda *a, **k: edited.wait() and save(*a, **k))
    workspace.saver.save(tmp_path / "wing.iastaple")
    workspace.layers.cells.fill((6, 6), 13)
    workspace.project.note_edit(np.s_[:, :])
    edited.set()
    settle()
    assert workspace.project.unsaved
    assert 13 not in open_project(tmp_path / "wing.iastaple").images[0].cells


def test_a_damaged_project_leaves_the_current_job(bar, dock, scene, workspace, settle, tmp_path):
    (tmp_path / "bad.iastaple").write_bytes(b"PK")
    bar.open(tmp_path / "bad.iastaple")
    settle()
    assert "bad.iastaple is damaged" in dock.message_line.text()
    assert workspace.work is scene


def test_a_full_disk_is_reported_by_save_and_by_autosave(
    dock, bar, workspace, dialogs, settle, tmp_path, monkeypatch
):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", fail)
    accept_one(dock)
    dialogs.paths = [tmp_path / "wing.iastaple"]
    bar.save_button.click()
    settle()
    assert "the disk is full" in dock.message_line.text()
    assert workspace.project.unsaved
    workspace.saver.autosave()
    settle()
    assert dock.message_line.text().startswith("Autosave failed")


def test_autosave_follows_an_edit_and_a_save_clears_it(
    dock, workspace, qtbot, settle, recovery_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "AUTOSAVE_SECONDS", 0.01)
    accept_one(dock)
    qtbot.waitUntil(lambda: any(recovery_folder.glob("[!.]*.iastaple")), timeout=30_000)
    (copy,) = recovery_folder.glob("*.iastaple")
    assert open_project(copy).images[0].accepted == {6}
    workspace.saver.save(tmp_path / "wing.iastaple")
    settle()
    assert not any(recovery_folder.iterdir())


def test_work_that_is_closed_unsaved_is_offered_and_recovered(dock, offer, workspace, settle):
    accept_one(dock)
    workspace.set_project(Project.from_job(Job([work_on(grid(), name="other")])))
    settle()
    assert offer.line.text().startswith("Work on scene was left unsaved")
    offer.recover_button.click()
    settle()
    assert (workspace.work.accepted, workspace.project.unsaved) == ({6}, True)
    assert not offer.isVisible()
    workspace.set_project(Project())
    settle()
    offer.discard_button.click()
    settle()
    assert not offer.isVisible()
    assert abandoned_copies() == []


@pytest.mark.parametrize("changed", [False, True])
def test_recovered_work_is_saved_to_its_own_file_unless_that_has_changed(
    dock, bar, offer, workspace, dialogs, settle, tmp_path, changed
):
    workspace.saver.save(path := tmp_path / "wing.iastaple")
    settle()
    accept_one(dock)
    workspace.set_project(Project())
    settle()
    if changed:
        theirs = Project.open(path)
        theirs.set_parameters(seed=5)
        theirs.save(path)
    offer.recover_button.click()
    settle()
    assert bar.status.text() == "wing.iastaple: changed"
    bar.save_button.click()
    settle()
    assert open_project(path).images[0].accepted == (set() if changed else {6})
    assert len(dialogs.questions) == changed


def test_a_postponed_offer_keeps_its_copy(dock, offer, workspace, settle):
    accept_one(dock)
    workspace.set_project(Project())
    settle()
    offer.later_button.click()
    workspace.set_project(Project())
    settle()
    assert not offer.isVisible()
    assert len(abandoned_copies()) == 1


def test_images_that_cannot_be_read_do_not_stop_a_save(dock, workspace, settle, tmp_path):
    (folder := tmp_path / "images").mkdir()
    tifffile.imwrite(folder / "a.tif", grid())
    (folder / "b.tif").write_text("broken")
    fused, broken = open_images(folder)
    workspace.set_project(
        Project.from_job(Job([replace(work_on(grid()), image=fused), ImageWork(broken)]))
    )
    accept_one(dock)
    workspace.saver.autosave()
    settle()
    (folder / "a.tif").unlink()
    workspace.saver.save(tmp_path / "wing.iastaple")
    settle()
    assert "1 image that cannot be read, such as b.tif" in dock.message_line.text()
    first, second = open_project(tmp_path / "wing.iastaple").images
    np.testing.assert_array_equal(first.image.load(), grid())
    assert first.accepted == {12}
    with pytest.raises(InputError, match=r"b\.tif"):
        second.image.load()


def test_brush_strokes_are_autosaved_whichever_page_is_open(dock, workspace, settle):
    workspace.layers.cells.fill((6, 6), 0)
    settle()
    workspace.set_project(Project())
    settle()
    (copy,) = abandoned_copies()
    assert 1 not in open_project(copy.path).images[0].cells


def test_closing_the_last_dock_leaves_a_copy_to_recover(viewer, scene, settle, qtbot):
    dock = GuideDock(viewer)
    accept_one(dock)
    with qtbot.waitSignal(dock.destroyed):
        dock.deleteLater()
    settle()
    (copy,) = abandoned_copies()
    assert open_project(copy.path).images[0].accepted == {6}


SCRIPT = """
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
from napari_iastaple.widgets.dock import GuideDock
from napari_iastaple.model.job import Job
from napari_iastaple.project.project import Project
from tests.editing.scenes import grid, work_on

application = QApplication([])
dock = GuideDock(ViewerModel())
dock.workspace.set_project(Project.from_job(Job([work_on(grid())])))
dock.workspace.review.next()
dock.workspace.review.accept()
"""


def test_a_script_that_just_ends_leaves_a_copy_to_recover(pytestconfig):
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, cwd=pytestconfig.rootpath)
    (copy,) = abandoned_copies()
    assert open_project(copy.path).images[0].accepted == {12}


@pytest.mark.parametrize("answer", ["cancel", "no name", "no folder"])
def test_unsaved_work_stays_open_unless_it_is_saved(
    dock, bar, scene, workspace, dialogs, tmp_path, answer
):
    accept_one(dock)
    (tmp_path / "file").touch()
    dialogs.agree, dialogs.save = False, answer != "cancel"
    dialogs.paths = [tmp_path / "file" / "wing"] if answer == "no folder" else []
    bar.new_action.trigger()
    assert dialogs.questions == ["Save your work on scene before it is closed?"]
    assert workspace.work is scene
    assert ("could not be saved" in dock.message_line.text()) == (answer == "no folder")


@pytest.mark.parametrize("save", [True, False])
def test_work_that_is_saved_or_discarded_is_closed_and_not_offered(
    dock, bar, workspace, dialogs, settle, tmp_path, save
):
    accept_one(dock)
    dock.open("Results")
    dialogs.save, dialogs.paths = save, [tmp_path / "wing"]
    bar.new_action.trigger()
    assert (workspace.work, dock.current) == (None, "Data")
    assert [open_project(path).images[0].accepted for path in tmp_path.iterdir()] == [{6}] * save
    settle()
    assert abandoned_copies() == []


def test_work_is_still_recoverable_if_what_was_to_replace_it_is_damaged(
    dock, bar, workspace, settle, tmp_path
):
    accept_one(dock)
    (tmp_path / "bad.iastaple").write_bytes(b"PK")
    bar.open(tmp_path / "bad.iastaple")
    settle()
    workspace.saver.hand_over()
    settle()
    assert len(abandoned_copies()) == 1


def test_messages_and_offers_move_no_button(dock, bar, offer, workspace, settle, tmp_path):
    def places():
        lay_out()
        parts = bar.save_button, dock.tasks_button, dock.steps["Data"], dock.run_bar.main
        return [(part.mapTo(dock, part.rect().topLeft()), part.size()) for part in parts]

    before, page = places(), dock.data.size()
    workspace.report("A short message.")
    assert (places(), dock.data.size()) == (before, page)
    workspace.saver.save(tmp_path / f"{'long ' * 30}.iastaple")
    settle()
    assert places() == before
    accept_one(dock)
    workspace.set_project(Project())
    settle()
    workspace.report_error("Many words. " * 30)
    assert places() == before
    assert offer.isVisible()
    line = dock.message_line
    assert line.height() >= line.heightForWidth(line.width())
    offer.later_button.click()
    dock.notices.dismiss.click()
    assert places() == before
    assert dock.data.size() == page


@pytest.mark.parametrize(
    ("across", "down", "area"), [("0.5", "", 0.25), ("0,5", "2", 1), ("", ".5", 0.25)]
)
def test_a_typed_pixel_size_is_kept_and_reaches_the_export(
    dock, bar, export, workspace, dialogs, qtbot, settle, tmp_path, across, down, area
):
    qtbot.keyClicks(export.pixel_size.across, across)
    qtbot.keyClicks(export.pixel_size.down, down)
    dialogs.paths = [tmp_path / "wing", tmp_path]
    bar.save_button.click()
    bar.new_action.trigger()
    assert not export.pixel_size.across.text() + export.pixel_size.down.text()
    bar.open(tmp_path / "wing.iastaple")
    settle()
    assert export.pixel_size.across.text() == "0.5"
    dock.open("Results")
    dock.run_bar.main.click()
    settle()
    cell = pd.read_csv(tmp_path / "measurements.csv").iloc[0]
    assert (cell.area_um2, cell.x_um) == (12 * 12 * area, cell.x_px / 2)


def test_the_summary_follows_the_edits(dock, scene, workspace, settle):
    summary = dock.open("Results").summary
    settle()
    assert summary.headline.text() == "11 cells"
    workspace.layers.cells.fill((6, 6), 0)
    accept_one(dock)
    settle()
    assert summary.headline.text() == "10 cells"
    assert "\n1 accepted or corrected" in summary.details.text()


def test_export_trains_on_the_chosen_cells(dock, dialogs, settle, tmp_path):
    form = dock.open("Results").summary.export
    assert not form.boxes["training"].isChecked()
    form.boxes["training"].click()
    form.training_cells.setCurrentText("Reviewed only")
    accept_one(dock)
    dock.open("Results")
    dialogs.paths = [tmp_path]
    dock.run_bar.main.click()
    settle()
    assert (tmp_path / "training/pairs.csv").read_text().splitlines()[1].endswith(",1")


def test_export_asks_before_it_replaces_files(dock, dialogs, settle, tmp_path):
    for key, box in dock.open("Results").summary.export.boxes.items():
        box.setChecked(key == "table")

    def export():
        dialogs.paths = [tmp_path]
        dock.run_bar.main.click()
        settle()
        (table,) = tmp_path.iterdir()
        return table.read_text()

    first = export()
    accept_one(dock)
    dialogs.agree = False
    assert export() == first
    dialogs.agree = True
    assert export() != first
    assert len(dialogs.questions) == 2
