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
from napari_iastaple.io.images import open_images
from napari_iastaple.job import ImageWork, Job
from napari_iastaple.project import Project
from napari_iastaple.storage.project_file import open_project
from napari_iastaple.storage.recovery import abandoned_copies
from napari_iastaple.widgets import saving
from napari_iastaple.widgets.common.page import Dock
from napari_iastaple.widgets.review.page import ReviewPage
from tests.editing.scenes import grid, work_on


@pytest.fixture
def bar(dock):
    return dock.project_bar


def accept_one(dock):
    dock.session.next()
    dock.session.accept()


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
    bar.open_button.click()
    settle()
    assert (workspace.work.accepted, workspace.work.queue_position) == ({6}, 1)
    assert not bar.offer.isVisible()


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
    edited, save = threading.Event(), saving.save_project
    monkeypatch.setattr(saving, "save_project", lambda *args: edited.wait() and save(*args))
    saving.saver_for(workspace).save(tmp_path / "wing.iastaple")
    dock.session.next()
    dock.session.fix()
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
    saving.saver_for(workspace).autosave()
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
    saving.saver_for(workspace).save(tmp_path / "wing.iastaple")
    settle()
    assert not any(recovery_folder.iterdir())


def test_work_that_is_closed_unsaved_is_offered_and_recovered(dock, bar, workspace, settle):
    accept_one(dock)
    workspace.set_project(Project.from_job(Job([work_on(grid(), name="other")])))
    settle()
    assert bar.offer.text().startswith("Work on scene was left unsaved")
    bar.recover_button.click()
    settle()
    assert (workspace.work.accepted, workspace.project.unsaved) == ({6}, True)
    assert not bar.offer.isVisible()
    workspace.set_project(Project())
    settle()
    bar.discard_button.click()
    settle()
    assert not bar.offer.isVisible()
    assert abandoned_copies() == []


def test_a_postponed_offer_keeps_its_copy(dock, bar, workspace, settle):
    accept_one(dock)
    workspace.set_project(Project())
    settle()
    bar.later_button.click()
    workspace.set_project(Project())
    settle()
    assert not bar.offer.isVisible()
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
    saving.saver_for(workspace).autosave()
    settle()
    (folder / "a.tif").unlink()
    saving.saver_for(workspace).save(tmp_path / "wing.iastaple")
    settle()
    assert "1 image that cannot be read, such as b.tif" in dock.message_line.text()
    first, second = open_project(tmp_path / "wing.iastaple").images
    np.testing.assert_array_equal(first.image.load(), grid())
    assert first.accepted == {12}
    with pytest.raises(InputError, match=r"b\.tif"):
        second.image.load()


def test_brush_strokes_are_autosaved_whichever_dock_is_open(open_dock, scene, workspace, settle):
    open_dock(Dock)
    workspace.layers.cells.fill((6, 6), 0)
    settle()
    workspace.set_project(Project())
    settle()
    (copy,) = abandoned_copies()
    assert 1 not in open_project(copy.path).images[0].cells


def test_closing_the_last_dock_leaves_a_copy_to_recover(viewer, scene, settle, qtbot):
    dock = ReviewPage(viewer)
    accept_one(dock)
    with qtbot.waitSignal(dock.destroyed):
        dock.deleteLater()
    settle()
    (copy,) = abandoned_copies()
    assert open_project(copy.path).images[0].accepted == {6}


SCRIPT = """
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
from napari_iastaple.widgets.review.page import ReviewPage
from napari_iastaple.job import Job
from napari_iastaple.project import Project
from tests.editing.scenes import grid, work_on

application = QApplication([])
dock = ReviewPage(ViewerModel())
dock.workspace.set_project(Project.from_job(Job([work_on(grid())])))
dock.session.next()
dock.session.accept()
"""


def test_a_script_that_just_ends_leaves_a_copy_to_recover(pytestconfig):
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, cwd=pytestconfig.rootpath)
    (copy,) = abandoned_copies()
    assert open_project(copy.path).images[0].accepted == {12}


@pytest.mark.parametrize("typed", ["0.5", "0,5", ".5"])
def test_a_typed_pixel_size_reaches_the_export(bar, dialogs, qtbot, settle, tmp_path, typed):
    dialogs.paths = [tmp_path]
    bar.export_button.click()
    qtbot.keyClicks(bar.export_dialog.pixel_size, typed)
    bar.export_dialog.export_button.click()
    settle()
    assert pd.read_csv(tmp_path / "measurements.csv").area_um2[0] == 11 * 11 / 4


def test_export_asks_before_it_replaces_files(dock, bar, dialogs, settle, tmp_path):
    def export():
        dialogs.paths = [tmp_path]
        bar.export_button.click()
        for key, box in bar.export_dialog.boxes.items():
            box.setChecked(key == "table")
        bar.export_dialog.export_button.click()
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
