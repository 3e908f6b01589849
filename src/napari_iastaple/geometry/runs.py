"""Sets of pixels as runs along the last axis, in any number of dimensions.

Runs are an int32 array with a row for each: the leading indices, such as the row, then the first
column and the column after the last. They stand in reading order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product, repeat
from math import prod

import numpy as np

from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import Crowd, Outline, Task

_BAND = 2**19
_SAMPLE = 500
"""So many pixels give a share to within a few per cent."""


def encode(values: Array) -> tuple[Array, Array]:
    """The runs of equal values other than 0, and the value of each."""
    from napari_iastaple.runtime.parallel import in_pieces  # Loads numba.

    *leading, width = values.shape
    lines = np.ascontiguousarray(values).reshape(prod(leading), width)
    # Bands keep the temporary arrays in the processor's cache.
    bands = in_pieces(_encode, max(len(lines), 1), lines, leading, size=_BAND // max(width, 1) + 1)
    runs, found = map(np.concatenate, zip(*bands, strict=True))
    return runs, found


def _encode(top: int, bottom: int, lines: Array, leading: list[int]) -> tuple[Array, Array]:
    flat, width = lines[top:bottom].reshape(-1), max(lines.shape[1], 1)
    begins = np.ones(flat.size, np.bool_)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:])
    begins[::width] = True
    starts = np.flatnonzero(begins)
    lengths, kept = np.diff(starts, append=flat.size), flat[starts] != 0
    starts = starts[kept]
    *lead, column = np.unravel_index(starts + top * width, (*leading, lines.shape[1]))
    return np.stack([*lead, column, column + lengths[kept]], axis=1, dtype=np.int32), flat[starts]


def decode(runs: Array) -> tuple[Mask, Array]:
    """The mask within the runs' bounding box, and that box's first index on each axis."""
    corner = runs[:, :-1].min(axis=0)
    *leading, start, stop = (runs - np.append(corner, corner[-1])).T
    steps = np.zeros([*(axis.max() + 1 for axis in leading), stop.max() + 1], np.int8)
    np.add.at(steps, (*leading, start), 1)
    np.add.at(steps, (*leading, stop), -1)
    return steps.cumsum(axis=-1, dtype=np.int8)[..., :-1] > 0, corner


def union(parts: Sequence[Array]) -> Array:
    """The runs of the pixels that lie in any of the parts."""
    mask, corner = decode(np.concatenate(parts))
    return encode(mask)[0] + np.append(corner, corner[-1]).astype(np.int32)


def pixel_count(runs: Array) -> int:
    return int((runs[:, -1] - runs[:, -2]).sum())


def patches(runs: Array, *, corners: bool = True) -> list[Array]:
    """The runs of each connected patch."""
    part = connected_parts(runs, np.ones(len(runs), np.int8), corners=corners)
    order = np.argsort(part, kind="stable")
    return np.split(runs[order], np.flatnonzero(np.diff(part[order])) + 1)


def label_outlines(
    labels: Array,
    corner: Sequence[int] | None = None,
    class_name: str = "",
    *,
    by_patch: bool | None = None,
) -> tuple[Outline, ...]:
    """An outline for each instance, in order of label.

    Parameters
    ----------
    labels
        A mask or a label image of whole numbers.
    corner
        Where its first pixel lies in the full image, as (row, column).
    class_name
        The class of every outline.
    by_patch
        Whether an instance is a fully connected patch of a value, or else a whole label. By
        default it is a patch if there is only one value.
    """
    runs, group = encode(labels)
    order = np.argsort(group, kind="stable")
    if (group == group[:1]).all() if by_patch is None else by_patch:
        values, group = group, connected_parts(runs, group, corners=True)
        order = np.lexsort((group, values))
        return grouped(runs.take(order, axis=0), group[order], corner, repeat(class_name))
    ids = map(int, np.unique(group).tolist())
    return grouped(runs.take(order, axis=0), group[order], corner, repeat(class_name), ids)


def instance_outlines(labels: Array, corner: Sequence[int] | None = None) -> tuple[Outline, ...]:
    """As `label_outlines`, where each label is known to be one instance."""
    return label_outlines(labels, corner, by_patch=False)


def grouped(
    runs: Array,
    group: Array,
    corner: Sequence[int] | None,
    class_names: Iterable[str],
    labels: Iterable[int] | None = None,
) -> tuple[Outline, ...]:
    """An outline for each stretch of runs with the same `group`."""
    if corner is not None:
        runs += np.array([*corner, corner[-1]], np.int32)
    ends = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(runs)] if len(runs) else []
    return tuple(
        Outline(runs=runs[start:stop], class_name=name, label=label)
        for (start, stop), name, label in zip(
            pairwise(ends), class_names, labels or repeat(0), strict=False
        )
    )


def connected_parts(runs: Array, values: Array, *, corners: bool = False) -> Array:
    """For each run, the first of the runs with its value that it is joined to by faces.

    With `corners`, those join too. The runs stand in reading order, or else in order of value and
    then in reading order.
    """
    from napari_iastaple.geometry.labels import join_runs  # Loads numba.

    # A spare index on each axis keeps the last line of one plane from touching the next's first.
    sizes = np.array([axis.max(initial=0) for axis in runs.T[:-2]], np.int64) + 2
    strides = np.append(np.cumprod(sizes[:0:-1])[::-1], 1)
    line = runs[:, :-2] @ strides
    if (np.diff(line) < 0).any() or (np.diff(values.astype(np.int64)) >= 0).all():
        line += np.cumsum(np.append(False, values[1:] != values[:-1])) * sizes.prod()
    ends = np.array(runs[:, -2:], np.int32, order="C")
    if corners:
        ends[:, 1] += 1
        steps = np.array(list(product((-1, 0, 1), repeat=len(strides)))) @ strides
        strides = np.unique(steps[steps > 0])
    return join_runs(line, ends, values.astype(np.int64), strides)


class PaintIndex:
    """Looks pixels up in some sets of runs, with no array of the image's size."""

    def __init__(self, parts: Sequence[Array]) -> None:
        runs = np.concatenate(parts or [np.zeros((0, 3), np.int32)]).astype(np.int64)
        self._limit = np.delete([axis.max(initial=0) for axis in runs.T], -2) + 1
        self._strides = np.append(np.cumprod(self._limit[:0:-1])[::-1], 1)
        starts = sum(axis * stride for axis, stride in zip(runs.T, self._strides, strict=False))
        order = np.argsort(starts, kind="stable")
        self._runs = runs = runs.take(order, axis=0)
        self._owner = np.repeat(np.arange(len(parts)), [len(each) for each in parts])[order]
        self._starts = np.take(starts, order)
        self._lengths = runs[:, -1] - runs[:, -2]
        self._reach = np.maximum.accumulate(self._starts + self._lengths)
        self.area = int(self._lengths.sum())

    @classmethod
    def of(cls, task: Task) -> "PaintIndex":
        """Of a task that is all paint."""
        return cls([each.runs for each in task.outlines if each.runs is not None])

    def sample(self) -> Array:
        """The indices of some painted pixels, evenly spread, with a row for each."""
        ranks = np.linspace(0, self.area - 1, min(self.area, _SAMPLE)).astype(np.int64)
        before = np.cumsum(self._lengths) - self._lengths
        run = np.searchsorted(before, ranks, side="right") - 1
        pixels = self._runs[run, :-1]
        pixels[:, -1] += ranks - before[run]
        return pixels

    def at(self, pixels: Array) -> Array:
        """The part that holds each pixel, or -1. Where parts overlap it may name a neighbour."""
        if not self.area:
            return np.full(pixels.shape[:-1], -1)
        place = pixels @ self._strides
        run = np.searchsorted(self._starts, place, side="right") - 1
        within = ((pixels >= 0) & (pixels < self._limit)).all(axis=-1)
        return np.where(within & (run >= 0) & (place < self._reach[run]), self._owner[run], -1)


def moved_runs(runs: Array, scale: Sequence[float], shift: Sequence[float]) -> Array:
    """2D runs, stretched and then shifted by (x, y). A pixel is kept if its centre is covered."""

    def edges(values: Array, axis: int) -> Array:
        return np.ceil(values * scale[axis] + shift[axis] - 0.5).astype(np.int32)

    top, columns = edges(runs[:, 0], 1), edges(runs[:, 1:], 0)
    heights = (edges(runs[:, 0] + 1, 1) - top) * (columns[:, 1] > columns[:, 0])
    rows = np.repeat(top - np.cumsum(heights) + heights, heights) + np.arange(heights.sum())
    moved = np.column_stack([rows, np.repeat(columns, heights, axis=0)]).astype(np.int32)
    return moved[np.argsort(rows, kind="stable")]


def moved_outline(
    outline: Outline, scale: Sequence[float], shift: Sequence[float] = (0, 0)
) -> Outline:
    """An outline of either kind, stretched and then shifted by (x, y)."""
    if outline.runs is not None:
        return replace(outline, runs=moved_runs(outline.runs, scale, shift))
    outer, *holes = (ring * scale + shift for ring in outline.rings)
    return Outline(outer, tuple(holes), class_name=outline.class_name, z=outline.z)


def shifted_crowd(crowd: Crowd, shift: Array | None) -> Crowd:
    """The workers' tasks, with their tiles, moved by whole pixels (x, y). Drafts stay."""
    if shift is None:
        return crowd
    x, y = map(int, shift)

    def shifted(task: Task) -> Task:
        return replace(
            task,
            outlines=tuple(moved_outline(each, (1, 1), (x, y)) for each in task.outlines),
            tile=task.tile and replace(task.tile, x=task.tile.x + x, y=task.tile.y + y),
            ignored=None if task.ignored is None else moved_runs(task.ignored, (1, 1), (x, y)),
        )

    return replace(crowd, tasks=tuple(map(shifted, crowd.tasks)))
