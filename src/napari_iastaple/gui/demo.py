"""`iastaple demo` in a window."""

from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QTabBar, QTabWidget

from napari_iastaple.plugin.reader import PLUGIN

DOCKS = ("Fuse", "Workers", "Compare", "Review", "Tasks")
_DOCK_WIDTH = 400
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
    for bar in window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
        bar.setDrawBase(False)
    QTimer.singleShot(0, frames[0].raise_)  # Qt makes the tabs at its next layout.
    return docks


def start_demo(viewer: napari.Viewer) -> dict[str, Any]:
    docks = arrange_docks(viewer)
    viewer.open_sample(PLUGIN, "epithelium")
    QTimer.singleShot(0, viewer.reset_view)
    QTimer.singleShot(_PAUSE_MS, docks["Fuse"].run_bar.run.click)
    return docks


def run_demo() -> None:
    viewer = napari.Viewer(title="iaSTAPLE demo: a synthetic epithelium and a simulated crowd")
    window = start_demo(viewer)["Fuse"].window()
    window.setGeometry(window.screen().availableGeometry())
    window.showMaximized()
    napari.run()
