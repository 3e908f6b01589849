"""Correcting the cells of one image, through the layer that shows them."""

from collections.abc import Callable, Iterator

import numpy as np
from napari.layers import Labels as LabelsLayer

from napari_iastaple.arrays import Labels, Window, box_of, box_of_points, spanning, widened
from napari_iastaple.editing.corrections import edited_ids, revert, without_area
from napari_iastaple.editing.patches import EditError, Patch, enclose, fresh_ids, ids_in, mend
from napari_iastaple.job import ImageWork
from napari_iastaple.widgets.review.history import History, Marks, Step


class Editor:
    """Every change is one step of undo, and is announced with the window that it touched."""

    def __init__(
        self,
        layer: LabelsLayer,
        work: ImageWork,
        fused: Labels,
        on_change: Callable[[Window, bool], None],
    ) -> None:
        self.layer, self.work, self.fused = layer, work, fused
        self.cells: Labels = layer.data
        self.history = History(layer, work, self.mend_strokes, self._on_moved)
        self.edited = edited_ids(fused, self.cells)
        self._on_change = on_change
        self._valid = self.cells.copy()

    @property
    def reviewed(self) -> set[int]:
        return self.edited | self.work.accepted

    def fresh_ids(self) -> Iterator[int]:
        return fresh_ids(self.fused, self.cells, taken=self.work.accepted)

    def apply(self, patch: Patch) -> None:
        self.history.write(patch)
        self._record(patch.window, Marks.of(self.work))

    def accept(self, cell: int, window: Window) -> None:
        if cell not in self.reviewed:
            marks = Marks.of(self.work)
            self.work.accepted.add(cell)
            self._record(window, marks)

    def release(self, pixel: tuple[int, int]) -> None:
        """Undo the edits to the cell at a pixel, and leave it to the next fusion."""
        work, marks = self.work, Marks.of(self.work)
        cell = int(self.cells[pixel])
        patch = revert(self.fused, self.cells, pixel)
        window = patch.window
        if not cell and work.erased is not None and work.erased[pixel]:
            work.erased, window = without_area(work.erased, pixel), self._everywhere()
        elif cell not in work.accepted and np.array_equal(patch.labels, self.cells[window]):
            raise EditError("There is no correction to release there.")
        work.accepted.discard(cell)
        self.history.write(patch)
        # The brush may have given the id of a deleted cell to another.
        self.history.write(mend(self._valid, self.cells, self.fresh_ids()))
        self._record(window, marks)

    def release_all(self) -> None:
        marks = Marks.of(self.work)
        self.work.accepted, self.work.erased = set(), None
        self.history.write(Patch(self._everywhere(), self.fused))
        self._record(self._everywhere(), marks)

    def take_over(self, labels: Labels) -> None:
        """Make the cells into these labels, as if they had been painted."""
        self.history.write(Patch(self._everywhere(), labels))
        self.mend_strokes()

    def mend_strokes(self) -> None:
        """Turn what napari's brush, eraser or fill left behind into a valid mesh."""
        if not self.history.loose_strokes:
            return
        layer, box = self.layer, box_of(self._valid != self.cells)
        window = box_of_points(np.zeros((1, 2), int))
        if box is not None:
            painted = (self.cells[box] == layer.selected_label) & (self._valid != self.cells)[box]
            # A fill runs along every wall that it reaches, and must not eat into the cells there.
            gently = layer.mode == "fill" or layer.preserve_labels
            patch = mend(self._valid, self.cells, self.fresh_ids(), gently=gently)
            self.history.write(patch)
            if len(became := ids_in(self.cells[box][painted])) == 1 and layer.selected_label:
                layer.selected_label = became.pop()  # The next stroke continues a new cell.
            near = widened(spanning(box, patch.window), 2, self.cells.shape)
            window = enclose(self.cells, ids_in(self.cells[near]), near)
        self._record(window, Marks.of(self.work))

    def _everywhere(self) -> Window:
        return slice(0, self.cells.shape[0]), slice(0, self.cells.shape[1])

    def _record(self, window: Window, marks: Marks) -> None:
        self.history.record(window, marks)
        self._follow(window, replayed=False)

    def _on_moved(self, step: Step) -> None:
        self._follow(step.window, replayed=True)

    def _follow(self, window: Window, replayed: bool) -> None:
        if not np.array_equal(self._valid[window], self.cells[window]):
            self._valid[window] = self.cells[window]
            self.edited = edited_ids(self.fused, self.cells)
        self._on_change(window, replayed)
