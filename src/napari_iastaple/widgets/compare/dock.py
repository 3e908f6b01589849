"""The Compare dock."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QTabWidget

from napari_iastaple.arrays import Array
from napari_iastaple.parameters import SETTINGS, TARGETS, Target
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.dialogs import ask_save
from napari_iastaple.widgets.common.dock import Dock
from napari_iastaple.widgets.common.text import PlainLabel, tooltip
from napari_iastaple.widgets.compare.area import AreaChooser
from napari_iastaple.widgets.compare.errors import ErrorList
from napari_iastaple.widgets.compare.grid import Grid, grid_for
from napari_iastaple.widgets.compare.reference import ReferenceChooser
from napari_iastaple.widgets.compare.rivals import RivalList
from napari_iastaple.widgets.compare.score_panel import ScorePanel
from napari_iastaple.widgets.compare.source import Source
from napari_iastaple.widgets.compare.terms import Lazy, Terms, lazily
from napari_iastaple.widgets.workers.standings import Judge

if TYPE_CHECKING:
    from napari_iastaple.widgets.compare.verdict import Verdict


class CompareDock(Dock):
    """Scores the fused cells, or any layer, against a reference, and shows where they differ."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        # Both are made once in the background, and serve until a side changes.
        self._found: Lazy | None = None
        self._truth: Lazy | None = None
        self._judge = Judge()
        self._edits: dict[int, object] = {}
        self._build()
        self._connect()

    def _build(self) -> None:
        workspace = self.workspace
        self.result = Source(workspace, (Labels, Image), "the fused cells")
        self.reference = ReferenceChooser(workspace)
        self.area = AreaChooser(workspace)
        self.target = QComboBox()
        self.target.addItems(["automatic", *TARGETS])
        self.target.setToolTip(tooltip(SETTINGS["target"].help))
        self.status = PlainLabel()
        self.scores = ScorePanel()
        self.errors = ErrorList(workspace)
        self.rivals = RivalList(workspace)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.errors, "Errors")
        self.tabs.addTab(self.rivals, "Methods")
        self.tabs.setMinimumHeight(240)
        self.report = button(
            "Save report…",
            self._save_report,
            "One web page with the result, its scores, the ranking, the best and worst "
            "annotations and a methods paragraph.",
        )
        self.pseudonyms = QCheckBox("Hide workers' names")

        form = QFormLayout()
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow("Result", self.result)
        form.addRow("Reference", self.reference)
        form.addRow("Area", self.area)
        form.addRow("Compare as", self.target)
        self.body.addLayout(form)
        self.body.addWidget(self.status)
        self.body.addWidget(self.scores)
        self.body.addWidget(self.tabs, 1)
        self.footer.addWidget(row(self.report, self.pseudonyms, stretch=self.report))

    def _connect(self) -> None:
        workspace = self.workspace
        self.area.changed.connect(self._compare)
        workspace.cells_edited.connect(self._on_edit)
        workspace.exclusions_changed.connect(self._rank)
        workspace.project_replaced.connect(self._start_afresh)
        for signal in (
            self.on_show_changed,
            self.result.changed,
            self.reference.changed,
            self.target.currentTextChanged,
            workspace.result_changed,
        ):
            signal.connect(self._refresh)

    def _start_afresh(self) -> None:
        self._judge, self._edits = Judge(), {}

    def _on_edit(self) -> None:
        self._edits[self.workspace.job.current] = object()
        self._refresh()

    def _refresh(self) -> None:
        self._found = self._truth = None
        self.report.setEnabled(any(work.result for work in self.workspace.job.images))
        self._compare()
        self._rank()

    def _compare(self) -> None:
        if not self.on_show:
            self.cancel("compare")
            self.errors.rest()
            return
        work, grid = self.workspace.work, grid_for(self.workspace, self.reference.source.layer)
        fused = work.result if work is not None else None
        target = self._target()
        if grid and not self._truth and (read := self.reference.reader(grid)):
            self._truth = lazily(read, target, reference=True)
        if grid and not self._found and (read := self._result_reader(grid)):
            self._found = lazily(read, target, reference=False)
        truth, found = self._truth, self._found
        if grid is None or truth is None:
            self.rivals.hold_against(None)
            self._clear("Choose a reference: labels, a membrane mask or a skeleton.")
            return
        terms = self._terms(truth, grid)
        self.rivals.hold_against(terms)
        if found is None:
            self._clear("Run the fusion, or choose a layer as the result.")
            return
        coverage = None if fused is None else fused.coverage

        def compare() -> "Verdict":
            from napari_iastaple.widgets.compare.verdict import judge

            return judge(found(), terms, coverage)

        self.scores.setEnabled(False)
        self.run("compare", compare, lambda verdict: self._show(verdict, grid), self._clear)

    def _target(self) -> Target | None:
        work, chosen = self.workspace.work, self.target.currentIndex()
        if chosen:
            return TARGETS[chosen - 1]
        return work.result.parameters.target if work and work.result else None

    def _terms(self, truth: Lazy, grid: Grid) -> Terms:
        work, area = self.workspace.work, self.area.reader(grid)
        width = work.result.model.membrane_width if work and work.result else None
        return Terms(
            truth, work.region if work else None, area and cache(area), self._target(), width
        )

    def _result_reader(self, grid: Grid) -> Callable[[], Array] | None:
        work = self.workspace.work
        if self.result.layer is not None:
            return grid.raster(self.result.layer)
        return None if work is None or work.cells is None else work.cells.copy

    def _show(self, verdict: "Verdict", grid: Grid) -> None:
        self.status.setText(verdict.scores.basis)
        self.scores.show_scores(verdict.scores)
        self.scores.setEnabled(True)
        self.errors.fill(verdict, grid)
        self.tabs.setTabText(0, f"Errors ({len(verdict.mistakes):,})")

    def _clear(self, reason: str) -> None:
        self.cancel("compare")
        self.status.setText(reason)
        self.scores.show_scores(None)
        self.scores.setEnabled(True)
        self.errors.fill(None)
        self.tabs.setTabText(0, "Errors")

    def _rank(self) -> None:
        """The ranking belongs to the fusion, so another layer as the result has none."""
        works = self.workspace.job.images
        judged = any(work.result and work.reference is not None for work in works)
        if not (judged and self.on_show and self.result.layer is None):
            self.cancel("rank")
            self.scores.show_rank_difference(None)
            return
        job, judge, edits = self.workspace.job.copy(), self._judge, dict(self._edits)
        show = self.scores.show_rank_difference
        self.run("rank", lambda: judge.standings(job, edits).rank_difference, show)

    def _save_report(self) -> None:
        path = ask_save(self, "Save the report", "report.html", "Web pages (*.html)")
        if path is None:
            return
        job, pseudonyms = self.workspace.job.copy(), self.pseudonyms.isChecked()

        def write() -> Path:
            from napari_iastaple.reports.report import write_report

            write_report(job, path, pseudonyms=pseudonyms)
            return path

        self.workspace.report(f"Writing {path.name}…")
        self.run(f"report {path}", write, lambda _: self.workspace.report(f"Wrote {path}."))
