"""The widgets of the manifest. A viewer has one guide, so each takes the place of the last."""

from weakref import WeakSet

from napari.components import ViewerModel
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QDockWidget, QSizePolicy, QVBoxLayout, QWidget

from napari_iastaple.widgets.guide import Guide
from napari_iastaple.widgets.steps import DATA, FUSE, RESULTS, REVIEW, TASKS, WORKERS
from napari_iastaple.widgets.workspace import workspace_for


class GuideDock(QWidget):
    """The dock "iaSTAPLE", which opens where the user left off."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.workspace = workspace_for(napari_viewer)
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        # Or else napari fills the lower half with empty space.
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        _DOCKS.add(self)
        self._take_guide()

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

    def _take_guide(self) -> None:
        holder = dock_of(self.workspace.viewer)
        self.guide: Guide = Guide(self.workspace) if holder is None else holder.guide
        self._layout.addWidget(self.guide)
        if holder is not None:
            self.guide.set_on_show(False)
            if isinstance(frame := holder.parent(), QDockWidget):
                # Asked for a dock that it has, napari would hand back the empty one.
                self.workspace.viewer.window.remove_dock_widget(frame)
            else:
                holder.hide()
        self.open_page()

    def _set_on_show(self, on_show: bool) -> None:
        if on_show and not self._layout.count():
            self._take_guide()
        if self._layout.count():
            self.guide.set_on_show(on_show)


_DOCKS: WeakSet[GuideDock] = WeakSet()


def dock_of(viewer: ViewerModel) -> GuideDock | None:
    """The dock that holds the viewer's guide, if one is open."""
    workspace = workspace_for(viewer)
    own = (dock for dock in _DOCKS if isalive(dock) and dock.workspace is workspace)
    return next((dock for dock in own if dock.findChild(Guide)), None)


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
