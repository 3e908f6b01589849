"""The list of merges and splits, and the layer that shows them."""

from typing import TYPE_CHECKING

import pandas as pd
from qtpy.QtWidgets import QComboBox, QLabel, QVBoxLayout, QWidget

from napari_iastaple.plugin.styles import GREEN, PINK, SKY_BLUE, VERMILION, YELLOW, classes
from napari_iastaple.widgets.common.controls import row
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.compare.grid import Grid
from napari_iastaple.widgets.workspace import Workspace

if TYPE_CHECKING:
    from napari_iastaple.widgets.compare.verdict import Verdict

ROLE = "errors"
WRONG_CELLS, WRONG_PIXELS, NOTHING = "wrong cells", "wrong pixels", "nothing"

# In the order of the values that `verdict.judge` paints. Both pictures share one colormap.
_COLOURS = VERMILION, SKY_BLUE, YELLOW, PINK, GREEN, "#ffffffc0", "#000000a0"
_LEGENDS = {
    WRONG_CELLS: ("merge", "split", "missed", "extra", "misplaced", "reference"),
    WRONG_PIXELS: ("only in the result", "only in the reference"),
    NOTHING: (),
}


class ErrorList(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._verdict: Verdict | None = None
        self._grid: Grid | None = None
        self.painting = QComboBox()
        self.painting.addItems(list(_LEGENDS))
        self.legend = QLabel()
        self.legend.setWordWrap(True)
        self.table = Table((Column("kind", "Error"), Column("description", "Where")), "key")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addWidget(row(QLabel("Paint"), self.painting, stretch=self.painting))
        layout.addWidget(self.legend)
        layout.addWidget(self.table, 1)
        self.painting.currentTextChanged.connect(self._repaint)
        self.table.selected.connect(self._visit)
        self.destroyed.connect(lambda: workspace.layers.remove(ROLE))
        self._repaint()

    def fill(self, verdict: "Verdict | None", grid: Grid | None = None) -> None:
        self._verdict, self._grid = verdict, grid
        rows = [(each.kind, each.description) for each in verdict.mistakes] if verdict else []
        frame = pd.DataFrame(rows, columns=["kind", "description"])
        self.table.set_frame(frame.reset_index(names="key"))
        self._repaint()

    def rest(self) -> None:
        """Take the errors off the image until the next `fill`."""
        self._workspace.layers.set_visible(ROLE, False)

    def _repaint(self) -> None:
        painting, layers = self.painting.currentText(), self._workspace.layers
        keys = zip((colour[:7] for colour in _COLOURS), _LEGENDS[painting], strict=False)
        self.legend.setText(
            " ".join(
                f"<nobr><span style='color:{c}'>■</span>&nbsp;{name}</nobr>" for c, name in keys
            )
        )
        verdict, grid = self._verdict, self._grid
        if verdict is None or grid is None or painting == NOTHING:
            layers.set_visible(ROLE, False)
            return
        picture = verdict.wrong_cells if painting == WRONG_CELLS else verdict.wrong_pixels
        top, left, bottom, _ = grid.image_box((0, 0, 1, 1))
        style = {**classes(ROLE, *_COLOURS), "opacity": 0.85}
        layers.show(ROLE, "image", picture, origin=(top, left), step=bottom - top, **style)
        layers.set_visible(ROLE, True)

    def _visit(self, key: int) -> None:
        if self._verdict is not None and self._grid is not None:
            box = self._verdict.mistakes[key].box
            self._workspace.layers.centre_on(self._grid.image_box(box), context=4)
