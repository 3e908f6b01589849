"""The Open, Save and Export buttons, and the offer to recover unsaved work."""

import time
from pathlib import Path

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.io.atomic import safe_name
from napari_iastaple.storage.project_file import SUFFIX
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.text import MessageLine, PlainLabel
from napari_iastaple.widgets.project.export import ExportDialog
from napari_iastaple.widgets.project.keeper import keeper_for
from napari_iastaple.widgets.workspace import Workspace

_KINDS = f"iaSTAPLE projects (*{SUFFIX})"


class ProjectBar(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._keeper = keeper_for(workspace)
        self.open_button = button("Open project…", self._ask_open, "Go on with saved work.")
        self.save_button = button(
            "Save", self.save, "Save the images, the crowd, the result and your corrections."
        )
        self.save_as_button = button("Save as…", self.save_as, "Save under another name.")
        self.export_button = button(
            "Export…", self._ask_export, "Write the corrected cells for other programs."
        )
        self.status = PlainLabel()
        self.offer = MessageLine()
        self.recover_button = button("Recover", self._recover, "Open that work as it was left.")
        self.discard_button = button("Discard", self._discard, "Delete that work for good.")
        self.later_button = button(
            "Later", self._keeper.postpone_offers, "Ask again when napari is next started."
        )
        self._answers = row(self.recover_button, self.later_button, self.discard_button)
        self.export_dialog: ExportDialog | None = None

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        buttons = row(self.open_button, self.save_button, self.save_as_button, self.export_button)
        for widget in (self.offer, self._answers, buttons, self.status):
            layout.addWidget(widget)
        self._keeper.changed.connect(self._show_state)
        workspace.result_changed.connect(self._show_state)
        workspace.project_replaced.connect(self._forget_export_choices)
        self._show_state()

    def open(self, path: Path) -> None:
        if dialogs.may_replace_job(self, self._workspace):
            self._keeper.open(Path(path))

    def save(self) -> None:
        if self._keeper.path is None:
            self.save_as()
        else:
            self._keeper.save(self._keeper.path)

    def save_as(self) -> None:
        first = safe_name(Path(self._workspace.job.images[0].image.name).stem)
        name = self._keeper.path.name if self._keeper.path else first + SUFFIX
        if path := dialogs.ask_save(self, "Save the project", name, _KINDS):
            self._keeper.save(path)

    def _ask_open(self) -> None:
        if path := dialogs.ask_file(self, "Open a project", _KINDS):
            self.open(path)

    def _ask_export(self) -> None:
        self.export_dialog = self.export_dialog or ExportDialog(self._workspace, self)
        self.export_dialog.open()

    def _forget_export_choices(self) -> None:
        """The pixel size typed for one job must not reach the next."""
        if self.export_dialog is not None:
            self.export_dialog.deleteLater()
        self.export_dialog = None

    def _recover(self) -> None:
        copy = self._keeper.offers[0]
        if dialogs.may_replace_job(self, self._workspace):
            self._keeper.recover(copy)

    def _discard(self) -> None:
        copy = self._keeper.offers[0]
        question = f"Delete the unsaved work on {copy.title} for good?"
        if not copy.handiwork or dialogs.confirm(self, question):
            self._keeper.discard(copy)

    def _show_state(self) -> None:
        keeper, images = self._keeper, self._workspace.job.images
        self.save_button.setEnabled(bool(images))
        self.save_as_button.setEnabled(bool(images))
        self.export_button.setEnabled(any(work.result for work in images))
        status = ""
        if keeper.saving:
            status = "Saving…"
        elif keeper.path is not None:
            status = (
                f"{keeper.path.name}: {'changed' if self._workspace.project.unsaved else 'saved'}"
            )
        self.status.setText(status)
        self.status.setVisible(bool(status))

        offer = ""
        if keeper.offers:
            copy, others = keeper.offers[0], len(keeper.offers) - 1
            when = time.strftime("%d %b at %H:%M", time.localtime(copy.saved_at))
            offer = f"Work on {copy.title} was left unsaved on {when}."
            offer += f" {others} more will be offered after it." if others else ""
        self.offer.say(offer, "warning")
        self._answers.setVisible(bool(offer))
