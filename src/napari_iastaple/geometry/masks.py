"""What a painted mask says about packed cells.

A mask may hold instance labels with or without walls, the insides of cells, or their membranes.
Each becomes the same thing: cells that meet in the middle of their walls.
"""

from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from napari_iastaple.geometry.labels import (
    areas,
    components,
    fill_walls,
    part_cells,
    pieces,
    relabel,
    watershed,
)
from napari_iastaple.geometry.outlines import pack, paint_outlines
from napari_iastaple.geometry.runs import instance_outlines
from napari_iastaple.geometry.slices import linked_slices, sheet_runs, sheet_shape
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import TARGET_KINDS, Target
from napari_iastaple.runtime.parallel import each

_OUTSIDE = -1
_SMALLEST_CELL = 4
_THIN_LINE = 4
_PIXELS_AT_ONCE = 2**24
"""Masks are read side by side up to this many pixels, which bounds the memory."""


def interpret_masks(crowd: Crowd, shape: Shape, target: Target) -> Crowd:
    """The same tasks in the same order. For packed cells, each mask has an outline for each."""
    if not TARGET_KINDS[target].packed or not any(task.painted for task in crowd.tasks):
        return crowd
    tasks: list[Task] = []
    for first in range(0, len(crowd.tasks), at_once := _PIXELS_AT_ONCE // prod(shape) + 1):
        some = crowd.tasks[first : first + at_once]
        tasks += each(lambda task: _as_cells(task, shape) if task.painted else task, some)
    return replace(crowd, tasks=tuple(tasks))


def as_drawn_cells(crowd: Crowd, shape: Shape) -> Crowd:
    """The same tasks and drafts, with each mask of membranes as the rooms between them.

    Rooms meet in the middle of the lines. A mask of the cells themselves keeps every pixel; if it
    is binary, a diagonal wall parts its cells too. `shape` may be a volume's.
    """
    tasks, drafts = (
        tuple(_drawn_cells(task, shape) if task.painted and task.outlines else task for task in own)
        for own in (crowd.tasks, crowd.drafts)
    )
    return replace(crowd, tasks=tasks, drafts=drafts)


def _drawn_cells(task: Task, shape: Shape) -> Task:
    start, end = _shown(task, shape[-2:])
    if (end <= start).any():
        return task
    flat = task.outlines
    if len(shape) > 2:
        flat = tuple(Outline(runs=sheet_runs(o.runs, shape)) for o in flat if o.runs is not None)
    parts = paint_outlines(flat, sheet_shape(shape)).reshape(-1, *shape[-2:])
    parts = parts[:, start[0] : end[0], start[1] : end[1]]
    fullest = parts[np.count_nonzero(parts, axis=(1, 2)).argmax()]
    if _is_numbered(task, fullest):
        return task
    if shows_membranes(fullest > 0, "cells"):
        planes, name = [_grown_rooms(plane) for plane in parts], ""
    elif _leaks(task, fullest):
        planes, name = [pieces(plane) for plane in parts], task.outlines[0].class_name
    else:
        return task
    cells = linked_slices(np.array(planes)) if len(shape) > 2 else planes[0]
    outlines = instance_outlines(cells, [0, *start.tolist()][-len(shape) :])
    return replace(task, outlines=tuple(replace(each, class_name=name) for each in outlines))


def _shown(task: Task, shape: Shape) -> tuple[Array, Array]:
    """The first (row, column) of the box that a worker saw, and the one after its last."""
    start, end = np.zeros(2, int), np.array(shape)
    if tile := task.tile:
        start = np.maximum(start, (tile.y, tile.x))
        end = np.minimum(end, (tile.y + tile.height, tile.x + tile.width))
    return start, end


def _touch(task: Task, parts: Labels) -> bool:
    return bool(np.count_nonzero(part_cells(parts) != parts) > len(task.outlines))


def _is_numbered(task: Task, parts: Labels) -> bool:
    """Whether the mask is known to have had several values."""
    return len({(each.paint, each.class_name) for each in task.outlines}) > 1 or _touch(task, parts)


def _leaks(task: Task, parts: Labels) -> bool:
    """Whether the cells of a binary mask hang together by corners, across thin walls."""
    cells, patches = (np.count_nonzero(areas(without_dots(e))[1:]) for e in (pieces(parts), parts))
    # Without its paint it may be a label image, in which a few cells are in parts.
    return bool(cells > patches * (1 if task.outlines[0].paint else 2))


def _grown_rooms(membranes: Labels) -> Labels:
    rooms = _rooms(membranes)
    outside = max(int(rooms.max()), 0) + 1
    grown = fill_walls(np.where(rooms == _OUTSIDE, outside, rooms))
    return grown * (grown != outside)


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
    if TARGET_KINDS[target].packed:
        return bool(encloses or thin)
    # An object that runs right across the image also cuts the background into a few pieces.
    return bool(encloses and (thin or len(spaces) > 3))


# Votes, scales, ranks and the display all ask for the same tasks.
@lru_cache(maxsize=256)
def _as_cells(task: Task, shape: Shape) -> Task:
    start, end = _shown(task, shape)
    drawn = replace(task, outlines=(), painted=False, complete=task.is_complete)
    if not task.outlines or (end <= start).any():
        return drawn
    parts = pack(Crowd((task,)), shape).painted(int(start[0]), int(end[0]))[:, start[1] : end[1]]
    touching = _touch(task, parts)
    if not _is_numbered(task, parts) and _leaks(task, parts):
        parts = pieces(parts)
    lines = not touching and shows_membranes(parts > 0, "cells")
    cells = _rooms(parts) if lines else _with_rim(parts, two_valued=not touching)
    # Where a tile or an unseen part cuts a cell, the edge of the paint is no membrane.
    edges = (cells[0], cells[:, 0], cells[-1], cells[:, -1])
    inner = (*(start > 0), *(end < shape))
    cut = [edge for edge, is_inner in zip(edges, inner, strict=True) if is_inner]
    if task.ignored is not None:
        unseen = paint_outlines([Outline(runs=task.ignored)], shape)
        unseen = unseen[start[0] : end[0], start[1] : end[1]]
        cut.append(cells[fill_walls(unseen, 1) > 0])
    if cut:
        cells[np.isin(cells, np.concatenate(cut)) & (cells > 0)] = _OUTSIDE
    outside = max(int(cells.max()), 0) + 1
    cells[cells == _OUTSIDE] = outside
    cells = watershed(part_cells(cells), np.zeros(cells.shape, np.uint8))
    cells[cells == outside] = 0
    whole = cells.all()
    outlines = () if whole else instance_outlines(cells, start.tolist())
    return replace(drawn, outlines=outlines)


def _rooms(membranes: Labels) -> Labels:
    """The cells between the membranes."""
    rooms = components(membranes == 0)
    return np.zeros_like(rooms) if rooms.max() < 2 else without_surroundings(without_dots(rooms))


def without_dots(labels: Labels) -> Labels:
    size = areas(labels)
    return relabel(labels, np.arange(len(size)) * (size >= _SMALLEST_CELL))


def without_surroundings(cells: Labels) -> Labels:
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
    cells = without_dots(parts)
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
        cells = without_surroundings(cells)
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
