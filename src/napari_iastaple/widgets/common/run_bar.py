"""Run, Stop, and how far the fusion has come."""

from collections.abc import Callable

from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.workspace import Workspace


class RunBar(QWidget):
    def __init__(self, workspace: Workspace, start: Callable[[], object] | None = None) -> None:
        super().__init__()
        self._workspace = workspace
        self.run = button(
            "Run",
            start or workspace.fuse,
            "Fuse the outlines. A later run starts from the last result, and keeps your "
            "corrections.",
        )
        self.run.setStyleSheet("font-weight: bold; padding: 6px;")
        self.stop = button("Stop", workspace.fusion.stop, "End now, and keep the estimate so far.")
        self.stop.setStyleSheet("padding: 6px 14px;")
        self.progress = QProgressBar()
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(8)
        self.phase = PlainLabel()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.phase)
        layout.addWidget(self.progress)
        layout.addWidget(row(self.run, self.stop, stretch=self.run))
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
