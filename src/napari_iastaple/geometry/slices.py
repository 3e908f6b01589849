"""A volume as a sheet: its slices one below the other, so that code for images serves it too.

An instance of a volume has a section for each connected patch that it covers on a slice.
"""

from dataclasses import replace
from functools import lru_cache, partial
from math import prod

import numpy as np

from napari_iastaple import parallel
from napari_iastaple.arrays import Array, Labels, Mask, Shape, Spacing
from napari_iastaple.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.geometry.labels import neighbours, overlaps, pieces, unique_pairs
from napari_iastaple.geometry.runs import connected_parts, encode, grouped, moved_outline

_SAME = 0.4
"""Best matches are one instance if they share more than this much of the smaller."""


def sheet_shape(shape: Shape) -> Shape:
    return prod(shape[:-1]), shape[-1]


def as_sheet(array: Array, shape: Shape) -> Array:
    """An array of this shape, perhaps with channels, as a sheet. That of an image is itself."""
    return array.reshape(*sheet_shape(shape), *array.shape[len(shape) :])


def sheet_runs(runs: Array, shape: Shape) -> Array:
    """A volume's runs as those of its sheet."""
    return np.c_[runs[:, 0] * shape[1] + runs[:, 1], runs[:, 2:]]


def sections(cells: Labels) -> Labels:
    """Number the sections of a volume's cells from 1, slice by slice."""
    numbered = np.empty(cells.shape, np.int32)

    def number(z: int) -> int:
        numbered[z] = pieces(cells[z])
        return int(numbered[z].max())

    before = np.cumsum([0, *parallel.each(number, range(len(cells)))], dtype=np.int32)
    for plane, total in zip(numbered, before, strict=False):
        plane += (plane > 0) * total
    return numbered


def section_matches(below: Labels, above: Labels) -> tuple[Array, Array, Array, Array]:
    """The sections of two slices that overlap: both ids, the pixels shared, and how alike.

    That is from -1 for two instances to 1 for one.
    """
    first, second, shared = overlaps(below, above)
    ends = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
    sizes = [np.bincount(each, shared)[each] for each in ends]
    both = (first > 0) & (second > 0)
    best = np.ones(len(shared), np.bool_)
    for each in ends:
        most = np.zeros(len(shared), np.int64)
        np.maximum.at(most, each, shared * both)
        best &= shared == most[each]
    alike = np.where(best, (shared / np.minimum(*sizes) - _SAME) / _SAME, -1).clip(-1, 1)
    return first[both], second[both], shared[both], alike[both]


def volume_neighbours(cells: Labels) -> tuple[Array, Array, Array]:
    """`neighbours` within each slice and, in a volume, those that touch across slices."""
    if cells.ndim == 2:
        return neighbours(cells)
    found = [*map(neighbours, cells), overlaps(cells[:-1], cells[1:])]
    first, second, shared = map(np.concatenate, zip(*found, strict=True))
    two = (first != second) & (first > 0) & (second > 0)
    lower, higher, index = unique_pairs(*np.sort([first[two], second[two]], axis=0))
    return lower, higher, np.bincount(index, shared[two], len(lower)).astype(np.int64)


def slice_step(spacing: Spacing | None) -> float:
    """The distance between slices in pixels; 1 unless it is known."""
    return spacing[0] / spacing[1] if spacing and len(spacing) == 3 else 1.0


def widest_slice(mask: Mask) -> int:
    """The slice on which most is marked; the middle one of several such."""
    marked = mask.sum(axis=(1, 2))
    widest = np.flatnonzero(marked == marked.max())
    return int(widest[len(widest) // 2])


def annotated_slices(task: Task, depth: int) -> Mask:
    """The slices that a task speaks for.

    Not the blank ones between those that it drew on. The blank ones beyond those show where the
    objects end, unless the task skipped most slices or was drawn as outlines.
    """
    drawn = np.zeros(depth, np.bool_)
    for outline in task.outlines:
        drawn[outline.z or 0 if outline.runs is None else outline.runs[:, 0]] = True
    if not drawn.any():
        return ~drawn
    first, last = np.flatnonzero(drawn)[[0, -1]]
    steps = np.diff(np.flatnonzero(drawn))
    if task.painted and not (len(steps) and np.median(steps) > 1):
        drawn[:first] = drawn[last + 1 :] = True
    return drawn


def unrolled(crowd: Crowd, shape: Shape) -> Crowd:
    """The same tasks on the sheet, with an outline for each section. An image's are unchanged."""
    if len(shape) == 2:
        return crowd
    tasks, drafts = (
        tuple(parallel.each(partial(_unrolled, shape=shape), each))
        for each in (crowd.tasks, crowd.drafts)
    )
    return replace(crowd, tasks=tasks, drafts=drafts)


# The fusion, the ranking and the display all ask for the same tasks.
@lru_cache(maxsize=64)
def _unrolled(task: Task, shape: Shape) -> Task:
    depth, height, width = shape
    outlines = [
        moved_outline(_within(each, height), (1, 1), (0, (each.z or 0) * height))
        for each in task.outlines
        if each.runs is None
    ]
    if painted := [each for each in task.outlines if each.runs is not None]:
        own = [each.runs for each in painted if each.runs is not None]
        runs, owner = np.concatenate(own), np.repeat(np.arange(len(own)), [*map(len, own)])
        part = connected_parts(runs[:, 1:], owner * depth + runs[:, 0])
        order = np.argsort(part, kind="stable")
        names = [painted[each].class_name for each in owner[part == np.arange(len(part))].tolist()]
        outlines += grouped(sheet_runs(runs, shape).take(order, axis=0), part[order], None, names)

    seen, tile = annotated_slices(task, depth), task.tile
    first, last = (0, depth - 1) if task.painted else np.flatnonzero(seen)[[0, -1]]
    top, bottom = (0, height) if tile is None else (tile.y, tile.y + tile.height)
    unseen = ~(seen[:, None] & (top <= np.arange(height)) & (np.arange(height) < bottom))
    unseen[:first] = unseen[last + 1 :] = False
    rows = encode(unseen.reshape(-1, 1))[0][:, 0]
    ignored = np.c_[rows, np.tile([0, width], (len(rows), 1))].astype(np.int32)
    if task.ignored is not None:
        own_runs = sheet_runs(task.ignored, shape)
        ignored = np.r_[ignored, own_runs[~unseen.reshape(-1)[own_runs[:, 0]]]]
        ignored = ignored[np.argsort(ignored[:, 0], kind="stable")]
    if tile is not None or not task.painted:
        across = tile or Tile("", 0, 0, width, height)
        tile = replace(across, y=int(first * height), height=int((last + 1 - first) * height))
    return replace(
        task,
        outlines=tuple(outlines),
        tile=tile,
        canvas=sheet_shape(shape),
        ignored=ignored if len(ignored) else None,
    )


def _within(outline: Outline, height: int) -> Outline:
    """A polygon must not reach into the next slice."""
    outer, *holes = (ring.clip([-np.inf, 0], [np.inf, height]) for ring in outline.rings)
    return replace(outline, points=outer, holes=tuple(holes))
