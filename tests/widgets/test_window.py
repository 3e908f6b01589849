"""The plugin in a real napari window, reached through its manifest."""

import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from qtpy.QtCore import QSize
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QOpenGLWidget

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.job import Job
from napari_iastaple.plugin.reader import GUIDE, PLUGIN
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.demo import start_demo
from napari_iastaple.widgets.dock import open_guide
from napari_iastaple.widgets.frame.guide import Guide
from napari_iastaple.widgets.state.workspace import workspace_for
from tests.editing.scenes import grid, work_on
from tests.widgets.conftest import PATIENCE_MS
from tests.widgets.layout import lay_out


@pytest.fixture
def viewer(window_viewer):
    from npe2 import PluginManager

    PluginManager.instance().discover()
    return window_viewer


def canvas_of(dock):
    return dock.window().centralWidget().findChild(QOpenGLWidget)


@pytest.mark.parametrize("size", [(1366, 768), (1600, 1000)])
def test_no_page_widens_the_dock_or_the_window(viewer, qtbot, sample, size):
    viewer.window.resize(*size)
    viewer.add_labels(sample.reference)
    guide = open_guide(viewer)
    qtbot.waitUntil(lambda: guide.on_show, timeout=PATIENCE_MS)
    for title in (*guide.steps, "Tasks"):
        guide.open(title)
        lay_out()
        assert guide.width() <= 400
        assert guide.window().size() == QSize(*size)


def test_the_one_menu_entry_reopens_the_dock_on_the_same_work(viewer, workspace, settle, tmp_path):
    Project.from_job(Job([work_on(grid())])).save(tmp_path / "wing.iastaple")
    viewer.open(tmp_path / "wing.iastaple", plugin=PLUGIN)
    settle()
    (entry,) = (each for each in viewer.window.plugins_menu.actions() if GUIDE in each.text())
    assert entry.menu() is None
    viewer.window.remove_dock_widget("all")
    entry.trigger()
    settle()
    (dock,) = viewer.window.dock_widgets.values()
    (guide,) = dock.window().findChildren(Guide)
    assert guide.isVisible()
    assert guide.page(guide.current).on_show
    assert workspace.work.image.name == "scene"


def test_the_demo_runs_by_itself_and_makes_way_for_the_users_image(
    viewer, workspace, qtbot, settle, sample
):
    with qtbot.waitSignal(workspace.fusion.finished, timeout=PATIENCE_MS):
        guide = start_demo(viewer)
    settle()
    assert workspace.layers.cells.visible
    assert workspace.work.reference is not None
    assert guide.current == "Fuse"

    canvas, contexts = canvas_of(guide), []
    viewer.layers.events.removed.connect(lambda _: contexts.append(QOpenGLContext.currentContext()))
    own = viewer.add_image(sample.image)
    canvas.doneCurrent()
    qtbot.waitUntil(lambda: workspace.layers.image == own, timeout=PATIENCE_MS)
    assert [layer.name for layer in viewer.layers] == [own.name]
    assert not workspace.job.crowd.tasks
    # In any other context, napari's deleting of layers can crash the next repaint.
    assert set(contexts) == {canvas.context()}


def test_a_file_opened_in_napari_reaches_the_dock_and_closing_that_ends_the_run(
    viewer, qtbot, settle, sample, tmp_path
):
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    viewer.add_image(sample.image)
    viewer.open(tmp_path / "crowd.csv", plugin=PLUGIN)
    settle()
    workspace = workspace_for(viewer)
    assert workspace.crowd.polygon_count == sample.crowd.polygon_count
    workspace.project.set_parameters(learning_sweeps=10_000, averaging_sweeps=10_000)
    workspace.fuse()
    viewer.window.remove_dock_widget(viewer.window.add_plugin_dock_widget(PLUGIN, GUIDE)[0])
    qtbot.waitUntil(lambda: not workspace.fusion.running, timeout=PATIENCE_MS)
    settle()
    assert workspace.work.result is None


def test_a_picture_that_napari_shows_unturned_is_taken_up_turned(viewer, qtbot, settle, tmp_path):
    pixels, tags = np.arange(600, dtype=np.uint8).reshape(20, 30), PIL.Image.Exif()
    tags[274] = 6
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png", exif=tags)
    (layer,) = viewer.open(tmp_path / "a.png")
    viewer.window.add_plugin_dock_widget(PLUGIN, GUIDE)
    workspace = workspace_for(viewer)
    qtbot.waitUntil(lambda: workspace.layers.image is not None, timeout=PATIENCE_MS)
    settle()
    np.testing.assert_array_equal(workspace.layers.image.data, np.rot90(pixels, -1))
    assert not layer.visible


_CLOSED_IN_MID_RUN = """
import napari
from napari_iastaple.project.project import Project
from napari_iastaple.simulate.sample import make_sample
from napari_iastaple.widgets.dock import GuideDock

viewer, sample = napari.Viewer(), make_sample(shape=(128, 160), workers=6)
dock = GuideDock(viewer)
viewer.window.add_dock_widget(dock)
workspace = dock.workspace
workspace.set_project(Project(sample.image, sample.crowd))
workspace.project.set_parameters(learning_sweeps=10_000, averaging_sweeps=10_000)
workspace.fusion.finished.connect(lambda: print("finished"))
workspace.fusion.estimated.connect(lambda: print("closing") or dock.window().close())
workspace.fuse()
napari.run()
print(workspace.fusion.running)
"""


@pytest.mark.usefixtures("screen")
def test_closing_the_window_in_mid_run_ends_the_program():
    command = [sys.executable, "-c", _CLOSED_IN_MID_RUN]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_MS / 1000)
    assert (done.returncode, done.stdout.split()) == (0, ["closing", "False"]), done.stderr
    assert "Traceback" not in done.stderr


_FIRST_OPENING = """
import os, sys
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication

application = QApplication([])
viewer = ViewerModel()
from napari_iastaple.widgets.dock import GuideDock

print("napari_iastaple.project.project" in sys.modules)
dock = GuideDock(viewer)
dock.show()
print(dock.loading)
while dock.loading:
    application.processEvents()
print(dock.guide.current, dock.guide.on_show, dock.guide.isVisible())
sys.stdout.flush()
os._exit(0)  # Without waiting for the kernels.
"""


def test_the_first_dock_shows_before_its_content_has_loaded():
    done = subprocess.run([sys.executable, "-c", _FIRST_OPENING], capture_output=True, text=True)
    expected = ["False", "True", "Data", "True", "True"]
    assert done.stdout.split() == expected, done.stderr
