"""How far one plane of a mask shows packed cells: as labels that tile it, or as a closed mesh.

The measures are ratios of lengths within the box of the paint, so that neither a border round the
image nor its magnification changes them.
"""

import numpy as np

from napari_iastaple.geometry.labels import (
    areas,
    components,
    fill_walls,
    part_cells,
    pieces,
    unique_pairs,
)
from napari_iastaple.geometry.masks import without_dots, without_surroundings
from napari_iastaple.geometry.outlines import starts_of
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Task

_WALL = 1 / 8
"""The widest wall between cells, as a share of their width."""
_FEWEST_CELLS = 6
_SELDOM = 0.15
"""Far more of the runs of packed cells end beside another."""
_ENCLOSED = 1 / 4
"""Lines that cross by chance enclose less of their box than this."""


def borders(labels: Labels) -> tuple[Array, Array, Array]:
    """Each two labels that touch, 0 included: the lower, the higher, and their pixel edges."""
    pairs = (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])
    ends = np.sort(np.hstack([[a[a != b], b[a != b]] for a, b in pairs]), axis=0)
    first, second, index = unique_pairs(*ends)
    return first, second, np.bincount(index, minlength=len(first))


def lie_apart(task: Task) -> bool:
    """Whether a 2D mask is plainly of small things far apart. Its runs are enough to tell."""
    parts = [each.runs for each in task.outlines if each.runs is not None]
    runs, firsts = np.concatenate(parts), starts_of([len(each) for each in parts])[:-1]
    heights, widths = (
        np.maximum.reduceat(high, firsts) - np.minimum.reduceat(low, firsts)
        for low, high in ((runs[:, 0], runs[:, 0] + 1), (runs[:, 1], runs[:, 2]))
    )
    # Lines enclose nothing beyond their own boxes.
    room = (np.ptp(runs[:, 0]) + 1.0) * np.ptp(runs[:, 1:])
    if len(parts) < _FEWEST_CELLS or heights @ widths.astype(float) >= _ENCLOSED * room:
        return False
    row, start, stop = runs[np.lexsort((runs[:, 1], runs[:, 0]))].T
    beside = (row[1:] == row[:-1]) & (start[1:] - stop[:-1] <= max(3, np.median(widths) / 4))
    return bool(beside.mean() < _SELDOM)


def tiling(labels: Labels, margins: Array) -> float:
    """The share of the patches' edges that face another patch, at most a wall away.

    `labels` is cut to its paint, and `margins` are 1 on the sides where the image goes on.
    """
    cells = without_dots(pieces(labels))
    size = areas(cells)
    size[0] = 0
    # Strips so thin that walls would take a third of them are no packed cells.
    if np.count_nonzero(size) < 2 or 3 * np.count_nonzero(part_cells(cells)) < 2 * size.sum():
        return 0.0
    reach = max(1.0, _WALL * np.sqrt(np.median(size[size > 0])) / 2)
    if np.count_nonzero(size) < _FEWEST_CELLS:
        # A few objects fill their own box by chance.
        cells = np.pad(cells, np.multiply(margins, int(reach) + 1))
    share = _contact(fill_walls(cells, reach))
    # Some tools give the background a label too, which then touches every object.
    if np.count_nonzero(size) >= _FEWEST_CELLS and 2 * size.max() > size.sum():
        rest = _contact(fill_walls(cells * (cells != size.argmax()), reach))
        return rest if rest < share / 4 else share
    return share


def closure(marked: Mask) -> float:
    """The share of the painted lines that part two rooms; 0 unless rooms lie side by side.

    It is about 1 for a mesh of cells, and less by each loose end. `marked` is cut to its paint.
    """
    rooms = without_dots(components(~marked))
    inner = without_surroundings(rooms)
    # Lines take less room than what they enclose, and blotches with holes do not.
    if np.count_nonzero(inner > 0) <= np.count_nonzero(marked):
        return 0.0
    rim = np.r_[rooms[0], rooms[-1], rooms[:, 0], rooms[:, -1]]
    if np.delete(areas(rooms), np.r_[0, rim]).sum() < _ENCLOSED * rooms.size:
        return 0.0
    first, second, length = borders(fill_walls(rooms))
    closed = ~np.isin([first, second], rim)
    outside = np.isin([first, second], rooms[inner < 0]).any(axis=0)
    walls = length * closed.any(axis=0)
    # Rings face their surroundings, and cells face each other.
    if not closed.all(axis=0).any() or walls @ outside > walls.sum() / 2:
        return 0.0
    # A line along the edge of the box has only one side.
    sides = 2 * length.sum() + np.count_nonzero(rim == 0)
    return float(sides / borders(rooms.clip(max=1))[2].sum())


def _contact(cells: Labels) -> float:
    first, _, length = borders(cells)
    between = 2 * length[first > 0].sum()
    return float(between / max(between + length[first == 0].sum(), 1))
