"""Stepping through the images of a job."""

from qtpy.QtWidgets import QComboBox, QHBoxLayout, QWidget

from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.workspace import Workspace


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
