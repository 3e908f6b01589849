"""Lays one frame's cells over another's, by how the tissue moved, and says where they fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_iastaple.geometry.labels import areas, measure, overlaps
from napari_iastaple.model.arrays import Array, Labels, Shape
from napari_iastaple.tracking.linking import Cells, link, nearest

_AROUND = 16
"""A place moves, and fits, as do so many cells round it: about two rings."""
_STEADY = 0.3
"""A cell whose log size changes by more may be wrong, so its step is not the tissue's."""
_SAME_PACKED, _SAME_SEPARATE = 0.7, 0.5
"""The IoU from which two cells match. Packed cells overlap well even by chance."""
_LEAST_SHARE = 0.5
"""A place fits only if most of its cells match. In unrelated tissues under a tenth do."""


@dataclass(frozen=True, eq=False)
class Motion:
    """The centres of the same cells in two frames."""

    start: Array
    end: Array
    width: float

    @classmethod
    def between(cls, earlier: Labels, later: Labels) -> "Motion":
        if not earlier.any() or not later.any():
            return cls(np.zeros((0, later.ndim)), np.zeros((0, later.ndim)), max(later.shape))
        before, after = Cells.of(earlier), Cells.of(later)
        origin = link(before, after)
        source = np.searchsorted(before.ids, origin)
        steady = (origin > 0) & (abs(after.size - before.size[source]) < _STEADY)
        return cls(before.centre[source[steady]], after.centre[steady], before.width)

    def reversed(self) -> "Motion":
        return Motion(self.end, self.start, self.width)

    def carry(self, points: Array) -> Array:
        """Where points of the first frame lie in the second."""
        if not len(self.start):
            return points
        apart, near = nearest(self.start, points, _AROUND)
        weight = (1 + (apart / self.width) ** 2) ** -2.0
        steps = np.einsum("pc,pcx->px", weight, (self.end - self.start)[near])
        return np.asarray(points + steps / weight.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class MovedFrame:
    """Another frame's cells, moved to where they would be in this one."""

    cells: Labels
    own: Array
    other: Array
    shared: Array
    iou: Array
    """A row for each two cells that overlap: this frame's, the other's, and by how much."""
    fit: Array
    """By this frame's ids, from 0 to 1: how well the two frames agree round each cell."""

    @classmethod
    def of(cls, cells: Labels, other: Labels, path: Sequence[Motion], packed: bool) -> "MovedFrame":
        """`path` leads from the frame of `cells`, of which there must be some, to the `other`."""
        moved = _fetched(other, path)
        rows = np.array(overlaps(cells, moved))
        own, theirs, shared = rows[:, (rows[0] > 0) & (rows[1] > 0)]
        area, found = areas(cells), measure(cells)
        iou = shared / (area[own] + areas(moved)[theirs] - shared)
        matched = np.isin(found.ids, own[iou > (_SAME_PACKED if packed else _SAME_SEPARATE)])
        share = matched[nearest(found.centroid, found.centroid, _AROUND)[1]].mean(axis=1)
        fit = np.zeros(len(area))
        fit[found.ids] = np.interp(share, [_LEAST_SHARE, 1], [0, 1])
        return cls(moved, own, theirs, shared, iou, fit)


def _fetched(labels: Labels, path: Sequence[Motion]) -> Labels:
    """For each pixel, the label where the path takes it; 0 if that is outside the frame."""
    shape = labels.shape
    # The motion is smooth, so it is worked out about once for each cell.
    axes = [np.linspace(0, size - 1, min(size, int(size / path[0].width) + 2)) for size in shape]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    points = grid.reshape(-1, len(shape))
    for motion in path:
        points = motion.carry(points)
    padded, index = np.pad(labels, 1), np.zeros(shape, np.intp)
    for coarse, size in zip(np.moveaxis(points.reshape(grid.shape), -1, 0), shape, strict=True):
        index *= size + 2
        index += _stretched(coarse + 1.5, shape).clip(0, size + 1).astype(np.int32)
    return padded.take(index)


def _stretched(values: Array, shape: Shape) -> Array:
    """Linear interpolation from corner to corner; several times as fast as SciPy's `zoom`."""
    values = values.astype(np.float32)
    for size in reversed(shape):
        values = np.ascontiguousarray(np.moveaxis(values, -1, 0))
        place = np.linspace(0, len(values) - 1, size, dtype=np.float32)
        first, slope = place.astype(np.intp), np.diff(values, axis=0, append=values[-1:])
        values = values[first] + slope[first] * (place % 1).reshape(-1, *[1] * (len(shape) - 1))
    return values
