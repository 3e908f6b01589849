"""The widgets of the manifest. A viewer has one guide, so each takes the place of the last."""

import sys
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING
from weakref import WeakSet

from napari.components import ViewerModel
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QDockWidget, QLabel, QSizePolicy, QVBoxLayout, QWidget

from napari_iastaple.widgets.background import Background
from napari_iastaple.widgets.titles import DATA, FUSE, RESULTS, REVIEW, TASKS, WORKERS

# These take a second or two to import, so the dock shows before they have loaded.
if TYPE_CHECKING:
    from napari_iastaple.widgets.guide import Guide
    from napari_iastaple.widgets.workspace import Workspace

_GUIDE = "napari_iastaple.widgets.guide"


class GuideDock(QWidget):
    """The dock "iaSTAPLE", which opens where the user left off."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = napari_viewer
        self._guide: Guide | None = None
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        # Or else napari fills the lower half with empty space.
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._notice = QLabel("Loading…", self)
        self._notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._notice.setWordWrap(True)
        self._layout.addWidget(self._notice)
        for earlier in filter(isalive, list(_DOCKS)):
            earlier._fill()
        _DOCKS.add(self)
        if _GUIDE in sys.modules:
            self._fill()
        else:
            self._loader = Background(self._notice.setText)
            load = partial(import_module, _GUIDE)
            self._loader.run(_GUIDE, load, lambda _: self._fill(), owner=self)

    @property
    def loading(self) -> bool:
        return self._guide is None

    @property
    def guide(self) -> "Guide":
        """The dock's content. This waits for it while it is `loading`."""
        self._fill()
        assert self._guide is not None
        return self._guide

    @property
    def workspace(self) -> "Workspace":
        return self.guide.workspace

    def sizeHint(self) -> QSize:
        return QSize(400, 800)

    def event(self, event: QEvent | None) -> bool:
        kind = event and event.type()
        if kind == QEvent.Type.ParentChange:
            if isinstance(frame := self.parent(), QDockWidget):
                frame.visibilityChanged.connect(self._set_on_show)
            elif frame is None:
                # napari closes a dock by orphaning its widget, and sends no close event.
                self._set_on_show(False)
                _DOCKS.discard(self)
                if self._layout.count():
                    self.deleteLater()
        elif kind in (QEvent.Type.Show, QEvent.Type.Hide) and self.isWindow():
            self._set_on_show(kind == QEvent.Type.Show)
        return super().event(event)

    def open_page(self) -> None:
        """Go to the page that this widget's name promises."""

    def _fill(self) -> None:
        if self.loading:
            self._take_guide()
            self._layout.removeWidget(self._notice)
            self._notice.hide()
            self._set_on_show(self.isVisible())

    def _take_guide(self) -> None:
        from napari_iastaple.widgets.guide import Guide
        from napari_iastaple.widgets.workspace import workspace_for

        workspace = workspace_for(self._viewer)
        holders = (dock for dock in _DOCKS if isalive(dock) and dock.findChild(Guide))
        holder = next((dock for dock in holders if dock.workspace is workspace), None)
        self._guide = Guide(workspace) if holder is None else holder.guide
        self._layout.addWidget(self.guide)
        if holder is not None:
            self.guide.set_on_show(False)
            if isinstance(frame := holder.parent(), QDockWidget):
                # Asked for a dock that it has, napari would hand back the empty one.
                workspace.viewer.window.remove_dock_widget(frame)
            else:
                holder.hide()
        self.open_page()

    def _set_on_show(self, on_show: bool) -> None:
        if self.loading:
            return
        if on_show and not self._layout.count():
            self._take_guide()
        if self._layout.count():
            self.guide.set_on_show(on_show)


_DOCKS: WeakSet[GuideDock] = WeakSet()


class FuseDock(GuideDock):
    def open_page(self) -> None:
        job = self.workspace.job
        self.guide.open(FUSE if job.images and job.crowd.tasks else DATA)


class WorkersDock(GuideDock):
    def open_page(self) -> None:
        self.guide.open(WORKERS)


class CompareDock(GuideDock):
    def open_page(self) -> None:
        results = self.guide.open(RESULTS)
        results.tabs.setCurrentWidget(results.compare)


class ReviewDock(GuideDock):
    def open_page(self) -> None:
        self.guide.open(REVIEW)


class TasksDock(GuideDock):
    def open_page(self) -> None:
        self.guide.open(TASKS)
