"""Every method on the current image, side by side."""

import threading
from typing import TYPE_CHECKING

import pandas as pd
from qtpy.compat import isalive
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from napari_iastaple.evaluation.scores import MEASURES, RANK_DIFFERENCE
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.compare.terms import Terms
from napari_iastaple.widgets.workspace import Workspace

if TYPE_CHECKING:
    from napari_iastaple.widgets.compare.verdict import Rival

_SHORT_TITLES = {
    "wrong": "Wrong",
    "under": "Under",
    "over": "Over",
    "jaccard_sparse": "Sparse J",
    "jaccard": "Binary J",
    "f1": "F1",
    "voi": "VoI",
    "accuracy": "Accuracy",
    "rank_difference": "Ranks",
}
_MEASURES = MEASURES | {"rank_difference": RANK_DIFFERENCE}
_COLUMNS = [Column("method", "Method", "staple-clean is staple with specks removed.")] + [
    Column(key, title, f"{each.title}. {each.meaning}", f"{{:.{min(each.digits, 3)}f}}")
    for key, title in _SHORT_TITLES.items()
    for each in [_MEASURES[key]]
]
_INVITATION = "Fuses this image with each method, without your corrections. Your result stays."


class RivalList(QWidget):
    _said = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._rivals: list[Rival] = []
        self._terms: Terms | None = None
        self._stops: list[threading.Event] = []
        self.start = button("Run all methods", self._toggle)
        self.annotated = QCheckBox("Annotated area only")
        self.caption = PlainLabel(_INVITATION)
        self.table = Table(_COLUMNS, "method")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addWidget(row(self.start, self.annotated, stretch=self.start))
        layout.addWidget(self.caption)
        layout.addWidget(self.table, 1)
        self.annotated.toggled.connect(self._score)
        self._said.connect(self._on_said)
        for signal in (
            workspace.crowd_changed,
            workspace.exclusions_changed,
            workspace.parameters_changed,
        ):
            signal.connect(self._discard)
        stops = self._stops
        self.destroyed.connect(lambda: _stop(stops))
        self.hold_against(None)

    def hold_against(self, terms: Terms | None) -> None:
        self._terms = terms
        self.start.setEnabled(bool(self._stops or (terms and self._workspace.job.crowd.tasks)))
        self._score()

    def _toggle(self) -> None:
        running = bool(self._stops)
        self._discard()
        if running:
            return
        job, stop = self._workspace.job.copy(), threading.Event()
        self._stops.append(stop)
        self.start.setText("Cancel")

        def say(text: str) -> None:
            if isalive(self):
                self._said.emit(text)

        def fuse() -> "list[Rival]":
            from napari_iastaple.widgets.compare.verdict import fuse_rivals

            return fuse_rivals(job, stop, say)

        self._workspace.background.run((id(self), "fuse"), fuse, self._keep, self._fail, self)

    def _on_said(self, text: str) -> None:
        if self._stops:
            self.caption.setText(text)

    def _discard(self) -> None:
        self._workspace.background.cancel((id(self), "fuse"))
        self._keep([])

    def _fail(self, message: str) -> None:
        self._keep([])
        self._workspace.report_error(message)

    def _keep(self, rivals: "list[Rival]") -> None:
        _stop(self._stops)
        self._rivals = rivals
        self.start.setText("Run all methods")
        self.caption.setText(_INVITATION)
        self.hold_against(self._terms)

    def _score(self) -> None:
        rivals, terms, annotated = self._rivals, self._terms, self.annotated.isChecked()
        background, key = self._workspace.background, (id(self), "score")
        if not rivals or terms is None:
            background.cancel(key)
            self.table.set_frame(None)
            return

        def score() -> pd.DataFrame:
            from napari_iastaple.widgets.compare.verdict import rival_table

            return rival_table(rivals, terms, annotated)

        background.run(key, score, self.table.set_frame, owner=self)


def _stop(runs: list[threading.Event]) -> None:
    while runs:
        runs.pop().set()
