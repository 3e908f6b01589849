"""A volume as a sheet: its slices one below the other, so that code for images serves it too.

An instance of a volume has a section for each connected patch that it covers on a slice.
"""

from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise, repeat
from math import prod

import numpy as np

from napari_iastaple.geometry.labels import neighbours, overlaps, pieces, relabel, unique_pairs
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.runs import connected_parts, encode, grouped, moved_outline
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Spacing
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.runtime import parallel

_PLAINLY_KEPT = 200
"""Once so many more numbers have stayed than jumped, further slices need no look."""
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


def fullest_plane(task: Task) -> tuple[Labels, Array]:
    """A mask's outlines, numbered from 1, within their box; and that box's (row, column).

    Of a volume, it is the slice on which most is painted.
    """
    parts = [each.runs for each in task.outlines if each.runs is not None]
    runs, owner = np.concatenate(parts), np.repeat(np.arange(len(parts)), [*map(len, parts)])
    if runs.shape[1] > 3:
        on_slice = runs[:, 0] == np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2]).argmax()
        runs, owner = runs[on_slice, 1:], owner[on_slice]
    corner = runs[:, :2].min(axis=0)
    runs = runs - np.r_[corner, corner[1]].astype(np.int32)
    shape = int(runs[:, 0].max()) + 1, int(runs[:, 2].max())
    labels = paint_outlines(grouped(runs, owner, None, repeat("")), shape)
    return relabel(labels, np.r_[0, np.unique(owner) + 1]), corner


def numbered_by_slice(labels: Array) -> bool:
    """Whether a stack's slices were numbered each by itself.

    Then numbers jump: a section keeps its place, but its number is elsewhere on the next slice.
    One jump is enough if every slice counts from 1, and else they must be the rule.
    """
    jumps = stays = 0
    from_one = True
    for below, above in pairwise(filter(np.any, labels)):
        first, second, shared = overlaps(below, above)
        kept = np.setdiff1d(first[first == second], 0)
        numbers = [np.setdiff1d(each, 0) for each in (first, second)]
        from_one &= all(each[-1] == len(each) for each in numbers)
        moved = np.setdiff1d(np.intersect1d(numbers[0], numbers[1]), kept)
        ends = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
        either = sum(np.bincount(each, shared)[each] for each in ends) - shared
        same_place = (2 * shared > either) & (first != 0) & (second != 0)
        jumps += int(np.sum(same_place & (np.isin(first, moved) | np.isin(second, moved))))
        stays += len(kept)
        if not from_one and stays > 2 * jumps + _PLAINLY_KEPT:
            break
    return jumps > (0 if from_one else stays)


def linked_slices(labels: Array) -> Labels:
    """One label for the sections that are each other's best match from slice to slice.

    Blank slices part them, unless the stack was painted only on every few slices.
    """
    linked, total = np.zeros(labels.shape, np.int32), 0
    drawn = np.flatnonzero(labels.any(axis=(1, 2)))
    sparse = len(drawn) > 1 and np.median(np.diff(drawn)) > 1
    for before, z in pairwise([-1, *drawn]):
        values, index = np.unique(labels[z], return_inverse=True)
        own = index.reshape(labels[z].shape).astype(np.int32)
        numbers = (np.arange(1, len(values) + 1) + total) * (values != 0)
        if before >= 0 and (sparse or z == before + 1):
            first, second, _, alike = section_matches(linked[before], relabel(own, numbers))
            # Of two equally good matches, only one may go on.
            first, once = np.unique(first[alike > 0], return_index=True)
            numbers[second[alike > 0][once] - total - 1] = first
        linked[z], total = relabel(own, numbers), total + len(values)
    return linked


def drawn_slices(task: Task, depth: int) -> Mask:
    drawn = np.zeros(depth, np.bool_)
    for outline in task.outlines:
        drawn[outline.z or 0 if outline.runs is None else outline.runs[:, 0]] = True
    return drawn


def annotated_slices(task: Task, depth: int) -> Mask:
    """The slices that a task speaks for: if it is complete all that it saw, else those drawn on."""
    drawn = drawn_slices(task, depth)
    if drawn.any() and not task.is_complete:
        return drawn
    if task.ignored is None or task.canvas is None:
        return np.ones(depth, np.bool_)
    unseen = np.bincount(task.ignored[:, 0], task.ignored[:, -1] - task.ignored[:, -2], depth)
    return np.asarray(unseen < prod(task.canvas[-2:]))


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
    whole = task.painted or task.is_complete
    first, last = (0, depth - 1) if whole else np.flatnonzero(seen)[[0, -1]]
    top, bottom = (0, height) if tile is None else (tile.y, tile.y + tile.height)
    unseen = ~(seen[:, None] & (top <= np.arange(height)) & (np.arange(height) < bottom))
    unseen[:first] = unseen[last + 1 :] = False
    rows = encode(unseen.reshape(-1, 1))[0][:, 0]
    ignored = np.c_[rows, np.tile([0, width], (len(rows), 1))].astype(np.int32)
    if task.ignored is not None:
        own_runs = sheet_runs(task.ignored, shape)
        ignored = np.r_[ignored, own_runs[~unseen.reshape(-1)[own_runs[:, 0]]]]
        ignored = ignored[np.argsort(ignored[:, 0], kind="stable")]
    if tile is not None or not whole:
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
