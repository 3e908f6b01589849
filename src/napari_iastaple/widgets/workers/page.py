"""The Workers page, with its plot and the layer of the selected worker."""

from dataclasses import replace
from functools import partial

import pandas as pd
from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QCheckBox, QLineEdit, QSizePolicy, QTabWidget
from superqt import QElidingLabel

from napari_iastaple.errors import count
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Task
from napari_iastaple.plugin.styles import (
    GRAY,
    ORANGE,
    PINK,
    SKY_BLUE,
    VERMILION,
    YELLOW,
    classes,
)
from napari_iastaple.project.analysis import Analysis
from napari_iastaple.project.live_ranking import Ranking
from napari_iastaple.widgets.canvas.overlay import Overlay
from napari_iastaple.widgets.common.controls import PlainLabel, button, column, row
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.common.picking import pick_cells
from napari_iastaple.widgets.common.plot import Legend, Plot, Series
from napari_iastaple.widgets.common.table import Table
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.workers.columns import (
    WORKER_COLUMNS,
    decorate,
    for_target,
    main_columns,
)
from napari_iastaple.widgets.workers.confusion import ConfusionList
from napari_iastaple.widgets.workers.flagged import FlaggedList
from napari_iastaple.widgets.workers.tabs import CellList, ChangeList, TaskList

AGREEMENT = "selected worker"
_COLOURS = SKY_BLUE, VERMILION, YELLOW
"""In the order of the values of `Analysis.worker_picture`."""
_STYLE = classes("agreement", *_COLOURS) | {"opacity": 0.8}


class AgreementLayer(QObject):
    """While it shows, the cells are hidden, since their lines would cover its own."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._analysis: Analysis | None = None
        self._overlay = Overlay(workspace.layers, self)
        self._plain = False
        workspace.result_changed.connect(self._forget)
        workspace.cells_edited.connect(self._forget)

    def show(self, tasks: list[Task]) -> None:
        workspace = self._workspace
        if not tasks:
            self.hide()
        elif workspace.result is None:
            outlines = workspace.polygons(tasks)
            workspace.display.show_outlines(outlines, [SKY_BLUE] * len(outlines))
            self._plain = True
        else:
            self._analysis = self._analysis or workspace.project.analysis()
            draw = partial(self._analysis.worker_picture, tasks)
            workspace.background.run(AGREEMENT, draw, self._draw, owner=self)

    def hide(self) -> None:
        self._workspace.background.cancel(AGREEMENT)
        self._overlay.hide()
        if self._plain:
            self._workspace.display.show_outlines([], [])
        self._plain = False

    def _forget(self) -> None:
        self._analysis = None

    def _draw(self, picture: Array) -> None:
        self._overlay.show(AGREEMENT, picture, **_STYLE)


class Scatter(Plot):
    def __init__(self) -> None:
        super().__init__(
            "Adds nothing false (specificity)", "Misses nothing (sensitivity)", height=None
        )

    def show_workers(self, workers: pd.DataFrame, selected: str | None) -> None:
        if "sensitivity" not in workers:
            self.set_series()
            return
        x, y = workers.specificity.to_numpy(), workers.sensitivity.to_numpy()
        names, status = workers.worker.to_numpy(), workers.status.to_numpy()
        groups = (
            (names == selected, PINK, "selected", 7),
            (status == "excluded", GRAY, "excluded", 3),
            (status == "", SKY_BLUE, "", 3),
            (status == "flagged", ORANGE, "flagged", 3),
        )
        self.set_series(
            *(
                Series(x[rows], y[rows], colour, label, radius, list(names[rows]))
                for rows, colour, label, radius in groups
            )
        )


class WorkersPage(Page):
    """Ranks the workers, shows what each one drew, and leaves out the bad ones."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._stale = True
        self._ranking = Ranking(pd.DataFrame(), pd.DataFrame())
        self._agreement = AgreementLayer(self.workspace, self)
        self._build()
        self._connect()
        self._describe()

    def _build(self) -> None:
        workspace = self.workspace
        self.summary = PlainLabel()
        self.exclude_flagged = button(
            "Exclude flagged", self._exclude_flagged, "Leave out every flagged worker."
        )
        self.flagged = FlaggedList()
        self.filter = QLineEdit()
        self.filter.setPlaceholderText("Find a worker")
        self.filter.setClearButtonEnabled(True)
        self.all_columns = QCheckBox("All columns")
        self.table = Table(WORKER_COLUMNS, "worker", many=True)
        self.exclude = button("Exclude", self._toggle_excluded, "Applies to the selected workers.")
        self.pin = button("", self._toggle_pinned, "Show each selected worker as a layer.")
        self.deselect = button(
            "Deselect", lambda: workspace.select_worker(None), "Show the fused cells again."
        )
        self.details = QElidingLabel()
        self.details.setTextFormat(Qt.TextFormat.PlainText)
        self.legend = Legend()
        self.tasks = TaskList(workspace)
        self.cell = CellList(workspace)
        self.changes = ChangeList(workspace)
        self.plot = Scatter()
        self.confusion = ConfusionList(workspace)
        ranking = column(row(self.filter, self.all_columns), self.table, margin=2)
        self.tabs = QTabWidget()
        self.tabs.addTab(ranking, "Ranking")
        place = self.tabs.addTab(self.confusion, "Classes")
        self.confusion.filled.connect(lambda filled: self.tabs.setTabVisible(place, filled))
        self.confusion.refresh()
        self.tabs.addTab(self.tasks, "Tasks")
        self.tabs.addTab(self.cell, "Clicked cell")
        self.tabs.addTab(self.changes, "Changes")
        self.tabs.addTab(self.plot, "Plot")
        self.tabs.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.tabs.setMinimumHeight(150)

        self.body.addWidget(row(self.summary, self.exclude_flagged, stretch=self.summary))
        self.body.addWidget(self.flagged)
        self.body.addWidget(self.tabs, 1)
        self.footer.setSpacing(2)
        for line in (self.details, self.legend):
            line.setFixedHeight(self.fontMetrics().height() + 6)
            self.footer.addWidget(line)
        self.footer.addWidget(row(self.exclude, self.pin, self.deselect))

    def _connect(self) -> None:
        workspace = self.workspace
        self.on_show_changed.connect(self._on_show_changed)
        self.tabs.currentChanged.connect(self._follow_tab)
        self.filter.textChanged.connect(self.table.set_filter)
        self.table.selected.connect(workspace.select_worker)
        self.all_columns.toggled.connect(lambda: self._fill_table(self._ranking.workers))
        self.flagged.selected.connect(workspace.select_worker)
        self.plot.clicked.connect(workspace.select_worker)
        self.tasks.changed.connect(self._show_worker)
        self.changes.compared.connect(self._on_compared)
        workspace.worker_selected.connect(self._on_selected)
        workspace.worker_layers.changed.connect(self._describe)
        workspace.fusion.ranked.connect(self._show_live)
        workspace.fusion.state_changed.connect(self._on_run_state)
        workspace.project_replaced.connect(self._start_afresh)
        for signal in (
            workspace.crowd_changed,
            workspace.result_changed,
            workspace.cells_edited,
            workspace.reference_changed,
            workspace.exclusions_changed,
        ):
            signal.connect(self._refresh)
        pick_cells(self, self._on_cell_clicked)

    def _on_show_changed(self) -> None:
        if not self.on_show:
            self._agreement.hide()
        elif self._stale:
            self._refresh()
        self._show_worker()
        self._follow_tab()

    def _follow_tab(self) -> None:
        self.changes.set_marked(self.on_show and self.tabs.currentWidget() is self.changes)
        listed = self.on_show and self.tabs.currentWidget() is self.cell
        self.workspace.display.set_workers_shown(listed)

    def _start_afresh(self) -> None:
        self._fill(Ranking(pd.DataFrame(), pd.DataFrame()))

    def _refresh(self) -> None:
        """Score in the background, or put that off until somebody looks."""
        self._stale = not self.on_show
        self._describe()
        if not self._stale:
            self.run("ranking", self.workspace.project.start_ranking(), self._fill)

    def _fill(self, ranking: Ranking) -> None:
        workers = ranking.workers
        if len(workers):
            self.workspace.note_ranking(ranking)
            workers = decorate(workers, self.workspace.job.exclusions)
        self._ranking = replace(ranking, workers=workers)
        self._fill_table(workers)
        self.flagged.fill(workers)
        self._on_selected()

    def _fill_table(self, workers: pd.DataFrame) -> None:
        everything = self.all_columns.isChecked()
        self.table.set_columns(WORKER_COLUMNS if everything else main_columns(workers))
        self.table.set_frame(for_target(workers, self.workspace.job))

    def _show_live(self, workers: pd.DataFrame) -> None:
        if self.on_show:
            earlier, exclusions = self._ranking.workers, self.workspace.job.exclusions
            if not earlier.empty:
                absent = earlier[~earlier.worker.isin(workers.worker)]
                workers = pd.concat([workers, absent.drop(columns="rank", errors="ignore")])
            workers = decorate(workers, exclusions)
            self._fill_table(workers)
            self.plot.show_workers(workers, self.workspace.worker)

    def _on_run_state(self) -> None:
        if self.workspace.fusion.running:
            self.workspace.select_worker(None)
        else:
            self._refresh()

    def _on_selected(self) -> None:
        worker = self.workspace.worker
        if worker not in self.table.selected_keys:
            self.table.select(worker)
        self.flagged.select(worker)
        self.tasks.fill(self._ranking.tasks)
        self._show_worker()
        self.plot.show_workers(self._ranking.workers, worker)
        self._describe()

    def _on_cell_clicked(self) -> None:
        self.tabs.setCurrentWidget(self.cell)

    def _on_compared(self, changed: int) -> None:
        self.tabs.setTabText(self.tabs.indexOf(self.changes), f"Changes ({changed:,})")

    def _show_worker(self) -> None:
        if self.on_show:
            worker, task = self.workspace.worker, self.tasks.current
            tasks = [each for each in self.workspace.crowd.tasks if each.worker == worker]
            self._agreement.show([each for each in tasks if task is None or each.name == task.task])

    def _describe(self) -> None:
        workspace, workers = self.workspace, self._ranking.workers
        chosen, excluded = self._chosen(), workspace.job.exclusions.workers
        for each in (self.exclude, self.pin, self.deselect):
            each.setEnabled(bool(chosen))
        self.exclude.setText("Restore" if chosen and excluded.issuperset(chosen) else "Exclude")
        pinned = chosen and all(map(workspace.worker_layers.is_pinned, chosen))
        self.pin.setText("Remove layer" if pinned else "Keep as layer")
        self.exclude_flagged.setEnabled(bool(self._flagged()))
        self.summary.setText(_summary(self._ranking, len(self._flagged()), len(excluded)))
        rows = workers[workers.worker == workspace.worker] if len(workers) else workers
        elsewhere = (
            len(workspace.job.images) > 1 and workspace.worker not in workspace.crowd.workers
        )
        if not len(rows):
            self.details.setText("Select a worker to see what they drew." * bool(len(workers)))
        elif elsewhere:
            self.details.setText(f"{workspace.worker} drew nothing on this image.")
        else:
            self.details.setText(_details(rows.iloc[0]))
        result = workspace.result
        thing = "object" if result and not result.parameters.kind.packed else "membrane"
        keys = zip(_COLOURS, ("agreed", f"false {thing}", f"missed {thing}"), strict=True)
        self.legend.set_keys(keys if len(rows) and result is not None else [])

    def _chosen(self) -> list[str]:
        """A worker who was picked elsewhere counts, even if the filter hides their row."""
        worker = self.workspace.worker
        return self.table.selected_keys or ([] if worker is None else [worker])

    def _flagged(self) -> frozenset[str]:
        return (self.workspace.flagged or frozenset()) - self.workspace.job.exclusions.workers

    def _exclude_flagged(self) -> None:
        self.workspace.project.exclude(*self._flagged())

    def _toggle_excluded(self) -> None:
        project, chosen = self.workspace.project, self._chosen()
        restoring = project.exclusions.workers.issuperset(chosen)
        (project.include if restoring else project.exclude)(*chosen)

    def _toggle_pinned(self) -> None:
        layers, chosen = self.workspace.worker_layers, self._chosen()
        (layers.unpin if all(map(layers.is_pinned, chosen)) else layers.pin)(chosen)


def _summary(ranking: Ranking, flagged: int, excluded: int) -> str:
    workers = ranking.workers
    if workers.empty:
        return "Add an image and outlines in the Data step."
    text = count(len(workers), "worker")
    if flagged:
        text += f", {flagged} flagged"
    elif "rank" in workers and not excluded:
        text += ", none flagged"
    text += f", {excluded} excluded." if excluded else "."
    if "rank" not in workers:
        text += " Fuse to rank them."
    if pd.notna(ranking.rank_difference):
        text += f" On average a rank is {ranking.rank_difference:.1f} from the true one."
    return text


def _details(worker: pd.Series) -> str:
    tasks, outlines = count(int(worker.tasks), "task"), count(int(worker.polygons), "outline")
    return f"{worker.worker}: {outlines} in {tasks}" + ", excluded" * (worker.status == "excluded")
