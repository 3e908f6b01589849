"""How the fusion settles, and what came of it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.errors import count
from napari_iastaple.job import Job
from napari_iastaple.result import Result
from napari_iastaple.widgets.common.controls import folded, heading
from napari_iastaple.widgets.common.plot import Plot, Series
from napari_iastaple.widgets.common.table import Table
from napari_iastaple.widgets.common.text import MessageLine, PlainLabel
from napari_iastaple.widgets.fuse.model_view import ModelView
from napari_iastaple.widgets.workers.columns import ACCURACY, FLAG, RANK, WORKER
from napari_iastaple.widgets.workers.standings import decorate
from napari_iastaple.widgets.workspace import Workspace

_KEY = "ranking"
_MOST_POINTS = 500


class ResultView(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.heading = heading("Result")
        self.summary = PlainLabel()
        self.messages = MessageLine()
        self.spammers = MessageLine()
        self.convergence = Plot(
            "Sweep", "Pixels that each sweep changes", height=112, y_format="{:g}%"
        )
        self.workers = Table((RANK, WORKER, ACCURACY, replace(FLAG, title="Flag")), "worker")
        self.workers.setMinimumHeight(130)
        self.workers.selected.connect(workspace.select_worker)
        self.model = ModelView(workspace)
        self.model_section = folded("Learned model", self.model)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.heading, self.summary, self.messages, self.convergence, self.spammers):
            layout.addWidget(widget)
        layout.addWidget(self.workers, 1)
        layout.addWidget(self.model_section)
        layout.addStretch()
        workspace.fusion.progressed.connect(self._plot)
        workspace.fusion.state_changed.connect(self._plot)
        workspace.fusion.ranked.connect(self._show_workers)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        result = None if work is None else work.result
        self._plot()
        self.model_section.setVisible(result is not None)
        self.summary.setVisible(result is not None)
        self.summary.setText("" if result is None else _summary(result))
        self.messages.say("" if result is None else "\n".join(result.messages), "warning")
        job = workspace.job.copy()
        workspace.background.run(_KEY, lambda: _ranking(job), self._show_workers, owner=self)

    def _show_workers(self, workers: pd.DataFrame | None) -> None:
        exclusions = self._workspace.job.exclusions
        workers = None if workers is None else decorate(workers, exclusions)
        self.workers.set_frame(workers)
        self.workers.setVisible(workers is not None)
        flagged = 0 if workers is None else int((workers.status == "flagged").sum())
        self.spammers.say(
            f"{count(flagged, 'likely spammer')}: see the Workers dock." * bool(flagged), "warning"
        )

    def _plot(self) -> None:
        workspace = self._workspace
        fused = any(work.result for work in workspace.job.images)
        changes = np.array(workspace.fusion.changes if fused or workspace.fusion.running else [])
        sweeps = np.arange(len(changes))[:: len(changes) // _MOST_POINTS + 1]
        least_extent = Series([0, 10], [0, 1], colour="transparent")
        self.convergence.set_series(Series(sweeps + 1, 100 * changes[sweeps]), least_extent)
        self.convergence.setVisible(len(changes) > 1 or workspace.fusion.running)
        self.heading.setVisible(fused or workspace.fusion.running)
        if not fused and not workspace.fusion.running:
            self._show_workers(None)


def _ranking(job: Job) -> pd.DataFrame | None:
    if not any(work.result for work in job.images):
        return None
    from napari_iastaple.scoring import job_workers

    return job_workers(job)


def _summary(result: Result) -> str:
    noun = "cell" if result.parameters.target == "cells" else "object"
    text = f"{count(len(result.cell_table), noun)} by {result.parameters.method}"
    if seconds := sum(result.timings.values()):
        text += f", in {seconds:.1f} s"
    return f"{text}." + " Stopped early: this is the estimate so far." * result.stopped
