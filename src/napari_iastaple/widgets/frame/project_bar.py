"""The Project menu and Save, and the offer to recover unsaved work."""

import time
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu, QPushButton, QSizePolicy, QWidget
from superqt import QElidingLabel

from napari_iastaple.project.project import Project
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    button,
    line_up,
    menu_item,
    row,
    stack,
    tooltip,
)
from napari_iastaple.widgets.state.workspace import Workspace


class ProjectBar(QWidget):
    """One row, which ends in the widget `last`."""

    def __init__(self, workspace: Workspace, last: QWidget) -> None:
        super().__init__()
        self._workspace = workspace
        self._saver = workspace.saver
        self.menu = QMenu(self)
        self.new_action = menu_item(self.menu, "New", self._new)
        self.open_action = menu_item(self.menu, "Open…", self._ask_open)
        self.save_as_action = menu_item(
            self.menu, "Save as…", lambda: dialogs.save_as(self, workspace)
        )
        self.menu_button = QPushButton("Project ▾")
        self.menu_button.setMenu(self.menu)
        self.save_button = button(
            "Save",
            lambda: dialogs.save(self, workspace),
            "Save the images, the outlines, the result and your corrections in one file.",
        )
        self.status = QElidingLabel()
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setStyleSheet(
            "QPushButton { padding: 0 10px; } QPushButton::menu-indicator { width: 0; }"
        )
        widgets = self.menu_button, self.save_button, self.status, last
        for widget in widgets:
            widget.setFixedHeight(self.fontMetrics().height() + 10)
        line_up(self, *widgets, stretch=self.status)
        self._saver.changed.connect(self._show_state)
        self._show_state()

    def open(self, path: Path) -> None:
        if dialogs.may_replace_job(self, self._workspace):
            self._saver.open(Path(path))

    def _new(self) -> None:
        if dialogs.may_replace_job(self, self._workspace):
            self._workspace.set_project(Project())

    def _ask_open(self) -> None:
        if path := dialogs.ask_file(self, "Open a project", dialogs.PROJECT_FILTER):
            self.open(path)

    def _show_state(self) -> None:
        saver, project = self._saver, self._workspace.project
        self.save_button.setEnabled(bool(project.images))
        self.save_as_action.setEnabled(bool(project.images))
        if saver.saving:
            status = "Saving…"
        elif saver.path is not None:
            status = f"{saver.path.name}: {'changed' if project.unsaved else 'saved'}"
        else:
            status = "Not saved yet" if project.images and project.unsaved else ""
        self.status.setText(status)
        self.status.setToolTip(tooltip(str(saver.path or "")))


class RecoveryOffer(QWidget):
    """Hidden while there is nothing to recover."""

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._saver = workspace.saver
        self.line = MessageLine()
        self.recover_button = button("Recover", self._recover, "Open that work as it was left.")
        self.discard_button = button("Discard", self._discard, "Delete that work for good.")
        self.later_button = button(
            "Later", self._saver.postpone_offers, "Ask again when napari is next started."
        )
        stack(self, self.line, row(self.recover_button, self.later_button, self.discard_button))
        self._saver.changed.connect(self._show_offer)
        self._show_offer()

    def _recover(self) -> None:
        copy = self._saver.offers[0]
        if dialogs.may_replace_job(self, self._workspace):
            self._saver.recover(copy)

    def _discard(self) -> None:
        copy = self._saver.offers[0]
        question = f"Delete the unsaved work on {copy.title} for good?"
        if not copy.handiwork or dialogs.confirm(self, question):
            self._saver.discard(copy)

    def _show_offer(self) -> None:
        offers = self._saver.offers
        if offers:
            when = time.strftime("%d %b at %H:%M", time.localtime(offers[0].saved_at))
            more = f" {len(offers) - 1} more will be offered after it." * (len(offers) > 1)
            self.line.say(f"Work on {offers[0].title} was left unsaved on {when}.{more}", "warning")
        self.setVisible(bool(offers))
