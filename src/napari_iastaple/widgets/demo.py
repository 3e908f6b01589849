"""`iastaple demo` in a window."""

from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QDockWidget, QTabBar, QTabWidget

from napari_iastaple.plugin.reader import PLUGIN
from napari_iastaple.widgets.common.controls import present

DOCKS = ("Fuse", "Workers", "Compare", "Review", "Tasks")
_DOCK_WIDTH = 400
_WIDE_WINDOW = 1560
_PAUSE_MS = 1500
"""How long the outlines are on show before the fusion starts."""


def arrange_docks(viewer: napari.Viewer) -> dict[str, Any]:
    """Open every dock as a tab of one narrow column, with Fuse in front. Returns them by name."""
    frames, docks = [], {}
    for name in DOCKS:
        frame, docks[name] = viewer.window.add_plugin_dock_widget(
            PLUGIN, name, tabify=True, area="right"
        )
        frame.setWindowTitle(name)  # With the plugin's name in each, five tabs do not fit.
        frames.append(frame)
    window, right = frames[0].parentWidget(), Qt.DockWidgetArea.RightDockWidgetArea
    window.setTabPosition(right, QTabWidget.TabPosition.North)
    window.resizeDocks(frames[:1], [_DOCK_WIDTH], Qt.Orientation.Horizontal)
    if window.width() < _WIDE_WINDOW:
        # napari's layer controls are much wider than its layer list, so they become a tab too.
        controls, layers = (
            window.findChild(QDockWidget, f"layer {part}") for part in ("controls", "list")
        )
        controls.setWindowTitle("Layer")
        window.tabifyDockWidget(frames[-1], controls)
        window.resizeDocks([layers, frames[0]], [1, _DOCK_WIDTH - 20], Qt.Orientation.Horizontal)
    for bar in window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
        bar.setDrawBase(False)
    QTimer.singleShot(0, frames[0].raise_)  # Qt makes the tabs at its next layout.
    return docks


def start_demo(viewer: napari.Viewer) -> dict[str, Any]:
    docks = arrange_docks(viewer)
    viewer.open_sample(PLUGIN, "epithelium")
    QTimer.singleShot(0, viewer.reset_view)
    pause = QTimer(docks["Fuse"])
    pause.setSingleShot(True)
    pause.setInterval(_PAUSE_MS)
    workspace = docks["Fuse"].workspace

    def run() -> None:
        workspace.coverage.changed.disconnect(wait)
        if workspace.work.result is None:
            docks["Fuse"].run_bar.run.click()

    def wait() -> None:
        if workspace.coverage.measures is not None:
            pause.start()

    workspace.coverage.changed.connect(wait)
    pause.timeout.connect(run)
    return docks


def run_demo() -> None:
    viewer = napari.Viewer(title="iaSTAPLE demo: a synthetic epithelium and a simulated crowd")
    viewer.window.set_geometry(*present(QApplication.primaryScreen()).availableGeometry().getRect())
    start_demo(viewer)["Fuse"].window().showMaximized()
    napari.run()
