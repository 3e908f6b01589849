"""Local changes to a label image, and the mending that keeps the walls of packed cells.

A cell is a label, and may have several parts. Objects and classes may touch, so any label image of
them is valid. Packed cells never touch, except across the slices of a volume. Functions that treat
the two differently take `walls`, which is true for packed cells.

The last two axes of an array are a slice, so an image is edited as a volume of one slice is.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
from scipy import ndimage

from napari_iastaple.errors import IastapleError
from napari_iastaple.geometry.labels import measure, most_overlapped
from napari_iastaple.model.arrays import (
    Array,
    Labels,
    Mask,
    Window,
    as_slices,
    box_of,
    box_of_points,
    corner,
    moved,
    spanning,
    widened,
)

HIGHEST_ID = int(np.iinfo(np.int32).max)
MARGIN = 3
"""A window reaches this many pixels beyond the cells in it, to hold their walls and neighbours."""
SMALLEST_PIECE = 4
"""An offcut of fewer pixels does not become a cell of its own."""
SAME_IOU = 0.7
"""Two outlines or cells with this IoU count as the same."""
_FAR = 1e6


class EditError(IastapleError):
    """A gesture cannot be carried out. The message says how to make one that can."""


@dataclass(frozen=True, eq=False)
class Patch:
    """What an edit makes of one window of a label image."""

    window: Window
    labels: Labels

    def pixels(self, cells: Labels) -> tuple[tuple[Array, ...], Labels]:
        """The indices at which it differs from `cells`, and its values there."""
        places = np.nonzero(cells[self.window] != self.labels)
        return tuple(map(np.add, places, corner(self.window))), self.labels[places]

    def applied_to(self, cells: Labels) -> Labels:
        """A copy of the cells with this change."""
        changed = cells.copy()
        changed[self.window] = self.labels
        return changed


def ids_in(labels: Array) -> set[int]:
    """The ids of the cells that occur."""
    return set(np.unique(labels).tolist()) - {0}


def among(labels: Array, ids: Collection[int]) -> Mask:
    """The pixels of these cells."""
    return np.isin(labels, list(ids))


def commonest_id(labels: Array) -> int:
    """The cell that occurs most often, and the first of several such; 0 if none does."""
    counts = Counter(labels[labels != 0].tolist())
    return max(counts, key=counts.__getitem__, default=0)


def same_shape(first: Mask, second: Mask) -> bool:
    return bool((first & second).sum() > SAME_IOU * (first | second).sum())


def pixel_mask(pixels: Array, window: Window) -> Mask:
    """The pixels as a mask of the window."""
    mask = np.zeros([side.stop - side.start for side in window], np.bool_)
    mask[tuple((pixels - corner(window)).T)] = True
    return mask


def dilated(mask: Mask, *, diagonally: bool = False, across: bool = False) -> Mask:
    """The mask and the pixels next to it: on their slice, and on the next ones too if `across`.

    Much faster than a general dilation.
    """
    tall = mask.copy()
    tall[..., 1:, :] |= mask[..., :-1, :]
    tall[..., :-1, :] |= mask[..., 1:, :]
    source = tall.copy() if diagonally else mask
    tall[..., 1:] |= source[..., :-1]
    tall[..., :-1] |= source[..., 1:]
    if across:
        as_slices(tall)[1:] |= as_slices(mask)[:-1]
        as_slices(tall)[:-1] |= as_slices(mask)[1:]
    return tall


def taken_by(cells: Mask, walls: bool) -> Mask:
    """The pixels that some cells leave to no other: their own, and their walls."""
    return dilated(cells) if walls else cells


def fill_holes(mask: Mask) -> Mask:
    """The mask without the holes that it has on any slice."""
    return ndimage.binary_fill_holes(mask, axes=(-2, -1))


def filled_slices(mask: Mask) -> Array | slice:
    """An index that leaves out a volume's blank slices, which part nothing."""
    volume = mask.ndim == 3 and mask.any()
    return np.flatnonzero(mask.any(axis=(1, 2))) if volume else slice(None)


def numbered_parts(mask: Mask, walls: bool) -> tuple[Labels, int]:
    """A mask's parts, and their count. Pixels that meet at a corner are parted only by `walls`."""
    numbered, used = np.zeros(mask.shape, np.int32), filled_slices(mask)
    structure = None if walls else np.ones((3,) * mask.ndim)
    numbered[used], total = ndimage.label(mask[used], structure)
    return numbered, total


def parts_under(mask: Mask, touch: Mask, walls: bool) -> list[Mask]:
    """The parts of a mask that another mask reaches."""
    numbered, _ = numbered_parts(mask, walls)
    return [numbered == part for part in sorted(ids_in(numbered[touch]))]


def enclose(cells: Labels, ids: Collection[int], start: Window, margin: int = MARGIN) -> Window:
    """Grow `start` until it holds every part of these cells."""
    shapes = measure(cells)
    boxes = shapes.box[among(shapes.ids, ids)].reshape(-1, 2, cells.ndim)
    if len(boxes):
        start = spanning(start, box_of_points(np.r_[boxes[:, 0], boxes[:, 1] - 1]))
    return widened(start, margin, cells.shape)


def enclose_parts(cells: Array, ids: Collection[int], start: Window) -> Window:
    """Grow `start` until it holds those parts of these cells that it touches.

    This costs as much as the parts are large, however far away the others lie.
    """
    reach = 16
    while True:
        *_, rows, columns = widened(start, reach, cells.shape)
        window = (*(slice(0, depth) for depth in cells.shape[:-2]), rows, columns)
        box = box_of(among(cells[window], ids))
        found = moved(box, window) if box else start
        # A part that reaches the window's rim may go on beyond it.
        if spanning(window, widened(found, 1, cells.shape)) == window:
            return widened(spanning(start, found), MARGIN, cells.shape)
        reach *= 2


def window_around(mask: Mask) -> Window:
    """The box of a mask, with the margin."""
    return widened(box_of(mask) or (slice(0, 0),) * mask.ndim, MARGIN, mask.shape)


def locate(cells: Labels, cell: int) -> Window | None:
    """The window around every part of a cell, or None if there is no such cell."""
    box = box_of(cells == cell)
    return box and widened(box, MARGIN, cells.shape)


def fresh_ids(*images: Labels, taken: Collection[int] = ()) -> Iterator[int]:
    """Ids that no cell has: those above the highest, and then the gaps, so that none wraps."""
    highest = max([*(int(image.max(initial=0)) for image in images), *taken])
    yield from range(highest + 1, HIGHEST_ID + 1)
    used = set(chain(taken, *map(ids_in, images)))
    yield from (cell for cell in count(1) if cell not in used and cell <= highest)


def pieces_of(mask: Mask, walls: bool = True) -> list[Mask]:
    """The parts that are large enough for a cell, or else the largest. That one comes first."""
    numbered, total = numbered_parts(mask, walls)
    sizes = np.bincount(numbered[mask], minlength=total + 1)[1:]
    order = np.argsort(-sizes, kind="stable")
    kept = max(1, int((sizes >= SMALLEST_PIECE).sum()))
    return [numbered == index + 1 for index in order[:kept]]


def largest_piece(mask: Mask, walls: bool = True) -> Mask:
    """The largest part of a mask, which is empty if the mask is."""
    numbered, _ = numbered_parts(mask, walls)
    return mask & (numbered == np.bincount(numbered[mask], minlength=1).argmax())


def _number_pieces(labels: Labels, cell: int, fresh: Iterator[int], home: Mask) -> None:
    """Give each stray piece of a packed cell its own id, in place.

    Each part that the cell had, in `home`, passes the id on to the piece that covers most of it.
    """
    mask = labels == cell
    now, before = (numbered_parts(each, walls=True)[0] for each in (mask, home))
    stray = mask & ~among(now, most_overlapped(before, now).values())
    labels[stray] = 0
    for piece in pieces_of(stray):
        if cell not in labels:
            labels[piece] = cell
        elif piece.sum() >= SMALLEST_PIECE:
            labels[piece] = next(fresh)


def close_seam(labels: Labels, first: Mask, second: Mask, cell: int) -> None:
    """Give a cell the one-pixel gap between two areas that do not touch, in place.

    Projects from releases that put walls between objects have such gaps.
    """
    if (dilated(first) & second).any():
        return
    for axis in (-2, -1):
        values, a, b = (np.moveaxis(each, axis, 0) for each in (labels, first, second))
        values[1:-1][(a[:-2] & b[2:] | b[:-2] & a[2:]) & (values[1:-1] == 0)] = cell


def join(labels: Labels, first: Mask, second: Mask, cell: int) -> bool:
    """Make one packed cell of two areas and the gap between them, in place, if that is free."""
    both = first | second
    # Where the areas face each other across a wall, their further parts need no search.
    facing = box_of(dilated(dilated(first), across=True) & second)
    window = enclose_parts(both, [1], facing) if facing else (slice(None),) * labels.ndim
    if joined := _bridge(labels[window], first[window], second[window], cell):
        labels[both] = cell
    return joined


def _bridge(labels: Labels, first: Mask, second: Mask, cell: int) -> bool:
    both = first | second
    # Gaps are closed within slices, so a step to another slice counts as out of reach.
    sampling = (_FAR, 1, 1)[-labels.ndim :]
    to_first, to_second = (
        ndimage.distance_transform_edt(~each, sampling) for each in (first, second)
    )
    detour = to_first + to_second
    touching = (dilated(first, across=True) & second).any()
    gap = 2 if touching or detour.min() >= _FAR else max(detour.min(), 2)
    free = ~dilated((labels != 0) & ~both)
    joined = both | (free & (detour < gap * 1.3))
    numbered, _ = numbered_parts(joined, walls=True)
    if not ids_in(numbered[first]) & ids_in(numbered[second]):
        return False
    joined = among(numbered, ids_in(numbered[both]))
    # Where the wall was thick, specks of it would stay behind inside the new cell.
    specks = fill_holes(joined) & free & (detour < gap + 4)
    labels[joined | specks] = cell
    return True


def thin_walls(labels: Labels, zone: Mask) -> None:
    """Give each empty pixel of the zone that touches only one cell to that cell, in place."""
    for plane, within in zip(as_slices(labels), as_slices(zone), strict=True):
        padded = np.pad(plane, 1)
        places = (np.argwhere(within & (plane == 0)) + 1).tolist()
        for row, column in places + places[::-1]:
            around = {*padded[row - 1 : row + 2, column], *padded[row, column - 1 : column + 2]}
            if len(around := around - {0}) == 1:
                padded[row, column] = around.pop()
        plane[:] = padded[1:-1, 1:-1]


def mend(
    before: Labels, after: Labels, fresh: Iterator[int], *, walls: bool = True, gently: bool = False
) -> Patch:
    """Make valid cells of `after`, which is the valid `before` with free painting on it.

    Without `walls` there is nothing to mend. With them, paint stays and the cells that it touches
    give way by a wall; `gently`, it is the other way round. Two areas of one colour on either side
    of a wall become one cell. A piece that was cut off, or painted apart, becomes a new cell.
    """
    box = box_of(before != after)
    if box is None or not walls:
        return Patch(window := box or (slice(0, 0),) * after.ndim, after[window])
    mended = after.copy()
    near = widened(box, 2, after.shape)
    part_painted(mended[near], before[near] != after[near], gently=gently)

    places = np.argwhere(before[near] != mended[near]) + corner(near)
    was, now = before[tuple(places.T)], mended[tuple(places.T)]
    highest = before.max()
    for cell in sorted(ids_in(was) | ids_in(now)):
        touched = box_of_points(places[(was == cell) | (now == cell)])
        window = enclose_parts(before, [cell], touched)
        labels, home = mended[window], before[window] == cell
        if not home.any() and cell <= highest:
            here = labels == cell
            if np.count_nonzero(mended == cell) > np.count_nonzero(here):
                # Paint in the colour of a distant cell makes a new cell.
                labels[here] = cell = next(fresh)
        _gather(labels, cell, (labels == cell) & ~home)
        _number_pieces(labels, cell, fresh, home)
    window = box_of(mended != after) or box
    return Patch(window, mended[window])


def part_painted(labels: Labels, painted: Mask, *, gently: bool = False) -> None:
    """Put a wall where paint touches another cell, in place. `gently`, the paint gives way."""
    for view, new in ((labels.swapaxes(-1, -2), painted.swapaxes(-1, -2)), (labels, painted)):
        first, second, held = view[..., :-1], view[..., 1:], new[..., :-1] ^ gently
        touching = (first != second) & (first != 0) & (second != 0) & (new[..., :-1] | new[..., 1:])
        first[touching & ~held] = 0
        second[touching & held] = 0


def _gather(labels: Labels, cell: int, painted: Mask) -> None:
    """Take out the walls that run between a cell's painted pieces and its others."""
    for piece in parts_under(labels == cell, painted, walls=True):
        others = (labels == cell) & ~piece
        if piece.sum() >= SMALLEST_PIECE and (dilated(dilated(piece)) & others).any():
            join(labels, piece, others, cell)
