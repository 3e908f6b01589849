"""The Workers step's tabs: a worker's tasks, a cell's outlines, and a fusion's changes."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_iastaple.errors import count
from napari_iastaple.evaluation.scores import leading_score
from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import GRAY, classes
from napari_iastaple.widgets.common.controls import PlainLabel, button, row, stack
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.workers.columns import OUTLINE_COUNT, STATUS, leading_column

_TASK_COLUMNS = (Column("task", "Task"), Column("image_name", "Image"))


class TaskList(QWidget):
    changed = Signal()
    """Another task, or none, is selected."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.caption = PlainLabel()
        self.table = Table(_TASK_COLUMNS, "key")
        self.table.selected.connect(self._visit)
        self.previous = button("◀ Previous", lambda: self._step(-1), "Go to their previous task.")
        self.next = button("Next ▶", lambda: self._step(1), "Go through their tasks, worst first.")
        self.exclude = button(
            "Exclude task", self._toggle, "Leave out this one task, and keep their others."
        )
        buttons = row(self.previous, self.next, self.exclude)
        stack(self, self.caption, self.table, buttons, margin=2)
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
            own = tasks[tasks.worker == workspace.worker]
            own = own.sort_values(leading_score(tasks), kind="stable")
            own = own.assign(
                key=list(zip(own.image, own.worker, own.task, strict=True)),
                status=np.where(own.excluded, "excluded", ""),
                colour=np.where(own.excluded, GRAY, ""),
            )
            if len(images := workspace.job.images) > 1:
                own["image_name"] = [images[index].image.name for index in own.image]
            self.table.set_columns((*_TASK_COLUMNS, leading_column(own), OUTLINE_COUNT, STATUS))
            self.table.set_frame(own)
        self._enable()

    def _step(self, by: int) -> None:
        keys, selected = list(self.table.frame.key), self.table.selected_keys
        place = keys.index(selected[0]) + by if selected else 0
        self.table.select(keys[place])
        self._visit()

    def _visit(self) -> None:
        task = self.current
        self._workspace.project.set_current(int(task.image))
        _centre_on(self._workspace, task, context=1.3)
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
        keys, worker = list(self.table.frame.get("key", ())), self._workspace.worker
        self.caption.setText(
            "Select a worker first." if worker is None else f"The tasks of {worker}, worst first."
        )
        self.previous.setEnabled(task is not None and task.key != keys[0])
        self.next.setEnabled(bool(keys) and (task is None or task.key != keys[-1]))
        self.exclude.setEnabled(task is not None and task.worker not in exclusions.workers)
        left_out = task is not None and self._is_excluded(task)
        self.exclude.setText("Restore task" if left_out else "Exclude task")


_CELL_COLUMNS = (
    Column("worker", "Worker"),
    Column("task", "Task"),
    Column("overlap", "Overlap", "The area they share with the cell, over the union.", "{:.0%}"),
)


class CellList(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.caption = PlainLabel()
        self.table = Table(_CELL_COLUMNS, "key")
        self.table.selected.connect(self._choose)
        stack(self, self.caption, self.table, margin=2)
        workspace.display.outlines_found.connect(self._fill)
        workspace.layers.slice_changed.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        workspace, display = self._workspace, self._workspace.display
        rows = [
            {
                "key": (workspace.cell, place),
                "worker": each.task.worker,
                "task": each.task.name,
                "overlap": each.overlap,
                "colour": display.colours[each.task.worker],
            }
            for place, each in enumerate(display.drawn)
            if workspace.layers.slice_in_view in (None, each.outline.z or 0)
        ]
        self.table.set_frame(pd.DataFrame(rows))
        where = " on this slice" * workspace.layers.volume
        if not workspace.cell:
            self.caption.setText("Click a cell in the image to see who outlined it.")
        elif not rows:
            self.caption.setText(f"No outline in use lies on cell {workspace.cell}{where}.")
        else:
            outlines = count(len(rows), "outline")
            workers = count(len({each["worker"] for each in rows}), "worker")
            self.caption.setText(f"Cell {workspace.cell}: {outlines} by {workers}{where}.")

    def _choose(self, key: tuple[int, int]) -> None:
        self._workspace.select_worker(self._workspace.display.drawn[key[1]].task.worker)


CHANGES = "changed cells"


class ChangeList(QWidget):
    compared = Signal(int)
    """How many cells a fusion changed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._picture: Array | None = None
        self._marked = False
        self.caption = PlainLabel()
        self.table = Table((Column("cell", "Cell"), Column("change", "Change")), "key")
        self.table.selected.connect(self._visit)
        stack(self, self.caption, self.table, margin=2)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def set_marked(self, marked: bool) -> None:
        """Whether the changed cells are white in the image."""
        self._marked = marked
        self._draw()

    def _refresh(self) -> None:
        workspace = self._workspace
        before = workspace.project.earlier_cells
        self._picture = None
        self._draw()
        self.table.set_frame(None)
        self.caption.setText("After you fuse again, the cells that changed are listed here.")
        workspace.background.cancel(CHANGES)
        if before is not None and workspace.result is not None:
            compare = partial(workspace.project.analysis().changes_since, before)
            workspace.background.run(CHANGES, compare, self._fill, owner=self)

    def _fill(self, found: tuple[pd.DataFrame, Array]) -> None:
        table, picture = found
        self._picture = picture if len(table) else None
        self.table.set_frame(table)
        self.caption.setText(
            f"The last fusion changed {count(len(table), 'cell')}, shown in white."
            if len(table)
            else "The last fusion changed no cell, though walls may have moved a little."
        )
        self._draw()
        self.compared.emit(len(table))

    def _draw(self) -> None:
        picture, style = self._picture if self._marked else None, classes("changes", "white")
        self._workspace.layers.show_picture(CHANGES, picture, opacity=0.7, **style)

    def _visit(self, key: int) -> None:
        change = self.table.frame.loc[key]
        _centre_on(self._workspace, change, context=5)
        self._workspace.select_cell(0 if change.change == "gone" else change.cell)


def _centre_on(workspace: Workspace, entry: Any, context: float) -> None:
    """Go to the box of a table's row. Only the tables of a volume have slices."""
    box, z = (entry.top, entry.left, entry.bottom, entry.right), entry.get("z")
    workspace.layers.centre_on(box, context, None if pd.isna(z) else int(z))
