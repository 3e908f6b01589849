"""Two tabs of Compare: the errors, and every method side by side."""

import threading
from collections.abc import Callable

import pandas as pd
from qtpy.compat import isalive
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QWidget

from napari_iastaple.evaluation.scores import MEASURES, RANK_DIFFERENCE
from napari_iastaple.plugin.styles import GREEN, PINK, SKY_BLUE, VERMILION, YELLOW, classes
from napari_iastaple.project.sides import Criteria, ErrorMap
from napari_iastaple.reports.methods import MethodResult, fuse_with_each_method, method_table
from napari_iastaple.widgets.common.controls import PlainLabel, button, row, stack
from napari_iastaple.widgets.common.plot import Legend
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.results.reference import PixelGrid
from napari_iastaple.widgets.state.workspace import Workspace

ERRORS = "errors"
WRONG_CELLS, WRONG_PIXELS, NOTHING = "wrong cells", "wrong pixels", "nothing"

# In the order of the values that `paint_errors` paints. Both pictures share one colormap.
_COLOURS = VERMILION, SKY_BLUE, YELLOW, PINK, GREEN, "#ffffffc0", "#000000a0"
_LEGENDS = {
    WRONG_CELLS: ("merge", "split", "missed", "extra", "misplaced", "reference"),
    WRONG_PIXELS: ("only in the result", "only in the reference"),
    NOTHING: (),
}


class ErrorList(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._error_map: ErrorMap | None = None
        self._grid: PixelGrid | None = None
        self.painting = QComboBox()
        self.painting.addItems(list(_LEGENDS))
        self.legend = Legend()
        self.table = Table((Column("kind", "Error"), Column("description", "Where")), "key")
        stack(
            self,
            row(QLabel("Paint"), self.painting, stretch=self.painting),
            self.legend,
            self.table,
            stretch=self.table,
            margin=2,
        )
        self.painting.currentTextChanged.connect(self._repaint)
        self.table.selected.connect(self._visit)
        self.destroyed.connect(lambda: workspace.layers.remove(ERRORS))
        self._repaint()

    def fill(self, error_map: ErrorMap | None, grid: PixelGrid | None = None) -> None:
        self._error_map, self._grid = error_map, grid
        rows = [(each.kind, each.description) for each in error_map.mistakes] if error_map else []
        frame = pd.DataFrame(rows, columns=["kind", "description"])
        self.table.set_frame(frame.reset_index(names="key"))
        self._repaint()

    def rest(self) -> None:
        """Take the errors off the image until the next `fill`."""
        self._workspace.layers.set_visible(ERRORS, False)

    def _repaint(self) -> None:
        painting, layers = self.painting.currentText(), self._workspace.layers
        self.legend.set_keys(zip(_COLOURS, _LEGENDS[painting], strict=False))
        error_map, grid = self._error_map, self._grid
        if error_map is None or grid is None or painting == NOTHING:
            layers.set_visible(ERRORS, False)
            return
        picture = error_map.wrong_cells if painting == WRONG_CELLS else error_map.wrong_pixels
        top, left, bottom, _ = grid.image_box((0, 0, 1, 1))
        style = {**classes(ERRORS, *_COLOURS), "opacity": 0.85}
        layers.show_picture(ERRORS, picture, origin=(top, left), step=bottom - top, **style)

    def _visit(self, key: int) -> None:
        if self._error_map is not None and self._grid is not None:
            mistake = self._error_map.mistakes[key]
            self._workspace.layers.centre_on(self._grid.image_box(mistake.box), 4, mistake.z)


_SHORT_TITLES = {
    "wrong": "Wrong",
    "object_f1": "Object F1",
    "panoptic_quality": "PQ",
    "under": "Under",
    "over": "Over",
    "jaccard_sparse": "Sparse J",
    "jaccard": "Binary J",
    "f1": "Pixel F1",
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


class MethodList(QWidget):
    _said = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._methods: list[MethodResult] = []
        self._criteria: Callable[[], Criteria] | None = None
        self._stops: list[threading.Event] = []
        self.start = button("Run all methods", self._toggle)
        self.annotated = QCheckBox("Annotated area only")
        self.caption = PlainLabel(_INVITATION)
        self.table = Table(_COLUMNS, "method")
        stack(
            self,
            row(self.start, self.annotated, stretch=self.start),
            self.caption,
            self.table,
            stretch=self.table,
            margin=2,
        )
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
        self.set_criteria(None)

    def set_criteria(self, criteria: Callable[[], Criteria] | None) -> None:
        self._criteria = criteria
        self.start.setEnabled(bool(self._stops or (criteria and self._workspace.job.crowd.tasks)))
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

        def fuse() -> list[MethodResult]:
            return fuse_with_each_method(job, stop, say)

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

    def _keep(self, methods: list[MethodResult]) -> None:
        _stop(self._stops)
        self._methods = methods
        self.start.setText("Run all methods")
        self.caption.setText(_INVITATION)
        self.set_criteria(self._criteria)

    def _score(self) -> None:
        methods, criteria, annotated = self._methods, self._criteria, self.annotated.isChecked()
        background, key = self._workspace.background, (id(self), "score")
        if not methods or criteria is None:
            background.cancel(key)
            self.table.set_frame(None)
            return
        background.run(
            key,
            lambda: method_table(methods, criteria(), annotated),
            self.table.set_frame,
            owner=self,
        )


def _stop(runs: list[threading.Event]) -> None:
    while runs:
        runs.pop().set()
