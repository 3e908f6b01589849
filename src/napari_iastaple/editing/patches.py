"""Local changes to a mesh of cells, and the mending that keeps it valid.

In a valid mesh each cell is one 4-connected piece, and no two cells touch. In a volume, walls lie
within slices only, so cells may touch across slices. There a cell may also skip slices, as it
does where nobody annotated them.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
import scipy  # Loads ndimage on first use, which a fusion without corrections never makes.

from napari_iastaple.arrays import (
    Array,
    Labels,
    Mask,
    Window,
    box_of,
    box_of_points,
    corner,
    moved,
    spanning,
    widened,
)
from napari_iastaple.errors import IastapleError

HIGHEST_ID = int(np.iinfo(np.int32).max)
_FAR = 1e6


class EditError(IastapleError):
    """A gesture cannot be carried out. The message says how to make one that can."""


@dataclass(frozen=True, eq=False)
class Patch:
    """What an edit makes of one window of the mesh."""

    window: Window
    labels: Labels

    def pixels(self, cells: Labels) -> tuple[tuple[Array, ...], Labels]:
        """The indices at which it differs from `cells`, and its values there."""
        places = np.nonzero(cells[self.window] != self.labels)
        return tuple(map(np.add, places, corner(self.window))), self.labels[places]


def ids_in(labels: Array) -> set[int]:
    """The ids of the cells that occur."""
    return set(np.unique(labels).tolist()) - {0}


def among(labels: Labels, ids: Collection[int]) -> Mask:
    """The pixels of these cells."""
    return np.isin(labels, list(ids))


def grown(mask: Mask, *, diagonally: bool = False, across: bool = False) -> Mask:
    """The mask and the pixels next to it: on their slice, and on the next ones too if `across`.

    Much faster than a general dilation.
    """
    tall = mask.copy()
    tall[..., 1:, :] |= mask[..., :-1, :]
    tall[..., :-1, :] |= mask[..., 1:, :]
    source = tall.copy() if diagonally else mask
    tall[..., 1:] |= source[..., :-1]
    tall[..., :-1] |= source[..., 1:]
    if across and mask.ndim == 3:
        tall[1:] |= mask[:-1]
        tall[:-1] |= mask[1:]
    return tall


def flat_square(side: int, ndim: int) -> Mask:
    """A footprint that stays on its slice."""
    return np.ones((side, side), np.bool_)[(None,) * (ndim - 2)]


def filled(mask: Mask) -> Mask:
    """The mask without the holes that it has on any slice."""
    cross = scipy.ndimage.generate_binary_structure(2, 1)[(None,) * (mask.ndim - 2)]
    return scipy.ndimage.binary_fill_holes(mask, cross)


def occupied(mask: Mask) -> Array | slice:
    """An index that leaves out a volume's blank slices, which part nothing."""
    volume = mask.ndim == 3 and mask.any()
    return np.flatnonzero(mask.any(axis=(1, 2))) if volume else slice(None)


def _connected(mask: Mask) -> tuple[Labels, int]:
    numbered, used = np.zeros(mask.shape, np.int32), occupied(mask)
    numbered[used], total = scipy.ndimage.label(mask[used])
    return numbered, total


def enclose(cells: Labels, ids: Collection[int], start: Window, margin: int = 3) -> Window:
    """Grow `start` until it holds the whole of each of these cells, which it must touch.

    Cells are connected, so this costs as much as the cells are large, whatever the image's size.
    """
    reach = 16
    while True:
        *_, rows, columns = widened(start, reach, cells.shape)
        window = (*(slice(0, depth) for depth in cells.shape[:-2]), rows, columns)
        local = cells[window]
        rim = [
            edge.ravel()
            for edge, inside in (
                (local[..., 0, :], rows.start > 0),
                (local[..., -1, :], rows.stop < cells.shape[-2]),
                (local[..., 0], columns.start > 0),
                (local[..., -1], columns.stop < cells.shape[-1]),
            )
            if inside
        ]
        if not rim or not among(np.concatenate(rim), ids).any():
            break
        reach *= 2
    box = box_of(among(local, ids))
    return widened(spanning(start, moved(box, window)) if box else start, margin, cells.shape)


def locate(cells: Labels, cell: int, near: tuple[float, ...]) -> Window | None:
    """The window around a cell, which is looked for outwards from a pixel."""
    start = box_of_points(np.clip([near], 0, np.subtract(cells.shape, 1)).astype(int))
    for reach in (16, 128, max(cells.shape)):
        window = widened(start, reach, cells.shape)
        found = np.argwhere(cells[window] == cell)
        if len(found):
            return enclose(cells, [cell], box_of_points(found + corner(window)))
    return None


def fresh_ids(*meshes: Labels, taken: Collection[int] = ()) -> Iterator[int]:
    """Ids that no cell has: those above the highest, and then the gaps, so that none wraps."""
    highest = max([*(int(mesh.max(initial=0)) for mesh in meshes), *taken])
    yield from range(highest + 1, HIGHEST_ID + 1)
    used = set(chain(taken, *map(ids_in, meshes)))
    yield from (cell for cell in count(1) if cell not in used and cell <= highest)


SMALLEST_PIECE = 4
"""An offcut of fewer pixels becomes wall, not a cell."""


def pieces_of(mask: Mask) -> list[Mask]:
    """The 4-connected pieces, largest first."""
    numbered, total = _connected(mask)
    sizes = np.bincount(numbered.ravel(), minlength=total + 1)[1:]
    order = np.argsort(-sizes, kind="stable")
    kept = max(1, int((sizes >= SMALLEST_PIECE).sum()))
    return [numbered == index + 1 for index in order[:kept]]


def number_pieces(
    labels: Labels, cell: int, fresh: Iterator[int], home: Mask | None = None
) -> None:
    """Give each piece of a cell its own id, in place. The one most in `home` keeps the old id."""
    mask = labels == cell
    pieces = pieces_of(mask)
    if home is not None:
        pieces.sort(key=lambda piece: -np.count_nonzero(piece & home))
    labels[mask] = 0
    for rank, piece in enumerate(pieces):
        labels[piece] = next(fresh) if rank else cell


def join(labels: Labels, first: Mask, second: Mask, cell: int) -> bool:
    """Make one cell of two areas and the gap between them, in place, if nothing lies between."""
    both = first | second
    # Gaps are closed within slices, so a step to another slice counts as out of reach.
    sampling = (_FAR, 1, 1)[-labels.ndim :]
    to_first, to_second = (
        scipy.ndimage.distance_transform_edt(~each, sampling) for each in (first, second)
    )
    detour = to_first + to_second
    touching = (grown(first, across=True) & second).any()
    gap = 2 if touching or detour.min() >= _FAR else max(detour.min(), 2)
    free = ~grown((labels != 0) & ~both)
    joined = both | (free & (detour < gap * 1.3))
    numbered, _ = _connected(joined)
    if not ids_in(numbered[first]) & ids_in(numbered[second]):
        return False
    joined = among(numbered, ids_in(numbered[both]))
    # Where the wall was thick, specks of it would stay behind inside the new cell.
    specks = filled(joined) & free & (detour < gap + 4)
    labels[joined | specks] = cell
    return True


def thin_walls(labels: Labels, zone: Mask) -> None:
    """Give each empty pixel of the zone that touches only one cell to that cell, in place."""
    for at in np.ndindex(labels.shape[:-2]):
        padded = np.pad(labels[at], 1)
        places = (np.argwhere(zone[at] & (labels[at] == 0)) + 1).tolist()
        for row, column in places + places[::-1]:
            around = {*padded[row - 1 : row + 2, column], *padded[row, column - 1 : column + 2]}
            if len(around := around - {0}) == 1:
                padded[row, column] = around.pop()
        labels[at] = padded[1:-1, 1:-1]


def mend(before: Labels, after: Labels, fresh: Iterator[int], *, gently: bool = False) -> Patch:
    """Make a valid mesh of `after`, which is the valid mesh `before` with free painting on it.

    Paint stays and the cells that it touches give way by a wall; `gently`, it is the other way
    round. Two areas of one colour on either side of a wall become one cell. Any other stray
    piece becomes a cell of its own. A valid mesh is left as it is.
    """
    box = box_of(before != after)
    if box is None:
        return Patch(nowhere := (slice(0, 0),) * after.ndim, after[nowhere])
    mended = after.copy()
    near = widened(box, 2, after.shape)
    _part(mended[near], firm=(before[near] != after[near]) ^ gently)

    places = np.argwhere(before[near] != mended[near]) + corner(near)
    was, now = before[tuple(places.T)], mended[tuple(places.T)]
    highest = before.max()
    for cell in sorted(ids_in(was) | ids_in(now)):
        window = enclose(before, [cell], box_of_points(places[(was == cell) | (now == cell)]))
        labels, home = mended[window], before[window] == cell
        if not home.any() and cell <= highest:
            here = labels == cell
            if np.count_nonzero(mended == cell) > np.count_nonzero(here):
                # Paint in the colour of a distant cell makes a new cell.
                labels[here] = cell = next(fresh)
        if ((labels == cell) & ~home).any():
            _gather(labels, cell)
        number_pieces(labels, cell, fresh, home)
    window = box_of(mended != after) or box
    return Patch(window, mended[window])


def _part(labels: Labels, firm: Mask) -> None:
    """Put a wall between cells that touch, at the cost of the side that is not firm."""
    for view, stays in ((labels.swapaxes(-1, -2), firm.swapaxes(-1, -2)), (labels, firm)):
        first, second, held = view[..., :-1], view[..., 1:], stays[..., :-1]
        touching = (first != second) & (first != 0) & (second != 0)
        first[touching & ~held] = 0
        second[touching & held] = 0


def _gather(labels: Labels, cell: int) -> None:
    """Take out the walls that run between pieces of one cell."""
    pieces = pieces_of(labels == cell)
    for piece in pieces[1:]:
        others = (labels == cell) & ~piece
        if (grown(grown(piece)) & others).any():
            join(labels, piece, others, cell)
