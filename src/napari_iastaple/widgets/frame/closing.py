"""Asking whether to save when napari's window closes."""

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMainWindow, QWidget

from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.state.workspace import Workspace


class CloseGuard(QObject):
    """It belongs to the workspace, which holds the work even after the dock is closed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is None or not isinstance(watched, QWidget):
            return False
        if event.type() == QEvent.Type.Close:
            # A script's `viewer.close()` first removes every layer, and cannot be cancelled.
            by_user = event.spontaneous() or len(self._workspace.viewer.layers) > 0
            if by_user and not dialogs.may_replace_job(watched, self._workspace):
                event.ignore()
                return True
        elif event.type() == QEvent.Type.Hide and not event.spontaneous():
            # Only now is it sure to close, since napari may ask a question of its own.
            self._workspace.saver.discard_given_up()
        return False


def guard_window(widget: QWidget, workspace: Workspace) -> None:
    """Watch the main window that a widget is docked in, if any. A second call changes nothing."""
    window: QWidget | None = widget
    while window is not None and not isinstance(window, QMainWindow):
        window = window.parentWidget()
    if window is not None:
        window.installEventFilter(workspace.findChild(CloseGuard) or CloseGuard(workspace))
