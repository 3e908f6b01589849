"""Correcting the cells of one image. `Project.editor` hands these out."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_iastaple.arrays import Labels, Window
from napari_iastaple.editing.corrections import edited_ids
from napari_iastaple.editing.patches import Patch, fresh_ids
from napari_iastaple.errors import NotFusedError
from napari_iastaple.job import ImageWork


class Editor:
    """Changes an image's cells in place, and announces the window that each change touched."""

    def __init__(self, work: ImageWork, on_change: Callable[[Window], object]) -> None:
        if work.result is None or work.cells is None:
            raise NotFusedError(f"{work.image.name} has not been fused yet.")
        self.work, self._on_change = work, on_change
        self.fused: Labels = work.result.cells
        self.cells: Labels = work.cells

    @property
    def reviewed(self) -> set[int]:
        return edited_ids(self.fused, self.cells) | self.work.accepted

    def fresh_ids(self) -> Iterator[int]:
        return fresh_ids(self.fused, self.cells, taken=self.work.accepted)

    def apply(self, patch: Patch) -> None:
        self.cells[patch.window] = patch.labels
        self._on_change(patch.window)

    def accept(self, cell: int) -> None:
        self.work.accepted.add(cell)
        self._on_change(np.s_[0 : self.cells.shape[0], 0 : self.cells.shape[1]])
