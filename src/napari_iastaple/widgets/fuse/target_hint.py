"""Catching nuclei that are about to be fused as packed cells."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.common.text import MessageLine
from napari_iastaple.widgets.workspace import Workspace

_WARNING = "These outlines enclose separate objects, such as nuclei, and not packed cells."


class TargetHint(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        warning = MessageLine()
        warning.say(_WARNING, "warning")
        self.switch = button("Set the target to “objects”", self._switch)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(warning)
        layout.addWidget(self.switch)
        workspace.coverage.changed.connect(self._refresh)
        if not self._applies():
            self.hide()

    def _applies(self) -> bool:
        measures = self._workspace.coverage.measures
        return measures is not None and measures.apart

    def _refresh(self) -> None:
        self.setVisible(self._applies())

    def _switch(self) -> None:
        workspace = self._workspace
        workspace.project.set_parameters(target="objects")
