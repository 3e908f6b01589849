"""What a painted mask says about packed cells: one outline for each, along the middle of its wall.

A mask may hold instance labels with or without walls, the insides of cells, or their membranes.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from napari_iastaple.arrays import Array, Labels, Shape
from napari_iastaple.crowd import Crowd, Outline, Task
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.parameters import Target

_OUTSIDE = -1
_SMALLEST_CELL = 4


def interpret_masks(crowd: Crowd, shape: Shape, target: Target) -> Crowd:
    """The same tasks in the same order, of which none is painted if the target is cells."""
    if target != "cells" or not any(task.painted for task in crowd.tasks):
        return crowd
    tasks = (_outlined(task, shape) if task.painted else task for task in crowd.tasks)
    return replace(crowd, tasks=tuple(tasks))


# Votes, scales, ranks and the display all ask for the same tasks.
@lru_cache(maxsize=256)
def _outlined(task: Task, shape: Shape) -> Task:
    from napari_iastaple.geometry.midlines import trace_midlines

    start, end = np.zeros(2, int), np.array(shape[::-1])
    if tile := task.tile:
        start = np.maximum(start, (tile.x, tile.y))
        end = np.minimum(end, (tile.x + tile.width, tile.y + tile.height))
    if not task.outlines or (end <= start).any():
        return replace(task, outlines=(), painted=False)
    moved = [Outline(o.points - start, tuple(h - start for h in o.holes)) for o in task.outlines]
    width, height = (end - start).tolist()
    parts = paint_outlines(moved, (height, width))
    cells = _rooms(parts) if _shows_membranes(moved, width, height) else _with_rim(parts)
    # Where a tile cuts a cell, the edge of the paint is no membrane.
    edges = (cells[:, 0], cells[0], cells[:, -1], cells[-1])
    inner = (*(start > 0), *(end < shape[::-1]))
    cut = [edge for edge, is_inner in zip(edges, inner, strict=True) if is_inner]
    if cut:
        cells[np.isin(cells, np.concatenate(cut)) & (cells > 0)] = _OUTSIDE
    outlines = tuple(Outline(ring + start) for ring in trace_midlines(cells))
    return replace(task, outlines=outlines, painted=False)


def _shows_membranes(outlines: list[Outline], width: int, height: int) -> bool:
    """Whether most of the paint is in lines and nets, not in blobs."""
    outers = np.array([_area(outline.points) for outline in outlines])
    hollows = np.array([sum(_area(hole) for hole in outline.holes) for outline in outlines])
    areas = outers - hollows
    widest = np.argmax(hollows)
    # White paper around dark lines is hollow too, but its hollow is full of painted cells.
    paper = widest if 0 < hollows[widest] < 3 * (areas.sum() - areas[widest]) else None
    paper = paper if outers[widest] > 0.9 * width * height else None
    balance = 0.0
    for index, (outline, area, hollow) in enumerate(zip(outlines, areas, hollows, strict=True)):
        if index == paper:
            continue
        rings = (outline.points, *outline.holes)
        perimeter = sum(np.abs(ring - np.roll(ring, 1, axis=0)).sum() for ring in rings)
        # This is 1 for a square, and about a quarter of length over width for a strip.
        elongation = perimeter**2 / (16 * max(area, 1))
        low, high = outline.points.min(axis=0), outline.points.max(axis=0)
        spans = ((low <= 0) & (high >= (width, height))).any()
        encloses = hollow > area / 4 or (spans and area < width * height / 3)
        is_line = area < 0.6 * perimeter or elongation > (2.5 if encloses else 12)
        balance += area if is_line else -area
    return bool(balance > 0)


def _area(ring: Array) -> float:
    x, y = ring.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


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


def _with_rim(parts: Labels) -> Labels:
    """Painted cells, with all that lies beyond a wall's width of them set aside."""
    from scipy import ndimage

    areas = np.bincount(parts.ravel())
    cells = np.where(areas[parts] < _SMALLEST_CELL, 0, parts)
    if not cells.any():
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
    if np.bincount(border)[1:].max(initial=0) > len(border) / 2:
        cells = _without_surroundings(cells)
    return np.where(distance > wall + 0.5, _OUTSIDE, cells)
