"""Local changes to a mesh of cells, and the mending that keeps it valid.

In a valid mesh each cell is one 4-connected piece, and no two cells touch.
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


class EditError(IastapleError):
    """A gesture cannot be carried out. The message says how to make one that can."""


@dataclass(frozen=True, eq=False)
class Patch:
    """What an edit makes of one window of the mesh."""

    window: Window
    labels: Labels

    def pixels(self, cells: Labels) -> tuple[tuple[Array, Array], Labels]:
        """The rows and columns at which it differs from `cells`, and its values there."""
        rows, columns = np.nonzero(cells[self.window] != self.labels)
        top, left = corner(self.window)
        return (rows + top, columns + left), self.labels[rows, columns]


def ids_in(labels: Array) -> set[int]:
    """The ids of the cells that occur."""
    return set(np.unique(labels).tolist()) - {0}


def among(labels: Labels, ids: Collection[int]) -> Mask:
    """The pixels of these cells."""
    return np.isin(labels, list(ids))


def grown(mask: Mask, *, diagonally: bool = False) -> Mask:
    """The mask and the pixels next to it. Much faster than a general dilation."""
    tall = mask.copy()
    tall[1:] |= mask[:-1]
    tall[:-1] |= mask[1:]
    source = tall.copy() if diagonally else mask
    tall[:, 1:] |= source[:, :-1]
    tall[:, :-1] |= source[:, 1:]
    return tall


def enclose(cells: Labels, ids: Collection[int], start: Window, margin: int = 3) -> Window:
    """Grow `start` until it holds the whole of each of these cells, which it must touch.

    Cells are connected, so this costs as much as the cells are large, whatever the image's size.
    """
    reach = 16
    while True:
        window = widened(start, reach, cells.shape)
        local = cells[window]
        rim = [
            edge
            for edge, inside in (
                (local[0], window[0].start > 0),
                (local[-1], window[0].stop < cells.shape[0]),
                (local[:, 0], window[1].start > 0),
                (local[:, -1], window[1].stop < cells.shape[1]),
            )
            if inside
        ]
        if not rim or not among(np.concatenate(rim), ids).any():
            break
        reach *= 2
    box = box_of(among(local, ids))
    return widened(spanning(start, moved(box, window)) if box else start, margin, cells.shape)


def locate(cells: Labels, cell: int, near: tuple[float, float]) -> Window | None:
    """The window around a cell, which is looked for outwards from a (row, column)."""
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
    numbered, total = scipy.ndimage.label(mask)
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
    detour = scipy.ndimage.distance_transform_edt(~first) + scipy.ndimage.distance_transform_edt(
        ~second
    )
    gap = max(detour.min(), 2)
    free = ~grown((labels != 0) & ~both)
    joined = both | (free & (detour < gap * 1.3))
    numbered, _ = scipy.ndimage.label(joined)
    if not ids_in(numbered[first]) & ids_in(numbered[second]):
        return False
    joined = among(numbered, ids_in(numbered[both]))
    # Where the wall was thick, specks of it would stay behind inside the new cell.
    specks = scipy.ndimage.binary_fill_holes(joined) & free & (detour < gap + 4)
    labels[joined | specks] = cell
    return True


def thin_walls(labels: Labels, zone: Mask) -> None:
    """Give each empty pixel of the zone that touches only one cell to that cell, in place."""
    padded = np.pad(labels, 1)
    places = (np.argwhere(zone & (labels == 0)) + 1).tolist()
    for row, column in places + places[::-1]:
        around = {*padded[row - 1 : row + 2, column], *padded[row, column - 1 : column + 2]} - {0}
        if len(around) == 1:
            padded[row, column] = around.pop()
    labels[:] = padded[1:-1, 1:-1]


def mend(before: Labels, after: Labels, fresh: Iterator[int], *, gently: bool = False) -> Patch:
    """Make a valid mesh of `after`, which is the valid mesh `before` with free painting on it.

    Paint stays and the cells that it touches give way by a wall; `gently`, it is the other way
    round. Two areas of one colour on either side of a wall become one cell. Any other stray
    piece becomes a cell of its own. A valid mesh is left as it is.
    """
    box = box_of(before != after)
    if box is None:
        return Patch((slice(0, 0), slice(0, 0)), after[:0, :0])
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
    for view, stays in ((labels, firm), (labels.T, firm.T)):
        upper, lower = view[:-1], view[1:]
        touching = (upper != lower) & (upper != 0) & (lower != 0)
        upper[touching & ~stays[:-1]] = 0
        lower[touching & stays[:-1]] = 0


def _gather(labels: Labels, cell: int) -> None:
    """Take out the walls that run between pieces of one cell."""
    pieces = pieces_of(labels == cell)
    for piece in pieces[1:]:
        others = (labels == cell) & ~piece
        if (grown(grown(piece)) & others).any():
            join(labels, piece, others, cell)
