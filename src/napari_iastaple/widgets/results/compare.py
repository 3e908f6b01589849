"""The Compare page, and its panel of scores."""

from functools import partial

import pandas as pd
from napari.layers import Image, Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFormLayout,
    QGridLayout,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

from napari_iastaple.evaluation.scores import MEASURES, RANK_DIFFERENCE, Scores
from napari_iastaple.model.parameters import SETTINGS, TARGETS
from napari_iastaple.project.sides import ErrorMap, Sides
from napari_iastaple.widgets.common.controls import PlainLabel, button, choice_box, tooltip
from napari_iastaple.widgets.common.layer_picker import WatchedPicker
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.common.table import copy_table
from napari_iastaple.widgets.results.class_scores import ClassScores
from napari_iastaple.widgets.results.errors import ErrorList, MethodList
from napari_iastaple.widgets.results.reference import (
    AreaChooser,
    PixelGrid,
    ReferenceChooser,
    WorkerChooser,
    grid_for,
)
from napari_iastaple.widgets.state.workspace import Workspace


class ComparePage(Page):
    """Scores the fused cells, or any layer, against a reference, and shows where they differ."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._sides: Sides | None = None
        """They serve until one of them changes."""
        self._build()
        self._connect()

    def _build(self) -> None:
        workspace = self.workspace
        self.result = WatchedPicker(workspace, (Labels, Image), "the fused cells")
        self.reference = ReferenceChooser(workspace)
        self.worker = WorkerChooser(workspace)
        self.area = AreaChooser(workspace)
        targets = {target: target or "automatic" for target in (None, *TARGETS)}
        self.target = choice_box(targets, SETTINGS["target"].help)
        self.status = PlainLabel()
        self.status.setMinimumHeight(3 * self.fontMetrics().lineSpacing() + 6)
        self.scores = ScorePanel()
        self.errors = ErrorList(workspace)
        self.methods = MethodList(workspace)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.scores, "Scores")
        self.tabs.addTab(self.errors, "Errors")
        self.tabs.addTab(self.methods, "Methods")
        self.classes = ClassScores(workspace)
        self.tabs.addTab(self.classes, "Classes")
        self.tabs.setMinimumHeight(240)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)

        form = QFormLayout()
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow("Result", self.result)
        form.addRow("Reference", self.reference)
        form.addRow("Or a worker", self.worker)
        form.addRow("Area", self.area)
        form.addRow("Compare as", self.target)
        form.setVerticalSpacing(3)
        self.body.addLayout(form)
        self.body.addWidget(self.status)
        self.body.addWidget(self.tabs, 1)

    def _connect(self) -> None:
        workspace = self.workspace
        self.area.changed.connect(self._compare)
        workspace.exclusions_changed.connect(self._rank)
        for signal in (
            self.worker.changed,
            self.on_show_changed,
            self.result.changed,
            self.reference.changed,
            self.target.currentTextChanged,
            workspace.result_changed,
            workspace.cells_edited,
            workspace.pixel_size_changed,
        ):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        self._sides = None
        self.reference.setEnabled(self.worker.currentData() is None)
        self._compare()
        self._rank()

    def _compare(self) -> None:
        if not self.on_show:
            self.cancel("compare")
            self.errors.rest()
            return
        grid = grid_for(self.workspace, self.reference.source.layer)
        sides = self._sides = self._sides or self._choose_sides(grid)
        self.tabs.setTabVisible(self.tabs.indexOf(self.classes), sides.has_classes)
        if grid is None or not sides.has_reference:
            self.methods.set_criteria(None)
            self._clear(
                "Choose a reference that you trust: labels, a mask, a skeleton or a worker."
            )
            return
        area = self.area.reader(grid)
        self.methods.set_criteria(partial(sides.criteria, area))
        if not sides.has_result:
            self._clear("Fuse first, or choose a layer as the result.")
            return
        self.scores.setEnabled(False)
        show = partial(self._show, sides, grid)
        self.run("compare", partial(sides.errors, area), show, self._clear)

    def _choose_sides(self, grid: PixelGrid | None) -> Sides:
        result, reference = (
            None if grid is None or layer is None else grid.raster(layer)
            for layer in (self.result.layer, self.reference.source.layer)
        )
        analysis = self.workspace.project.analysis()
        return analysis.sides(
            result, reference, self.worker.currentData(), self.target.currentData()
        )

    def _show(self, sides: Sides, grid: PixelGrid, error_map: ErrorMap) -> None:
        caveat = f" The fusion includes {sides.worker}, which flatters these scores."
        self.status.setText(error_map.scores.basis + caveat * sides.is_flattered)
        self.scores.show_scores(error_map.scores)
        self.classes.show_scores(error_map.scores)
        self.scores.setEnabled(True)
        self.errors.fill(error_map, grid)
        self.tabs.setTabText(1, f"Errors ({len(error_map.mistakes):,})")

    def _clear(self, reason: str) -> None:
        self.cancel("compare")
        self.status.setText(reason)
        self.scores.show_scores(None)
        self.classes.show_scores(None)
        self.scores.setEnabled(True)
        self.errors.fill(None)
        self.tabs.setTabText(1, "Errors")

    def _rank(self) -> None:
        """The ranking belongs to the fusion, so another layer as the result has none."""
        works = self.workspace.job.images
        judged = any(work.result and work.reference is not None for work in works)
        if not (judged and self.on_show and self.result.layer is None):
            self.cancel("rank")
            self.scores.show_rank_difference(None)
            return
        rank, show = self.workspace.project.start_ranking(), self.scores.show_rank_difference
        self.run("rank", lambda: rank().rank_difference, show)


_BLANK = "–"
_LEADING = "wrong", "object_f1"
_HEADINGS = {
    "All": "The whole of the chosen area, as far as the reference reaches.",
    "Annotated": "Only the pixels that some worker annotated: the paper's “-c” variants.",
}


class ScorePanel(QScrollArea):
    """Scrolls on its own, so that the choices above it stay in view."""

    def __init__(self) -> None:
        super().__init__()
        content = QWidget()
        self._grid = QGridLayout(content)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.copy = button("Copy", self._copy, "Copy all the scores, for a spreadsheet.")
        self._grid.addWidget(self.copy, 0, 0, Qt.AlignmentFlag.AlignLeft)
        self._grid.setContentsMargins(2, 2, 2, 2)
        self._grid.setVerticalSpacing(0)
        self._grid.setHorizontalSpacing(8)
        self._grid.setColumnStretch(0, 1)
        self.whole: dict[str, QLabel] = {}
        self.annotated: dict[str, QLabel] = {}
        for column, (title, meaning) in enumerate(_HEADINGS.items(), 1):
            self._label(0, column, title, meaning)
            self._grid.setColumnMinimumWidth(column, 60)
        for line, (key, measure) in enumerate(MEASURES.items(), 1):
            look = measure.meaning, key in _LEADING
            self._label(line, 0, measure.title, *look)
            self.whole[key] = self._label(line, 1, _BLANK, *look)
            self.annotated[key] = self._label(line, 2, _BLANK, *look)
        line = len(MEASURES) + 1
        self._label(line, 0, RANK_DIFFERENCE.title, RANK_DIFFERENCE.meaning)
        self.rank_difference = self._label(line, 1, _BLANK, RANK_DIFFERENCE.meaning)
        self._grid.setRowStretch(line + 1, 1)

    def show_scores(self, scores: Scores | None) -> None:
        for labels, each in (self.whole, scores), (self.annotated, scores and scores.annotated):
            texts = each.shown() if each else {}
            for key, label in labels.items():
                label.setText(texts.get(key, _BLANK))

    def show_rank_difference(self, difference: float | None) -> None:
        text = _BLANK if difference is None else RANK_DIFFERENCE.show(difference)
        self.rank_difference.setText(text)

    def _copy(self) -> None:
        rows = [
            (measure.title, self.whole[key].text(), self.annotated[key].text())
            for key, measure in MEASURES.items()
        ]
        rows.append((RANK_DIFFERENCE.title, self.rank_difference.text(), _BLANK))
        copy_table(pd.DataFrame(rows, columns=["Measure", *_HEADINGS]))

    def _label(self, line: int, column: int, text: str, tip: str, bold: bool = False) -> QLabel:
        label = QLabel(text)
        label.setToolTip(tooltip(tip))
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if bold:
            label.setStyleSheet("QLabel { font-weight: bold; }")
        if column:
            label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._grid.addWidget(label, line, column)
        return label
