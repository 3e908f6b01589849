"""Everyone who outlined the cell that the user clicked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.errors import count
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.workspace import Workspace

_COLUMNS = (
    Column("worker", "Worker"),
    Column("task", "Task"),
    Column("overlap", "Overlap", "The area they share with the cell, over the union.", "{:.0%}"),
    Column("status", "Status"),
)
_CLICK_SLACK = 4


class CellList(QWidget):
    clicked = Signal()
    """The user clicked a cell in the image."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.caption = PlainLabel()
        self.table = Table(_COLUMNS, "key")
        self.table.selected.connect(self._choose)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(self.caption)
        layout.addWidget(self.table)
        workspace.display.outlines_found.connect(self._fill)
        workspace.exclusions_changed.connect(self._fill)
        self._fill()

    def on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        """A napari drag callback that acts on a plain click, and leaves drags and tools alone."""
        active = viewer.layers.selection.active
        if event.button != 1 or event.modifiers or (active and active.mode != "pan_zoom"):
            return
        start, position = np.array(event.pos), tuple(event.position)
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - start).max() > _CLICK_SLACK:
                return
            yield
        work = self._workspace.work
        if work is not None and work.cells is not None:
            row, column = (round(each) for each in self._workspace.layers.to_pixel(position))
            inside = 0 <= row < work.cells.shape[0] and 0 <= column < work.cells.shape[1]
            self._workspace.select_cell(work.cells[row, column] if inside else 0)
            if self._workspace.cell:
                self.clicked.emit()

    def _fill(self) -> None:
        workspace, display = self._workspace, self._workspace.display
        rows = [
            {
                "key": (workspace.cell, place),
                "worker": each.task.worker,
                "task": each.task.name,
                "overlap": each.overlap,
                "status": "excluded"
                if workspace.job.exclusions.excludes(each.task, workspace.work.image.name)
                else "",
                "colour": display.colours[each.task.worker],
            }
            for place, each in enumerate(display.drawn)
        ]
        self.table.set_frame(pd.DataFrame(rows))
        if not workspace.cell:
            self.caption.setText("Click a cell in the image to see who outlined it.")
        elif not rows:
            self.caption.setText(f"Nobody outlined cell {workspace.cell}.")
        else:
            outlines, workers = count(len(rows), "outline"), count(len(display.colours), "worker")
            self.caption.setText(f"Cell {workspace.cell}: {outlines} by {workers}.")

    def _choose(self, key: tuple[int, int]) -> None:
        self._workspace.select_worker(self._workspace.display.drawn[key[1]].task.worker)
