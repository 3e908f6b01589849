"""Calls that wait for a pause, or for napari to finish what it is doing."""

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer


def delayed(parent: QObject, act: Callable[[], object], milliseconds: int = 0) -> QTimer:
    """A timer that acts once after its latest `start`, unless `parent` is deleted first."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(act)
    return timer
