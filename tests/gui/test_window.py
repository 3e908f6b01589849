"""The plugin in a real napari window, reached through its manifest."""

import pytest
from qtpy.QtWidgets import QOpenGLWidget

from napari_iastaple.formats.crowd_table import write_crowd
from napari_iastaple.gui.demo import start_demo
from napari_iastaple.gui.workspace import workspace_for
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.plugin.reader import PLUGIN
from tests.gui.conftest import PATIENCE_MS


@pytest.fixture
def viewer(window_viewer):
    from npe2 import PluginManager

    PluginManager.instance().discover()
    return window_viewer


def test_the_demo_runs_by_itself_and_leaves_the_image_most_of_the_window(
    viewer, workspace, qtbot, settle
):
    viewer.window.resize(1600, 1000)
    with qtbot.waitSignal(workspace.fusion.finished, timeout=PATIENCE_MS):
        docks = start_demo(viewer)
    settle()
    assert workspace.layers.cells.visible
    assert workspace.work.reference is not None
    assert [name for name, dock in docks.items() if dock.on_show] == ["Fuse"]
    window = docks["Fuse"].window()
    canvas = max(window.findChildren(QOpenGLWidget), key=QOpenGLWidget.width)
    assert canvas.width() > window.width() / 2


def test_a_file_opened_in_napari_reaches_the_dock_and_closing_that_ends_the_run(
    viewer, qtbot, settle, sample, tmp_path
):
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    viewer.add_image(sample.image)
    viewer.open(tmp_path / "crowd.csv", plugin=PLUGIN)
    settle()
    workspace = workspace_for(viewer)
    assert workspace.crowd.polygon_count == sample.crowd.polygon_count
    workspace.set_parameters(Parameters(learning_sweeps=10_000, averaging_sweeps=10_000))
    workspace.fuse()
    viewer.window.remove_dock_widget(viewer.window.add_plugin_dock_widget(PLUGIN, "Fuse")[0])
    qtbot.waitUntil(lambda: not workspace.fusion.running, timeout=PATIENCE_MS)
    settle()
    assert workspace.work.result is None
