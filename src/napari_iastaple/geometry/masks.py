"""What a painted mask says about packed cells.

A mask may hold instance labels with or without walls, the insides of cells, or their membranes.
Each becomes the same thing: cells that meet in the middle of their walls.
"""

from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.crowd import Crowd, Task
from napari_iastaple.geometry.labels import (
    areas,
    components,
    fill_walls,
    part_cells,
    relabel,
    watershed,
)
from napari_iastaple.geometry.outlines import pack
from napari_iastaple.geometry.runs import instance_outlines
from napari_iastaple.parallel import each
from napari_iastaple.parameters import Target

_OUTSIDE = -1
_SMALLEST_CELL = 4
_THIN_LINE = 4
_PIXELS_AT_ONCE = 2**24
"""Masks are read side by side up to this many pixels, which bounds the memory."""


def interpret_masks(crowd: Crowd, shape: Shape, target: Target) -> Crowd:
    """The same tasks in the same order. For packed cells, each mask has an outline for each."""
    if target != "cells" or not any(task.painted for task in crowd.tasks):
        return crowd
    tasks: list[Task] = []
    for first in range(0, len(crowd.tasks), at_once := _PIXELS_AT_ONCE // prod(shape) + 1):
        some = crowd.tasks[first : first + at_once]
        tasks += each(lambda task: _as_cells(task, shape) if task.painted else task, some)
    return replace(crowd, tasks=tuple(tasks))


def shows_membranes(marked: Mask, target: Target | None) -> bool:
    """Whether a two-valued image marks lines between cells, and not the cells themselves."""
    spaces = areas(components(~marked))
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
    parts = pack(Crowd((task,)), shape).painted(int(start[0]), int(end[0]))[:, start[1] : end[1]]
    touching = np.count_nonzero(part_cells(parts) != parts) > len(task.outlines)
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
    rooms = components(membranes == 0)
    return np.zeros_like(rooms) if rooms.max() < 2 else _without_surroundings(_without_dots(rooms))


def _without_dots(labels: Labels) -> Labels:
    size = areas(labels)
    return relabel(labels, np.arange(len(size)) * (size >= _SMALLEST_CELL))


def _without_surroundings(cells: Labels) -> Labels:
    """Set aside what reaches the border and is too large for a cell, or surrounds the others."""
    size = areas(cells)
    size[0] = 0
    sides = [np.unique(side) for side in (cells[0], cells[-1], cells[:, 0], cells[:, -1])]
    sides_reached = np.bincount(np.concatenate(sides), minlength=len(size))
    closed = size[(sides_reached == 0) & (size > 0)]
    largest = 3 * np.percentile(closed, 90) if len(closed) else np.inf
    large = (sides_reached > 0) & (size > largest)
    surroundings = (large | (sides_reached == 4)) & (size > 0)
    return relabel(cells, np.where(surroundings, _OUTSIDE, np.arange(len(size))))


def _with_rim(parts: Labels, two_valued: bool) -> Labels:
    """Painted cells, with all that lies beyond a wall's width of them set aside."""
    cells = _without_dots(parts)
    if not cells.any() or (cells.all() and not two_valued):
        return cells
    size = areas(cells)[1:]
    size = size[size > 0]
    cell_width = np.sqrt(np.median(size))
    # Where nearly all cells touch, the few gaps could not move the percentile.
    touching = np.count_nonzero(part_cells(cells) != cells) > 3 * np.count_nonzero(cells == 0)
    gaps = np.zeros(0) if touching else _gaps(cells)
    gaps = gaps[gaps <= cell_width / 2]
    # A few narrow gaps between scattered cells are not walls.
    wall = np.percentile(gaps, 40) if len(gaps) > len(size) * cell_width / 4 else 0
    beyond = fill_walls(cells, wall + 0.5) == 0
    # Dark lines on white paper make one more part, which surrounds the others.
    border = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    if two_valued and np.bincount(border)[1:].max(initial=0) > len(border) / 2:
        cells = _without_surroundings(cells)
    cells[beyond] = _OUTSIDE
    return cells


def _gaps(cells: Labels) -> Array:
    """How far apart the cells are, at each pixel edge that lies midway between two."""
    width = cells.shape[1]
    # Each pixel is labelled with its own place, so that the nearest label tells where it lies.
    places = np.arange(1, cells.size + 1, dtype=np.int32).reshape(cells.shape)
    places *= cells != 0
    nearest = fill_walls(places)
    owner = relabel(nearest, np.append(np.int32(0), cells), out=places)

    def distance(pixels: Array) -> Array:
        (row, column), (y, x) = np.divmod(pixels, width), np.divmod(nearest.take(pixels) - 1, width)
        return np.sqrt((row - y) ** 2 + (column - x) ** 2)

    upper = np.flatnonzero(owner[1:] != owner[:-1])
    left = np.flatnonzero(owner[:, 1:] != owner[:, :-1])
    left += left // max(width - 1, 1)
    return distance(np.r_[upper, left]) + distance(np.r_[upper + width, left + 1])
