"""The layer that shows where the selected worker agrees with the result."""

import numpy as np
from qtpy.QtCore import QObject

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.crowd import Crowd, Task
from napari_iastaple.plugin.styles import CELLS, SKY_BLUE, VERMILION, YELLOW, classes
from napari_iastaple.result import Result
from napari_iastaple.widgets.workspace import Workspace

ROLE = "selected worker"
AGREED, FALSE, MISSED = 1, 2, 3
COLOURS = {AGREED: SKY_BLUE, FALSE: VERMILION, MISSED: YELLOW}
_STYLE = classes("agreement", *COLOURS.values()) | {"opacity": 0.8}


def agreement(crowd: Crowd, result: Result, membranes: Mask) -> Array:
    """A uint8 image of `AGREED`, `FALSE` and `MISSED` membrane, and 0 elsewhere."""
    from napari_iastaple.geometry.votes import CELL, MEMBRANE, cast_votes

    width = result.model.membrane_width
    votes = cast_votes(crowd, membranes.shape, result.parameters.target, width)
    picture = votes.dense(range(len(crowd.tasks)))
    verdicts = np.zeros((3, 2), np.uint8)
    verdicts[MEMBRANE], verdicts[CELL, 1] = (FALSE, AGREED), MISSED
    marked = np.flatnonzero(picture.view(np.bool_))
    picture.put(marked, verdicts[picture.take(marked), membranes.take(marked).view(np.uint8)])
    return picture


def _membranes(result: Result, cells: Labels) -> Mask:
    from napari_iastaple.geometry.labels import draw_membranes

    if np.array_equal(cells, result.cells):
        return result.mask
    if result.parameters.target == "objects":
        return cells > 0
    return draw_membranes(cells, result.model.membrane_width)


class AgreementLayer(QObject):
    """While it shows, the coloured cells are hidden, since they would drown its colours."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._membranes: list[Mask] = []
        self._hid_cells = False
        self._plain = False
        workspace.result_changed.connect(self._forget)
        workspace.cells_edited.connect(self._forget)

    def prepare(self) -> None:
        """Get ready, so that the first worker shows as quickly as the next."""
        work, layers = self._workspace.work, self._workspace.layers
        if work is not None and work.result is not None and layers.get(ROLE) is None:
            layers.reserve(ROLE, np.uint8, **_STYLE)

    def show(self, tasks: list[Task]) -> None:
        workspace, work = self._workspace, self._workspace.work
        if not tasks:
            self.hide()
        elif work is None or work.result is None or work.cells is None:
            outlines = [outline for task in tasks for outline in task.outlines]
            workspace.display.show_outlines(outlines, [SKY_BLUE] * len(outlines))
            self._plain = True
        else:
            result, cells, kept = work.result, work.cells, self._membranes

            def draw() -> Array:
                if not kept:
                    kept.append(_membranes(result, cells))
                return agreement(Crowd(tuple(tasks)), result, kept[0])

            workspace.background.run(ROLE, draw, self._draw, owner=self)

    def hide(self) -> None:
        self._workspace.background.cancel(ROLE)
        self._workspace.layers.set_visible(ROLE, False)
        if self._plain:
            self._workspace.display.show_outlines([], [])
        if self._hid_cells:
            self._workspace.layers.set_visible(CELLS, True)
        self._hid_cells = self._plain = False

    def _forget(self) -> None:
        self._membranes = []

    def _draw(self, picture: Array) -> None:
        layers = self._workspace.layers
        layers.show(ROLE, "image", picture, **_STYLE)
        layers.set_visible(ROLE, True)
        layers.set_visible(CELLS, False)
        self._hid_cells = True
