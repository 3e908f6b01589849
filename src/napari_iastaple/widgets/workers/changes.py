"""The cells that the latest fusion changed."""

import numpy as np
import pandas as pd
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.errors import count
from napari_iastaple.plugin.styles import classes
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.workspace import Workspace

ROLE = "changed cells"
_SAME = 0.75
"""Two cells whose intersection over union reaches this count as the same cell."""
_SIDES = ["top", "left", "bottom", "right"]


def changed_cells(before: Labels, after: Labels) -> pd.DataFrame:
    """A row for each cell that is merged, split, reshaped, new or gone, with its box."""
    from napari_iastaple.geometry.labels import measure, overlaps

    pairs = pd.DataFrame(dict(zip(("old", "new", "shared"), overlaps(before, after), strict=True)))
    old_area = pairs.groupby("old").shared.transform("sum")
    new_area = pairs.groupby("new").shared.transform("sum")
    both = (pairs.old > 0) & (pairs.new > 0)
    same = pairs[both & (pairs.shared >= _SAME * (old_area + new_area - pairs.shared))]
    absorbed = pairs[both & (pairs.shared > old_area / 2)]
    carved = pairs[both & (pairs.shared > new_area / 2)]
    now, then = measure(after), measure(before)
    change = np.select(
        [
            np.isin(now.ids, absorbed.new[absorbed.new.duplicated()]),
            np.isin(now.ids, carved.new[carved.old.duplicated(keep=False)]),
            np.isin(now.ids, same.new),
            np.isin(now.ids, [*absorbed.new, *carved.new]),
        ],
        ["merged", "split", "", "reshaped"],
        "new",
    )
    gone = np.where(np.isin(then.ids, [*absorbed.old, *carved.old]), "", "gone")
    table = pd.DataFrame(np.concatenate([now.box, then.box]), columns=_SIDES).assign(
        cell=np.concatenate([now.ids, then.ids]), change=np.concatenate([change, gone])
    )
    return table[table.change != ""].reset_index(drop=True).reset_index(names="key")


def _compare(before: Labels, after: Labels) -> tuple[pd.DataFrame, Array]:
    table = changed_cells(before, after)
    picture = np.zeros(after.shape, np.uint8)
    for each in table.itertuples():
        window = np.s_[each.top : each.bottom, each.left : each.right]
        picture[window] |= (before if each.change == "gone" else after)[window] == each.cell
    return table, picture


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
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(self.caption)
        layout.addWidget(self.table)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def set_marked(self, marked: bool) -> None:
        """Whether the changed cells are white in the image."""
        self._marked = marked
        self._draw()

    def _refresh(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        before = workspace.project.earlier_cells.get(workspace.job.current)
        self._picture = None
        self._draw()
        self.table.set_frame(None)
        self.caption.setText("After you fuse again, the cells that changed are listed here.")
        workspace.background.cancel(ROLE)
        if before is not None and work is not None and work.result is not None:
            after = work.result.cells
            workspace.background.run(ROLE, lambda: _compare(before, after), self._fill, owner=self)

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
        layers, shown = self._workspace.layers, self._marked and self._picture is not None
        if shown:
            layers.show(ROLE, "image", self._picture, opacity=0.7, **classes("changes", "white"))
        layers.set_visible(ROLE, shown)

    def _visit(self, key: int) -> None:
        change = self.table.frame.loc[key]
        self._workspace.layers.centre_on(tuple(change[_SIDES]), context=5)
        self._workspace.select_cell(0 if change.change == "gone" else change.cell)
