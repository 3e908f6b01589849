"""A gray veil over the cells that the filter leaves out."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject

from napari_iastaple.editing.patches import dilated
from napari_iastaple.evaluation.filtering import left_out
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.job import CellFilter
from napari_iastaple.plugin.styles import CELLS, GRAY, LEFT_OUT, classes

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace


class LeftOutLayer(QObject):
    """Follows the filter and every edit, and comes and goes with the cells' own layer."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace, self._layers = workspace, workspace.layers
        self._cells_visible = False
        workspace.cell_filter_changed.connect(self._draw)
        workspace.result_changed.connect(self._draw)
        workspace.cells_edited.connect(self._draw)
        workspace.layers.changed.connect(self._follow_cells)

    def _follow_cells(self) -> None:
        if self._cells_visible != self._layers.is_visible(CELLS):
            self._cells_visible = not self._cells_visible
            self._draw()

    def _draw(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        cell_filter = workspace.job.cell_filter
        if cell_filter and self._cells_visible and work and work.cells is not None:
            draw = partial(_veil, work.cells.copy(), cell_filter)
            workspace.background.run(LEFT_OUT, draw, self._show)
        else:
            workspace.background.cancel(LEFT_OUT)
            self._layers.set_visible(LEFT_OUT, False)

    def _show(self, veil: Array) -> None:
        self._layers.show(LEFT_OUT, "image", veil, opacity=0.75, **classes(LEFT_OUT, GRAY))
        self._layers.set_visible(LEFT_OUT, True)


def _veil(cells: Labels, cell_filter: CellFilter) -> Array:
    """It also covers the walls, on which outlines are drawn, unless a kept cell shares them."""
    gone = np.isin(cells, left_out(cells, cell_filter))
    return (gone | (dilated(gone) & ~dilated((cells > 0) & ~gone))).astype(np.uint8)
