"""The selected worker's tasks, worst first."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.plugin.styles import GRAY
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.workers.columns import OBJECT_SCORE, for_target
from napari_iastaple.widgets.workspace import Workspace

_COLUMNS = (
    Column("task", "Task"),
    Column("image_name", "Image"),
    Column("accuracy", "Accuracy", "The share of its pixels that agree with the result.", "{:.1%}"),
    Column("membrane_score", "Membrane", "How well its lines overlap the membranes.", "{:.2f}"),
    OBJECT_SCORE,
    Column("polygons", "Polygons"),
    Column("status", "Status"),
)


class TaskList(QWidget):
    changed = Signal()
    """Another task, or none, is selected."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.table = Table(_COLUMNS, "key")
        self.table.selected.connect(self._visit)
        self.previous = button("◀ Previous", lambda: self._step(-1), "Go to their previous task.")
        self.next = button("Next ▶", lambda: self._step(1), "Go through their tasks, worst first.")
        self.exclude = button(
            "Exclude task", self._toggle, "Leave out this one task, and keep their others."
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(self.table)
        layout.addWidget(row(self.previous, self.next, self.exclude))
        self._enable()

    @property
    def current(self) -> Any:
        """The selected row, or None."""
        keys, frame = self.table.selected_keys, self.table.frame
        return frame.iloc[list(frame.key).index(keys[0])] if keys else None

    def fill(self, tasks: pd.DataFrame) -> None:
        workspace = self._workspace
        if tasks.empty:
            self.table.set_frame(None)
        else:
            own = tasks[tasks.worker == workspace.worker].sort_values("accuracy", kind="stable")
            own = own.assign(
                key=list(zip(own.image, own.worker, own.task, strict=True)),
                status=np.where(own.excluded, "excluded", ""),
                colour=np.where(own.excluded, GRAY, ""),
            )
            if len(images := workspace.job.images) > 1:
                own["image_name"] = [images[index].image.name for index in own.image]
            self.table.set_frame(for_target(own, workspace.job))
        self._enable()

    def _step(self, by: int) -> None:
        keys, selected = list(self.table.frame.key), self.table.selected_keys
        place = keys.index(selected[0]) + by if selected else 0
        self.table.select(keys[place])
        self._visit()

    def _visit(self) -> None:
        task = self.current
        self._workspace.project.set_current(int(task.image))
        self._workspace.layers.centre_on((task.top, task.left, task.bottom, task.right))
        self._enable()
        self.changed.emit()

    def _toggle(self) -> None:
        task, project = self.current, self._workspace.project
        change = project.include_task if self._is_excluded(task) else project.exclude_task
        change(task.worker, task.task, int(task.image))
        self._enable()

    def _is_excluded(self, task: Any) -> bool:
        job = self._workspace.job
        return (job.images[task.image].image.name, task.worker, task.task) in job.exclusions.tasks

    def _enable(self) -> None:
        task, exclusions = self.current, self._workspace.job.exclusions
        keys = list(self.table.frame.get("key", ()))
        self.previous.setEnabled(task is not None and task.key != keys[0])
        self.next.setEnabled(bool(keys) and (task is None or task.key != keys[-1]))
        self.exclude.setEnabled(task is not None and task.worker not in exclusions.workers)
        left_out = task is not None and self._is_excluded(task)
        self.exclude.setText("Restore task" if left_out else "Exclude task")
