"""Correcting the cells of one image, with undo. `Project.editor` hands out the editor."""

import sys
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice

import numpy as np
from psygnal import Signal
from skimage.measure import points_in_poly

from napari_iastaple.editing.alternatives import (
    Alternative,
    WorkerOutlines,
    addition,
    offer,
    surroundings,
)
from napari_iastaple.editing.classes import COLUMNS, CellClass, inherited_choices, without_cells
from napari_iastaple.editing.corrections import (
    cell_count,
    changed_ids,
    edited_ids,
    revert,
    with_cells,
    without_area,
)
from napari_iastaple.editing.edits import merge_cells, split_after
from napari_iastaple.editing.patches import (
    HIGHEST_ID,
    MARGIN,
    EditError,
    Patch,
    among,
    enclose,
    enclose_parts,
    fresh_ids,
    ids_in,
    mend,
)
from napari_iastaple.editing.queue import QueueEntry, ReviewProgress, ReviewQueue, queue_of
from napari_iastaple.editing.splitting import Evidence, split_at, split_cell
from napari_iastaple.errors import NotFusedError, some_of
from napari_iastaple.evaluation.filtering import at_edge
from napari_iastaple.geometry.labels import measure
from napari_iastaple.model.arrays import Array, Labels, Mask, Window, box_of, spanning, widened
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import CellFilter, ImageWork

UNDO_STEPS = 100
_SPARE_IDS = 16


@dataclass(frozen=True, eq=False)
class _EditState:
    """What one undo or redo brings back: a window of the cells, and all that is not pixels."""

    patch: Patch
    accepted: frozenset[int]
    erased: Mask | None
    queue_position: int
    classes: dict[int, str]


@dataclass(frozen=True, eq=False)
class History:
    """The steps of undo and redo that a closed editor leaves to the next of the same cells."""

    done: deque[_EditState]
    undone: deque[_EditState]
    checksum: int
    """Of the cells that the steps lead on from."""

    @cached_property
    def nbytes(self) -> int:
        states = (*self.done, *self.undone)
        masks = {id(each.erased): each.erased.nbytes for each in states if each.erased is not None}
        own = (each.patch.labels.nbytes + sys.getsizeof(each.accepted) for each in states)
        return sum(own) + sum(masks.values())


class Editor:
    """Changes an image's cells in place, and announces the window that each change touched.

    Each change is one step of undo. Packed cells keep a wall around them, and objects get none. A
    change that cannot be made raises an `EditError` and changes nothing. Every later fusion
    keeps the cells that were edited or accepted.

    Attributes
    ----------
    cells
        The label image as it is. To paint on it directly, call `mend_strokes` afterwards.
    fused
        The label image as the fusion left it.
    walls
        Whether the cells are packed, and so parted by walls. The functions of `edits` need it.
    edited
        The ids of the cells that were added, removed or changed in shape since then, less those
        that an edit of a neighbour only grazed.
    write_pixels
        Takes the indices of some pixels and the values to put there. A viewer replaces it with a
        function that also redraws those pixels.
    """

    changed = Signal(tuple)
    """Carries the window of each step. The project passes it on as `cells_edited`."""

    def __init__(
        self, work: ImageWork, crowd: Callable[[], Crowd] = Crowd, history: History | None = None
    ) -> None:
        if work.result is None or work.cells is None:
            raise NotFusedError(f"{work.image.name} has not been fused yet.")
        self.work, self.result = work, work.result
        self.fused: Labels = work.result.cells
        self.cells: Labels = work.cells
        self.walls = self.result.parameters.kind.packed
        self.edited = edited_ids(self.result, self.cells)
        self.write_pixels: Callable[[tuple[Array, ...], Labels], object] = self.cells.__setitem__
        self._valid = self.cells.copy()
        self._everywhere = tuple(slice(0, size) for size in self.cells.shape)
        self._done: deque[_EditState] = deque(maxlen=UNDO_STEPS)
        self._undone: deque[_EditState] = deque()
        if history is not None and history.checksum == zlib.crc32(self._valid.data):
            self._done, self._undone = history.done, history.undone
        self._closed = False
        self.cell_filter: Callable[[], CellFilter] = CellFilter
        self.linked_ids: Callable[[], set[int]] = set
        """A new cell must not take one of these, or it would inherit a mended link."""
        self._queues: dict[CellFilter, ReviewQueue] = {}
        self._valid_lock = threading.Lock()
        self._cell_count: int | None = None
        self.set_crowd(crowd)

    @property
    def queue(self) -> ReviewQueue:
        """The fused cells that pass the project's filter, most suspect first."""
        if (wanted := self.cell_filter()) not in self._queues:
            self._queues = {wanted: queue_of(self.result, wanted)}
        return self._queues[wanted]

    @cached_property
    def evidence(self) -> Evidence:
        """The image and the fusion, which tell where a new wall should run."""
        return Evidence(self.work.image.load(), self.result, self.work.image.spacing)

    @property
    def reviewed(self) -> set[int]:
        """The cells that were accepted or edited. Some may be gone.

        Those below 0 are the queue's missing objects that were added or refused.
        """
        return self.queue.reviewed(self.work, self.edited)

    @property
    def undo_steps(self) -> int:
        return len(self._done)

    @property
    def redo_steps(self) -> int:
        return len(self._undone)

    def set_crowd(self, crowd: Callable[[], Crowd]) -> None:
        """Say how to get the outlines as they lie on this image, once `alternatives` needs them."""
        result = self.result
        self._outlines = cache(lambda: WorkerOutlines(crowd(), result))

    def progress(self) -> ReviewProgress:
        """How far the review has come, and how many cells there are now."""
        progress = self.queue.progress(
            self.reviewed, self.queue.found_wrong(self.work, self.edited)
        )
        if self._cell_count is None:
            self._cell_count = cell_count(self._valid)
        return replace(progress, cell_count=self._cell_count)

    def alternatives(self, entry: QueueEntry) -> list[Alternative]:
        """Up to three corrections of a cell of the queue, best first; none if it is gone.

        It changes nothing, and may run on another thread while the cells are edited.
        """
        with self._valid_lock:
            if entry.cell < 0:
                box, mask = self.queue.missing_object(entry.cell, self.cells.shape)
                cell = next(fresh_ids(self.fused, self._valid))
                return addition(self._valid[box].copy(), box, mask, cell)
            window = surroundings(self._valid, entry, self.result)
            if window is None:
                return []
            before = self._valid[window].copy()
            # `choose` gives the new cells ids that are free by then.
            spare = list(islice(fresh_ids(self.fused, self._valid), _SPARE_IDS))
        return offer(before, window, entry, self.evidence, self._outlines(), spare)

    def choose(self, entry: QueueEntry, alternative: Alternative) -> None:
        """Apply one of an entry's alternatives and mark the place as reviewed, in one step."""
        if alternative.class_name:
            self.set_class(entry.cell, alternative.class_name)
            return
        self.mend_strokes()
        patch = alternative.onto(self.cells, self.fresh_ids())
        self._write(patch)
        self._commit(
            patch.window, accepted=self.work.accepted | ids_in(patch.labels) & {entry.cell}
        )

    def cells_in(self, polygon: Array) -> list[int]:
        """The cells whose centres lie in a polygon of pixels; in a volume, on its slice."""
        self.mend_strokes()
        corners = np.asarray(polygon, float).reshape(-1, self.cells.ndim)
        if len(corners) < 3:
            return []
        z = tuple(corners[0, :-2].round().astype(int))
        if not all(0 <= at < len(self.cells) for at in z):
            return []
        ids, centres = _centres(self.cells[z])
        return sorted(ids_in(ids[points_in_poly(centres, corners[:, -2:])]))

    def cells_at_edge(self) -> list[int]:
        """The cells that the image's edge cuts."""
        self.mend_strokes()
        # A packed cell may have its wall on the image's last pixel.
        within = 2 if self.walls else 1
        shapes = measure(self.cells)
        return sorted(ids_in(shapes.ids[at_edge(shapes, self.cells.shape, within)]))

    def merge(self, first: int, second: int, *more: int) -> int:
        """Merge cells. Returns the largest's id, which stays.

        A packed cell must be a neighbour of one before it. Objects may lie anywhere.
        """
        chain = list(dict.fromkeys((first, second, *more)))
        if len(chain) < 2:
            raise EditError(f"Cell {first} cannot be merged with itself.")
        patch = merge_cells(self.cells, self._window_around(*chain), chain, walls=self.walls)
        self.apply(patch)
        return ids_in(patch.labels).intersection(chain).pop()

    def split(self, cell: int, parts: int = 2) -> list[int]:
        """Split a cell along the most wall-like lines across it. Returns the parts' ids."""
        if parts < 2:
            raise EditError("A cell is split into two parts or more.")
        window = self._window_around(cell)
        return self._split(
            split_cell(self.cells, window, cell, self.evidence, self.fresh_ids(), parts)
        )

    def split_at(self, seeds: Array) -> list[int]:
        """Split a cell into a part round each of some pixels in it. Returns the parts' ids."""
        self.mend_strokes()
        return self._split(split_at(self.cells, seeds, self.evidence, self.fresh_ids()))

    def split_after(self, cell: int, z: int) -> list[int]:
        """Split a volume's cell between slice `z` and the next. Returns the parts' ids."""
        self._window_around(cell)
        if self.cells.ndim == 2 or not 0 <= z < len(self.cells) or cell not in self.cells[z]:
            raise EditError(f"Cell {cell} is not on a slice {z}.")
        pixel = np.r_[z, np.argwhere(self.cells[z] == cell)[0]]
        return self._split(split_after(self.cells, pixel[None], self.fresh_ids(), walls=self.walls))

    def delete(self, *cells: int) -> None:
        """Delete cells. No later fusion puts others in their place."""
        if cells:
            window = self._window_around(*cells)
            self.apply(Patch(window, self.cells[window] * ~among(self.cells[window], cells)))

    def accept(self, *cells: int) -> None:
        """Keep these cells as they are in every later fusion, and missing objects left out."""
        if not cells:
            return
        real, new = [cell for cell in cells if cell >= 0], set(map(int, cells)) - self.reviewed
        windows, erased = [self._window_around(*real)] if real else [], self.work.erased
        for cell in (cell for cell in new if cell < 0):
            window, mask = self.queue.missing_object(cell, self.cells.shape)
            erased = np.zeros(self.cells.shape, np.bool_) if erased is None else erased.copy()
            erased[window] |= mask & (self.cells[window] == 0)
            windows.append(window)
        if new:
            accepted = self.work.accepted | new.intersection(real)
            self._commit(spanning(*windows), accepted=accepted, erased=erased)

    def class_of(self, cell: int) -> CellClass | None:
        """A cell's class as it is now; None if there is no such cell, or there are no classes."""
        if not self.result.class_names:
            return None
        result = with_cells(self.result, self.cells) if cell in self.edited else self.result
        for values in result.cell_table[result.cell_table["cell"] == cell][COLUMNS].to_numpy():
            found, chosen = CellClass(*values), self.work.classes.get(cell)
            return replace(found, name=chosen, probability=1.0) if chosen else found
        return None

    def set_class(self, cell: int, name: str) -> None:
        """Give a cell one of the result's `class_names`. That also accepts it."""
        cell, name, names = int(cell), str(name), self.result.class_names
        if name not in names:
            choice = f"Choose from {some_of(names, 10)}." if names else "This result has none."
            raise EditError(f"There is no class {name!r}. {choice}")
        window, work = self._window_around(cell), self.work
        if work.classes.get(cell) != name:
            self._commit(
                window, accepted=work.accepted | {cell}, classes=work.classes | {cell: name}
            )

    def release(self, cell: int) -> None:
        """Take back a cell's edits or its acceptance, and leave it to the next fusion."""
        self.mend_strokes()
        pixels = np.argwhere((self.cells if cell in self.cells else self.fused) == cell)
        if not cell or not len(pixels):
            raise EditError(f"There is no cell {cell}.")
        self.release_at(tuple(pixels[len(pixels) // 2]))

    def release_at(self, pixel: tuple[int, ...]) -> None:
        """`release` for the cell, or the deleted area, at a pixel."""
        self.mend_strokes()
        work, cell = self.work, int(self.cells[pixel])
        patch = revert(self.fused, self.cells, pixel, walls=self.walls)
        window = patch.window
        if not cell and work.erased is not None and work.erased[pixel]:
            window, erased = self._everywhere, without_area(work.erased, pixel)
        elif cell in work.accepted or not np.array_equal(patch.labels, self.cells[window]):
            erased = work.erased
        else:
            raise EditError("There is no correction to release there.")
        self._write(patch)
        classes = without_cells(work.classes, changed_ids(self._valid, self.cells) | {cell})
        self._commit(window, accepted=work.accepted - {cell}, erased=erased, classes=classes)

    def release_all(self) -> None:
        """Take back the edits since the last fusion, and let the next change any cell."""
        self.mend_strokes()
        self._write(Patch(self._everywhere, self.fused))
        self._commit(self._everywhere, accepted=set(), erased=None, classes={})

    def set_cells(self, labels: Array) -> None:
        """Make the cells into a label image of the same size, as if it had been painted."""
        labels = np.asarray(labels)
        fits = labels.shape == self.cells.shape and labels.dtype.kind in "biu"
        if not fits or labels.min() < 0 or labels.max() > HIGHEST_ID:
            raise EditError("Those labels do not fit, so the cells are unchanged.")
        self._write(Patch(self._everywhere, labels.astype(np.int32)))
        self.mend_strokes()

    def apply(self, patch: Patch) -> None:
        """Make a change that a function of `editing.edits` worked out."""
        self._write(patch)
        self._commit(patch.window)

    def mend_strokes(self, colour: int = 0, *, gently: bool = False) -> int:
        """Turn free painting on `cells` into whole cells, as one step; see `patches.mend`.

        Returns the id of the cell that paint of the id `colour` became, or else `colour`.
        """
        self._require_open()
        changed = self._valid != self.cells
        if (box := box_of(changed)) is None:
            return colour
        painted = (self.cells[box] == colour) & changed[box]
        patch = mend(self._valid, self.cells, self.fresh_ids(), walls=self.walls, gently=gently)
        self._write(patch)
        became = ids_in(self.cells[box][painted])
        near = widened(spanning(box, patch.window), 2, self.cells.shape)
        self._commit(enclose_parts(self.cells, ids_in(self.cells[near]), near))
        return became.pop() if colour and len(became) == 1 else colour

    def go_to(self, position: int) -> QueueEntry:
        """Move to a place in the queue, and return its cell. That is no step of undo."""
        self._require_open()
        if not self.queue:
            raise EditError("The fusion found no cell to review.")
        self.work.queue_position = min(max(position, 0), len(self.queue) - 1)
        return self.queue[self.work.queue_position]

    def undo(self) -> Window | None:
        """Take back the last step. Returns where it was, or None if there is none."""
        return self._replay(self._done, self._undone)

    def redo(self) -> Window | None:
        """Make the last undone step again. Returns where it is, or None if there is none."""
        return self._replay(self._undone, self._done)

    def fresh_ids(self) -> Iterator[int]:
        """Ids for new cells."""
        return fresh_ids(self.fused, self.cells, taken=self.work.accepted | self.linked_ids())

    def close(self) -> History | None:
        """Refuse further changes, since the project has moved on to other cells.

        Returns the steps of undo and redo, if there are any.
        """
        self._closed = True
        if not (self._done or self._undone):
            return None
        return History(self._done, self._undone, zlib.crc32(self._valid.data))

    def _split(self, patch: Patch) -> list[int]:
        before = self.cells[patch.window]
        whole = among(before, ids_in(before[before != patch.labels]))
        self.apply(patch)
        return sorted(ids_in(patch.labels[whole]))

    def _require_open(self) -> None:
        if self._closed:
            raise EditError(
                "This editor is from before the last fusion or change of image. Ask the project "
                "for a new one."
            )

    def _window_around(self, *cells: int) -> Window:
        self.mend_strokes()
        box = box_of(self.cells == cells[0] if len(cells) == 1 else among(self.cells, cells))
        missing = set(cells) - (ids_in(self.cells[box]) if box else set())
        if missing or box is None:
            raise EditError(f"There is no cell {min(missing)}.")
        return widened(box, MARGIN, self.cells.shape)

    def _write(self, patch: Patch) -> None:
        self._require_open()
        indices, values = patch.pixels(self.cells)
        if len(values):
            self.write_pixels(indices, values)

    def _state(self, window: Window) -> _EditState:
        work, patch = self.work, Patch(window, self._valid[window].copy())
        return _EditState(
            patch, frozenset(work.accepted), work.erased, work.queue_position, work.classes
        )

    def _commit(self, window: Window, **marks: object) -> None:
        """Close a step whose pixels are written. `marks` are new values for fields of the work."""
        # The classes and the marks follow whole cells.
        if changed := changed_ids(self._valid[window], self.cells[window]):
            window = enclose(self.cells, changed, window)
        self._done.append(self._state(window))
        self._undone.clear()
        self.work.classes = inherited_choices(
            self.work.classes, self._valid[window], self.cells[window]
        )
        vars(self.work).update(marks)
        self._announce(window)

    def _replay(self, source: deque[_EditState], target: deque[_EditState]) -> Window | None:
        self.mend_strokes()
        if not source:
            return None
        state, work = source.pop(), self.work
        target.append(self._state(state.patch.window))
        self._write(state.patch)
        work.accepted, work.erased = set(state.accepted), state.erased
        work.queue_position, work.classes = state.queue_position, state.classes
        self._announce(state.patch.window)
        return state.patch.window

    def _announce(self, window: Window) -> None:
        if not np.array_equal(self._valid[window], self.cells[window]):
            with self._valid_lock:
                self._valid[window] = self.cells[window]
            self.edited, self._cell_count = edited_ids(self.result, self.cells), None
        self.changed.emit(window)


def _centres(cells: Labels) -> tuple[Array, Array]:
    """The ids, and each cell's centroid or, if that lies off the cell, its nearest pixel."""
    shapes = measure(cells)
    centres = shapes.centroid.copy()
    for at in np.flatnonzero(cells[tuple(centres.round().astype(int).T)] != shapes.ids):
        top, left, bottom, right = shapes.box[at]
        own = np.argwhere(cells[top:bottom, left:right] == shapes.ids[at]) + shapes.box[at, :2]
        centres[at] = own[np.square(own - centres[at]).sum(axis=1).argmin()]
    return shapes.ids, centres
