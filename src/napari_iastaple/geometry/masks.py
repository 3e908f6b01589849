"""What a painted mask says about packed cells.

A mask may hold instance labels with or without walls, the insides of cells, or their membranes.
Each becomes the same thing: cells that meet in the middle of their walls.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from napari_iastaple.arrays import Labels, Mask, Shape
from napari_iastaple.crowd import Crowd, Task
from napari_iastaple.geometry.labels import components, part_cells, watershed
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.runs import instance_outlines
from napari_iastaple.parameters import Target

_OUTSIDE = -1
_SMALLEST_CELL = 4
_THIN_LINE = 4


def interpret_masks(crowd: Crowd, shape: Shape, target: Target) -> Crowd:
    """The same tasks in the same order. For packed cells, each mask has an outline for each."""
    if target != "cells" or not any(task.painted for task in crowd.tasks):
        return crowd
    tasks = (_as_cells(task, shape) if task.painted else task for task in crowd.tasks)
    return replace(crowd, tasks=tuple(tasks))


def shows_membranes(marked: Mask, target: Target | None) -> bool:
    """Whether a two-valued image marks lines between cells, and not the cells themselves."""
    spaces = np.bincount(components(~marked).ravel())
    area, spaces = spaces[0], spaces[1:]
    if not area or not len(spaces):
        return False
    # A mesh shuts in a fair amount of space, which a hole in an object does not.
    encloses = spaces.sum() - spaces.max() > area / 2
    edges = sum(np.count_nonzero(np.diff(marked, axis=axis)) for axis in (0, 1))
    thin = 2 * area < _THIN_LINE * edges and area < spaces.sum()
    if thin and not encloses:
        # Small cells are thin too, but not long. This is 1 for squares.
        thin = edges**2 / (16 * area * components(marked).max()) > 2.5
    if target == "cells":
        return bool(encloses or thin)
    # An object that runs right across the image also cuts the background into a few pieces.
    return bool(encloses and (thin or len(spaces) > 3))


# Votes, scales, ranks and the display all ask for the same tasks.
@lru_cache(maxsize=256)
def _as_cells(task: Task, shape: Shape) -> Task:
    start, end = np.zeros(2, int), np.array(shape)
    if tile := task.tile:
        start = np.maximum(start, (tile.y, tile.x))
        end = np.minimum(end, (tile.y + tile.height, tile.x + tile.width))
    if not task.outlines or (end <= start).any():
        return replace(task, outlines=(), painted=False)
    parts = paint_outlines(task.outlines, shape)[start[0] : end[0], start[1] : end[1]]
    touching = (part_cells(parts) != parts).sum() > len(task.outlines)
    lines = not touching and shows_membranes(parts > 0, "cells")
    cells = _rooms(parts) if lines else _with_rim(parts, two_valued=not touching)
    # Where a tile cuts a cell, the edge of the paint is no membrane.
    edges = (cells[0], cells[:, 0], cells[-1], cells[:, -1])
    inner = (*(start > 0), *(end < shape))
    cut = [edge for edge, is_inner in zip(edges, inner, strict=True) if is_inner]
    if cut:
        cells[np.isin(cells, np.concatenate(cut)) & (cells > 0)] = _OUTSIDE
    outside = max(int(cells.max()), 0) + 1
    cells[cells == _OUTSIDE] = outside
    cells = watershed(part_cells(cells), np.zeros(cells.shape, np.uint8))
    cells[cells == outside] = 0
    whole = cells.all()
    outlines = () if whole else instance_outlines(cells, start.tolist())
    return replace(task, outlines=outlines, painted=False)


def _rooms(membranes: Labels) -> Labels:
    """The cells between the membranes."""
    from scipy import ndimage

    rooms, count = ndimage.label(membranes == 0)
    if count < 2:
        return np.zeros_like(rooms)
    rooms[(np.bincount(rooms.ravel()) < _SMALLEST_CELL)[rooms]] = 0
    return _without_surroundings(rooms)


def _without_surroundings(cells: Labels) -> Labels:
    """Set aside what reaches the border and is too large for a cell, or surrounds the others."""
    areas = np.bincount(cells.ravel())
    areas[0] = 0
    sides = [np.unique(side) for side in (cells[0], cells[-1], cells[:, 0], cells[:, -1])]
    sides_reached = np.bincount(np.concatenate(sides), minlength=len(areas))
    closed = areas[(sides_reached == 0) & (areas > 0)]
    largest = 3 * np.percentile(closed, 90) if len(closed) else np.inf
    large = (sides_reached > 0) & (areas > largest)
    surroundings = (large | (sides_reached == 4)) & (areas > 0)
    return np.where(surroundings[cells], _OUTSIDE, cells)


def _with_rim(parts: Labels, two_valued: bool) -> Labels:
    """Painted cells, with all that lies beyond a wall's width of them set aside."""
    from scipy import ndimage

    areas = np.bincount(parts.ravel())
    cells = np.where(areas[parts] < _SMALLEST_CELL, 0, parts)
    if not cells.any() or (cells.all() and not two_valued):
        return cells
    distance, nearest = ndimage.distance_transform_edt(cells == 0, return_indices=True)
    owner = cells[tuple(nearest)]
    gaps = np.concatenate(
        [
            (far[1:] + far[:-1])[near[1:] != near[:-1]]
            for far, near in ((distance, owner), (distance.T, owner.T))
        ]
    )
    areas = areas[1:][areas[1:] >= _SMALLEST_CELL]
    cell_width = np.sqrt(np.median(areas))
    gaps = gaps[gaps <= cell_width / 2]
    # A few narrow gaps between scattered cells are not walls.
    wall = np.percentile(gaps, 40) if len(gaps) > len(areas) * cell_width / 4 else 0
    # Dark lines on white paper make one more part, which surrounds the others.
    border = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    if two_valued and np.bincount(border)[1:].max(initial=0) > len(border) / 2:
        cells = _without_surroundings(cells)
    return np.where(distance > wall + 0.5, _OUTSIDE, cells)
