"""`iastaple demo` in a window."""

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_iastaple.plugin.reader import PLUGIN
from napari_iastaple.widgets.common.controls import present
from napari_iastaple.widgets.dock import open_guide
from napari_iastaple.widgets.frame.guide import Guide
from napari_iastaple.widgets.timers import delayed

_PAUSE_MS = 1500
"""How long the outlines are on show before the fusion starts."""


def start_demo(viewer: napari.Viewer) -> Guide:
    guide = open_guide(viewer)
    viewer.open_sample(PLUGIN, "epithelium")
    QTimer.singleShot(0, viewer.reset_view)
    workspace = guide.workspace

    def run() -> None:
        workspace.crowd_changed.disconnect(wait)
        if not workspace.job.fused:
            workspace.fusion.slow_next = True
            guide.run_bar.main.click()

    def wait() -> None:
        if workspace.crowd.tasks:
            pause.start()

    pause = delayed(guide, run, _PAUSE_MS)
    workspace.crowd_changed.connect(wait)
    return guide


def run_demo() -> None:
    viewer = napari.Viewer(title="iaSTAPLE demo: a synthetic epithelium and a simulated crowd")
    viewer.window.set_geometry(*present(QApplication.primaryScreen()).availableGeometry().getRect())
    present(start_demo(viewer).window()).showMaximized()
    napari.run()
