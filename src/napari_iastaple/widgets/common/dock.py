"""What the docks have in common: their frame, the image list, and Run and Stop."""

from collections.abc import Callable
from typing import TypeVar

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QSize, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFrame,
    QHBoxLayout,
    QProgressBar,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_iastaple.widgets.common.controls import MessageLine, PlainLabel, button, row, stack
from napari_iastaple.widgets.review_session import session_for
from napari_iastaple.widgets.workspace import Workspace, workspace_for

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


class ImageList(QWidget):
    """Hidden while the job has a single image."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.names = QComboBox()
        self.names.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.names.activated.connect(lambda index: workspace.project.set_current(index))
        self.previous = button("◀", lambda: self._step(-1), "The previous image")
        self.next = button("▶", lambda: self._step(1), "The next image")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.previous)
        layout.addWidget(self.names, 1)
        layout.addWidget(self.next)
        workspace.project_replaced.connect(self._fill)
        workspace.image_changed.connect(self._follow)
        self._fill()

    def _step(self, by: int) -> None:
        self._workspace.project.set_current(self._workspace.job.current + by)

    def _fill(self) -> None:
        names = [work.image.name for work in self._workspace.job.images]
        self.names.clear()
        self.names.addItems([f"{i} of {len(names)}: {name}" for i, name in enumerate(names, 1)])
        if len(names) < 2 or self.parent():
            self.setHidden(len(names) < 2)
        self._follow()

    def _follow(self) -> None:
        job = self._workspace.job
        self.names.setCurrentIndex(job.current)
        self.previous.setEnabled(job.current > 0)
        self.next.setEnabled(job.current < len(job.images) - 1)


class RunBar(QWidget):
    def __init__(self, workspace: Workspace, start: Callable[[], object] | None = None) -> None:
        super().__init__()
        self._workspace = workspace
        self.run = button(
            "Run",
            start or workspace.fuse,
            "Fuse the outlines. A later run keeps your corrections.",
        )
        self.run.setStyleSheet("font-weight: bold; padding: 6px;")
        self.stop = button("Stop", workspace.fusion.stop, "End now, and keep the estimate so far.")
        self.stop.setStyleSheet("padding: 6px 14px;")
        self.progress = QProgressBar()
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(8)
        self.phase = PlainLabel()
        stack(self, self.phase, self.progress, row(self.run, self.stop, stretch=self.run))
        workspace.fusion.progressed.connect(self._advance)
        for signal in (
            workspace.fusion.state_changed,
            workspace.result_changed,
            workspace.crowd_changed,
            workspace.modified,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _advance(self, phase: str, fraction: float) -> None:
        self.progress.setValue(round(100 * fraction))
        if not self._workspace.fusion.stopping:
            self.phase.setText(f"{phase}…")

    def _refresh(self) -> None:
        workspace, fusion = self._workspace, self._workspace.fusion
        fused = any(work.result for work in workspace.job.images)
        self.run.setText("Fuse again" if fused else "Run")
        self.run.setEnabled(not fusion.running)
        self.stop.setEnabled(fusion.running and not fusion.stopping)
        self.progress.setVisible(fusion.running)
        if fusion.stopping:
            self.phase.setText("Stopping…")
        elif fusion.running:
            self.phase.setText(f"{fusion.phase}…")
        else:
            self.progress.setValue(0)
            self.phase.setText(
                "Fuse again to apply your changes." * (fused and workspace.project.outdated)
            )
        self.phase.setVisible(bool(self.phase.text()))
