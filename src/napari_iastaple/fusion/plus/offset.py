"""The shift from the image's ridges to where the crowd as a whole puts the walls.

One worker's shift is that worker's error. One that they all share is a fact about the job, such as
a platform that counts from pixel centres or the seams of a stitched image, and the result should
follow it.
"""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.grid import enlarge
from napari_iastaple.fusion.plus.filters import blur
from napari_iastaple.model.arrays import Array
from napari_iastaple.parallel import in_pieces, vector_kernel
from napari_iastaple.votes.polygons import Polygons

_LIKELY = 0.3
"""How many pixels a shared shift is thought to be, before any is seen."""
_REACH = 4.0
"""In cells: the shift changes no faster than this."""


@dataclass(frozen=True, eq=False)
class Offset:
    overall: Array
    """(x, y)"""
    local: Array
    """(2, rows, columns) on a grid of one cell's width; it adds to `overall`."""
    step: int

    @classmethod
    def uniform(cls, overall: Array | None, outlines: Polygons, cell_width: float) -> "Offset":
        step = round(cell_width)
        local = np.zeros((2, *(-(-size // step) for size in outlines.shape)))
        return cls(np.zeros(2) if overall is None else overall, local, step)

    @classmethod
    def learned(cls, drawn: Polygons, snapped: Polygons, trust: Array, width: float) -> "Offset":
        flat = cls.uniform(None, drawn, width)
        workers = len(drawn.workers)
        seen = np.bincount(drawn.worker, trust, workers)
        if (trusted := seen >= 3).sum() < 3:
            return flat
        shifts = (drawn.centres - snapped.centres).T
        habits = np.array([np.bincount(drawn.worker, trust * axis, workers) for axis in shifts])
        habits = habits / seen.clip(min=1)
        noise = habits[:, trusted].var(axis=1, ddof=1) / trusted.sum()
        overall = habits[:, trusted].mean(axis=1) * _LIKELY**2 / (_LIKELY**2 + noise)

        # A task's outlines err together, so each task counts once.
        weight = trust / np.diff(drawn.task_starts)[drawn.task]
        place, grid = flat._places(drawn.centres), flat.local.shape[1:]

        def nearby(values: Array) -> Array:
            sums = np.bincount(place, values, grid[0] * grid[1]).reshape(grid)
            return blur(sums, _REACH) * (4 * np.pi * _REACH**2)

        rest = shifts - habits[:, drawn.worker]
        doubt = np.average((rest**2).mean(axis=0), weights=weight) / _LIKELY**2
        local = np.array([nearby(weight * axis) for axis in rest]) / (nearby(weight) + doubt + 1)
        return cls(overall, local, flat.step)

    def at(self, points: Array) -> Array:
        return self.overall + self.local.reshape(2, -1).T[self._places(points)]

    def applied_to(self, image: Array) -> Array:
        """The image, moved by less than a pixel with linear interpolation."""
        shifts = (self.local + self.overall[:, None, None]).clip(-1, 1)
        right, down = (enlarge(axis, self.step, image.shape) for axis in shifts)
        in_pieces(_shift, len(image), np.pad(image, 1, mode="edge"), right, down)
        return right

    def _places(self, points: Array) -> Array:
        rows, columns = self.local.shape[1:]
        x, y = (points / self.step).clip(0, [columns - 1, rows - 1]).astype(np.intp).T
        return y * columns + x


@vector_kernel
def _shift(top: int, bottom: int, padded: Array, right: Array, down: Array) -> None:
    """Overwrites `right` with the shifted image."""
    zero = np.float32(0)
    for row in range(top, bottom):
        above, here, below = padded[row], padded[row + 1], padded[row + 2]
        for column in range(right.shape[1]):
            own, x, y = here[column + 1], right[row, column], down[row, column]
            across = max(x, zero) * (here[column] - own) - min(x, zero) * (here[column + 2] - own)
            along = max(y, zero) * (above[column + 1] - own) - min(y, zero) * (
                below[column + 1] - own
            )
            right[row, column] = min(max(own + across + along, zero), np.float32(1))
