"""Choosing what to export, and where."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QDialog, QVBoxLayout, QWidget

from napari_iastaple.gui.widgets import dialogs
from napari_iastaple.gui.widgets.controls import button, row
from napari_iastaple.gui.widgets.text import count
from napari_iastaple.gui.workspace import Workspace
from napari_iastaple.project.archive import snapshot
from napari_iastaple.workflow.export import KINDS, existing_exports, export_job


class ExportDialog(QDialog):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.setWindowTitle("Export the corrected cells")
        self.boxes = {key: QCheckBox(kind.title) for key, kind in KINDS.items()}
        self.export_button = button("Choose a folder…", self._export)
        self.export_button.setDefault(True)
        layout = QVBoxLayout(self)
        for box in self.boxes.values():
            box.setChecked(True)
            box.toggled.connect(self._on_toggled)
            layout.addWidget(box)
        layout.addWidget(row(button("Cancel", self.reject), self.export_button))

    def _chosen(self) -> list[str]:
        return [key for key, box in self.boxes.items() if box.isChecked()]

    def _on_toggled(self) -> None:
        self.export_button.setEnabled(bool(self._chosen()))

    def _export(self) -> None:
        workspace, kinds = self._workspace, self._chosen()
        folder = dialogs.ask_folder(self, "Export into this folder")
        if folder is None:
            return
        job = snapshot(workspace.job)
        existing = existing_exports(job, folder, kinds)
        if existing and not dialogs.confirm(
            self, f"Replace {count(len(existing), 'file')} there, such as {existing[0].name}?"
        ):
            return
        self.accept()

        def done(paths: list[Path]) -> None:
            workspace.report(f"Exported {count(len(paths), 'file')} to {folder}")

        workspace.report("Exporting…")
        workspace.background.run(
            ("export", folder),
            lambda: export_job(job, folder, kinds, overwrite=bool(existing)),
            done,
        )
