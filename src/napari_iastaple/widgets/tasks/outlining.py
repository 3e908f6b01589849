"""The page of the Tasks dock on which a colleague does one task after another."""

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.crowd import Task
from napari_iastaple.crowdsourcing.ledger import Ledger
from napari_iastaple.crowdsourcing.steps import Turn
from napari_iastaple.errors import count
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.dialogs import confirm
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.tasks.easel import DRAWING, TileEditor
from napari_iastaple.widgets.workspace import Workspace

_HOW = (
    "Click along the middle of a cell's border, and double-click to close the outline. Leave out "
    "cells that the tile's edge cuts."
)


class OutliningPage(QWidget):
    moved_on = Signal(object)
    """With the worker's answer, or with None if they skipped the task."""
    stopped = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._viewer = workspace.viewer
        self.easel = TileEditor(workspace)
        self.worker = ""
        self.skipped: set[str] = set()
        self.wording, self.tally = PlainLabel(), PlainLabel()
        self.wording.setStyleSheet("font-weight: bold;")
        self.undo_button = button("Remove the last outline", self.easel.remove_last)
        self.submit_button = button("Submit and next", self._submit)
        self.skip_button = button("Skip", self._skip, "Leave this tile to somebody else.")
        self.stop_button = button("Stop", self._stop, "What you have submitted is saved already.")
        answers = row(self.submit_button, self.skip_button, self.stop_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.wording, PlainLabel(_HOW), self.undo_button, answers, self.tally):
            layout.addWidget(widget)
        workspace.layers.deleted.connect(self._on_layer_deleted)
        self.destroyed.connect(self.easel.take_down)

    def show_turn(self, turn: Turn, ledger: Ledger) -> None:
        self.easel.put_up(turn.request, turn.picture)
        self.wording.setText(turn.request.wording)
        done = sum(task.worker == self.worker for task in ledger.answers)
        self.tally.setText(
            f"{self.worker} has done {count(done, 'task')}. Round {len(ledger.rounds)} has "
            f"{len(ledger.waiting)} to go."
        )

    def _submit(self) -> None:
        request, outlines = self.easel.request, self.easel.outlines()
        question = "You have drawn nothing. Is there no cell left to outline in this tile?"
        if request and (outlines or confirm(self, question)):
            self.moved_on.emit(Task(self.worker, request.name, outlines, request.tile))

    def _skip(self) -> None:
        if self.easel.request and self._may_discard():
            self.skipped.add(self.easel.request.name)
            self.moved_on.emit(None)

    def _stop(self) -> None:
        if self._may_discard():
            self.easel.take_down()
            self.stopped.emit()

    def _may_discard(self) -> bool:
        drawn = len(self.easel.outlines())
        return not drawn or confirm(self, f"Discard your {count(drawn, 'outline')} on this tile?")

    def _on_layer_deleted(self, role: str) -> None:
        if role == DRAWING:
            QTimer.singleShot(0, self._after_deletion)  # napari is still in the midst of it.

    def _after_deletion(self) -> None:
        # A viewer that closes deletes every layer, and must not be given new ones.
        if len(self._viewer.layers):
            self._stop()
