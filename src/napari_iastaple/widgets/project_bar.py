"""Open, Save and Export, and the offer to recover unsaved work."""

import itertools
import time
from pathlib import Path

from qtpy.QtCore import QRegularExpression
from qtpy.QtGui import QRegularExpressionValidator
from qtpy.QtWidgets import QCheckBox, QDialog, QLabel, QLineEdit, QVBoxLayout, QWidget

from napari_iastaple.errors import count
from napari_iastaple.io.atomic import safe_name
from napari_iastaple.job import as_spacing
from napari_iastaple.storage.export import KINDS, existing_exports, export_job
from napari_iastaple.storage.project_file import SUFFIX
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import MessageLine, PlainLabel, button, present, row
from napari_iastaple.widgets.saving import saver_for
from napari_iastaple.widgets.workspace import Workspace

_PROJECT_FILES = f"iaSTAPLE projects (*{SUFFIX})"


class ProjectBar(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._saver = saver_for(workspace)
        self.open_button = button("Open project…", self._ask_open, "Go on with saved work.")
        self.save_button = button(
            "Save", self.save, "Save the images, the crowd, the result and your corrections."
        )
        self.save_as_button = button("Save as…", self.save_as, "Save under another name.")
        self.status = PlainLabel()
        self.offer = MessageLine()
        self.recover_button = button("Recover", self._recover, "Open that work as it was left.")
        self.discard_button = button("Discard", self._discard, "Delete that work for good.")
        self.later_button = button(
            "Later", self._saver.postpone_offers, "Ask again when napari is next started."
        )
        self._answers = row(self.recover_button, self.later_button, self.discard_button)
        self.export_dialog: ExportDialog | None = None

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        buttons = self._buttons = row(self.open_button, self.save_button, self.save_as_button)
        for widget in (self.offer, self._answers, buttons, self.status):
            layout.addWidget(widget)
        self._saver.changed.connect(self._show_state)
        workspace.result_changed.connect(self._show_state)
        workspace.project_replaced.connect(self._forget_export_choices)
        self._show_state()

    def add_button(self, widget: QWidget) -> None:
        present(self._buttons.layout()).addWidget(widget)

    def open(self, path: Path) -> None:
        if dialogs.may_replace_job(self, self._workspace):
            self._saver.open(Path(path))

    def save(self) -> None:
        if self._saver.path is None:
            self.save_as()
        else:
            self._save(self._saver.path)

    def save_as(self) -> None:
        first = safe_name(Path(self._workspace.job.images[0].image.name).stem)
        name = self._saver.path.name if self._saver.path else first + SUFFIX
        if path := dialogs.ask_save(self, "Save the project", name, _PROJECT_FILES):
            self._save(path)

    def _save(self, path: Path) -> None:
        self._saver.save(path, lambda: self._offer_another_name(path))

    def _offer_another_name(self, changed: Path) -> None:
        question = (
            f"{changed.name} has changed on disk since you opened or saved it, so your work is not "
            "saved yet. Save it under another name, and keep both?"
        )
        if not dialogs.confirm(self, question):
            return
        names = (changed.with_stem(f"{changed.stem} ({number})") for number in itertools.count(2))
        unused = next(name for name in names if not name.exists())
        if path := dialogs.ask_save(self, "Save the project", str(unused), _PROJECT_FILES):
            # Whoever picks the changed file again has been told, and has agreed to replace it.
            self._workspace.project.seen.pop(path.resolve(), None)
            self._save(path)

    def _ask_open(self) -> None:
        if path := dialogs.ask_file(self, "Open a project", _PROJECT_FILES):
            self.open(path)

    def ask_export(self) -> None:
        self.export_dialog = self.export_dialog or ExportDialog(self._workspace, self)
        self.export_dialog.open()

    def _forget_export_choices(self) -> None:
        """The pixel size typed for one job must not reach the next."""
        if self.export_dialog is not None:
            self.export_dialog.deleteLater()
        self.export_dialog = None

    def _recover(self) -> None:
        copy = self._saver.offers[0]
        if dialogs.may_replace_job(self, self._workspace):
            self._saver.recover(copy)

    def _discard(self) -> None:
        copy = self._saver.offers[0]
        question = f"Delete the unsaved work on {copy.title} for good?"
        if not copy.handiwork or dialogs.confirm(self, question):
            self._saver.discard(copy)

    def _show_state(self) -> None:
        saver, images = self._saver, self._workspace.job.images
        self.save_button.setEnabled(bool(images))
        self.save_as_button.setEnabled(bool(images))
        status = ""
        if saver.saving:
            status = "Saving…"
        elif saver.path is not None:
            status = (
                f"{saver.path.name}: {'changed' if self._workspace.project.unsaved else 'saved'}"
            )
        self.status.setText(status)
        self.status.setVisible(bool(status))

        offer = ""
        if saver.offers:
            copy, others = saver.offers[0], len(saver.offers) - 1
            when = time.strftime("%d %b at %H:%M", time.localtime(copy.saved_at))
            offer = f"Work on {copy.title} was left unsaved on {when}."
            offer += f" {others} more will be offered after it." if others else ""
        self.offer.say(offer, "warning")
        self._answers.setVisible(bool(offer))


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
        known = workspace.work and workspace.work.image.spacing
        sides = " × ".join(dict.fromkeys(f"{side:g}" for side in reversed(known or ())))
        self.pixel_size.setPlaceholderText(f"{sides}, from the image" if sides else "unknown")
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
        job = workspace.project.snapshot()
        spacing = as_spacing(float("0" + self.pixel_size.text().replace(",", ".")) or None)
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
            lambda: export_job(job, folder, kinds, spacing=spacing, overwrite=bool(existing)),
            done,
        )
