"""Choosing what to export, and where."""

from pathlib import Path

from qtpy.QtCore import QRegularExpression
from qtpy.QtGui import QRegularExpressionValidator
from qtpy.QtWidgets import QCheckBox, QDialog, QLabel, QLineEdit, QVBoxLayout, QWidget

from napari_iastaple.errors import count
from napari_iastaple.storage.export import KINDS, existing_exports, export_job
from napari_iastaple.storage.project_file import snapshot
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.workspace import Workspace

# A spin box would take the comma of "0,21" for a separator of thousands.
_DECIMAL = r"\d{0,6}([.,]\d{0,9})?"


class ExportDialog(QDialog):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.setWindowTitle("Export the corrected cells")
        self.boxes = {key: QCheckBox(f"{k.title} ({k.file_name})") for key, k in KINDS.items()}
        self.pixel_size = QLineEdit()
        self.pixel_size.setValidator(QRegularExpressionValidator(QRegularExpression(_DECIMAL)))
        known = workspace.work and workspace.work.image.pixel_size
        self.pixel_size.setPlaceholderText(f"{known:g}, from the image" if known else "unknown")
        self.export_button = button("Choose a folder…", self._export)
        self.export_button.setDefault(True)
        layout = QVBoxLayout(self)
        for box in self.boxes.values():
            box.setChecked(True)
            box.toggled.connect(self._on_toggled)
            layout.addWidget(box)
        layout.addWidget(row(QLabel("Pixel size in µm"), self.pixel_size, stretch=self.pixel_size))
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
        pixel_size = float("0" + self.pixel_size.text().replace(",", ".")) or None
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
            lambda: export_job(job, folder, kinds, pixel_size=pixel_size, overwrite=bool(existing)),
            done,
        )
