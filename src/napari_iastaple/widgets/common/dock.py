"""What every dock has in common."""

from collections.abc import Callable
from typing import TypeVar

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea, QVBoxLayout, QWidget

from napari_iastaple.widgets.common.image_list import ImageList
from napari_iastaple.widgets.common.text import MessageLine
from napari_iastaple.widgets.review.session import session_for
from napari_iastaple.widgets.workspace import workspace_for

T = TypeVar("T")


class Dock(QWidget):
    """The image list, a scrolling `body` to fill, a fixed `footer`, and the message line."""

    on_show = False
    """Unlike `isVisible`, this is false behind another dock's tab."""
    on_show_changed = Signal()

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.workspace = workspace_for(napari_viewer)
        session_for(self.workspace)  # Brush strokes need mending whichever dock is open.
        self.image_list = ImageList(self.workspace)
        self.message_line = MessageLine()
        self.workspace.message.connect(self.message_line.say)

        page = QWidget()
        self.body = QVBoxLayout(page)
        self.body.setContentsMargins(0, 0, 2, 0)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setWidget(page)
        self.footer = QVBoxLayout()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 4, 4, 4)
        layout.addWidget(self.image_list)
        layout.addWidget(self.scroll_area, 1)
        layout.addLayout(self.footer)
        layout.addWidget(self.message_line)

        self.workspace.dock_opened()
        self.destroyed.connect(self.workspace.dock_closed)

    def run(
        self,
        name: str,
        function: Callable[[], T],
        on_done: Callable[[T], object] | None = None,
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Call `function` in the background. A later call with the same name supersedes it."""
        self.workspace.background.run((id(self), name), function, on_done, on_error, owner=self)

    def cancel(self, name: str) -> None:
        self.workspace.background.cancel((id(self), name))

    def sizeHint(self) -> QSize:
        return QSize(380, 800)

    def event(self, event: QEvent | None) -> bool:
        kind = event and event.type()
        if kind == QEvent.Type.ParentChange:
            if isinstance(holder := self.parent(), QDockWidget):
                holder.visibilityChanged.connect(self._set_on_show)
            elif holder is None:
                # napari closes a dock by orphaning its widget, and sends no close event.
                self._set_on_show(False)
                self.deleteLater()
        elif kind in (QEvent.Type.Show, QEvent.Type.Hide) and self.isWindow():
            self._set_on_show(kind == QEvent.Type.Show)
        return super().event(event)

    def _set_on_show(self, on_show: bool) -> None:
        if on_show != self.on_show:
            self.on_show = on_show
            self.on_show_changed.emit()
