"""A gray veil over the cells that the filter leaves out."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QObject

from napari_iastaple.model.arrays import Array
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
        workspace = self._workspace
        if workspace.job.cell_filter and self._cells_visible and workspace.result:
            draw = workspace.project.analysis().left_out_picture
            workspace.background.run(LEFT_OUT, draw, self._show)
        else:
            workspace.background.cancel(LEFT_OUT)
            self._layers.set_visible(LEFT_OUT, False)

    def _show(self, veil: Array) -> None:
        self._layers.show_picture(LEFT_OUT, veil, opacity=0.75, **classes(LEFT_OUT, GRAY))
