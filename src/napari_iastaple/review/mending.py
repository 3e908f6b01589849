"""Keep a mesh valid: each cell is one 4-connected piece, and no two cells touch."""

from collections.abc import Iterator

import numpy as np
import scipy  # Loads ndimage on first use, which a fusion without corrections never makes.

from napari_iastaple.model.arrays import Labels, Mask
from napari_iastaple.model.windows import box_of, box_of_points, corner, widened
from napari_iastaple.review.patches import Patch, among, enclose, grown, ids_in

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
