"""Moves each outline a little, onto the membrane that its worker meant.

Workers err by shifts, insets and cut corners, which a pixel model takes for independent noise.
Each outline first moves as a whole, and then point by point along its normal.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.geometry.filters import blur, enlarge
from napari_iastaple.geometry.outlines import Outlines, lengths_of, owners_of, starts_of
from napari_iastaple.model.arrays import Array
from napari_iastaple.runtime.parallel import in_pieces, kernel, subroutine

_FEWEST_POINTS = 8
_LEVELS = 6
"""A point may stop at this many places on either side of where it was drawn."""


def resample(outlines: Outlines, spacing: float) -> Outlines:
    """The same rings, with evenly spaced points."""
    lengths = lengths_of(outlines.edges())
    rings = len(outlines.ring_starts) - 1
    around = np.bincount(owners_of(outlines.ring_starts), lengths, rings)
    # An outline far longer than the image's rim has a stray vertex, and needs no more detail.
    counts = np.rint(around.clip(max=16 * sum(outlines.shape)) / spacing).clip(min=_FEWEST_POINTS)
    starts = starts_of(counts.astype(np.int64))
    points = np.empty((starts[-1], 2))
    _resample(outlines.points, outlines.ring_starts, lengths, around, starts, points)
    return replace(outlines, points=points, ring_starts=starts)


def moved_outwards(outlines: Outlines, distance: float) -> Outlines:
    """Evenly sampled outlines, moved outwards."""
    points = [_outwards(batch, distance) for batch in outlines.batches()]
    return replace(outlines, points=np.concatenate(points))


def _outwards(outlines: Outlines, distance: float) -> Array:
    ahead = outlines.edges()
    before = np.empty_like(outlines.successor)
    before[outlines.successor] = np.arange(len(before))
    along = ahead + ahead.take(before, axis=0)
    scale = distance * np.sign(outlines.winding()) / lengths_of(along).clip(min=1e-9)
    points = outlines.points.copy()
    points[:, 0] += along[:, 1] * scale
    points[:, 1] -= along[:, 0] * scale
    return points


def heights_under(outlines: Outlines, ridge: Array) -> Array:
    """The mean of an image along each evenly sampled outline."""
    return np.concatenate([_mean_heights(batch, ridge) for batch in outlines.batches()])


def _mean_heights(outlines: Outlines, ridge: Array) -> Array:
    row, start, stop = outlines.runs.T
    # A painted cell's wall lies just beyond the ends of its runs.
    ends = np.c_[np.r_[start - 0.5, stop + 0.5], np.tile(row + 0.5, 2)]
    owners = np.r_[owners_of(outlines.point_starts), np.tile(owners_of(outlines.run_starts), 2)]
    heights = _heights(np.concatenate([outlines.points, ends]), ridge)
    counts = np.bincount(owners, minlength=len(outlines)).clip(min=1)
    return np.bincount(owners, heights, len(outlines)) / counts


def snap(outlines: Outlines, ridge: Array, reach: float, pull: float, bend: float) -> Outlines:
    """Evenly sampled outlines, moved towards high `ridge`.

    A move of `reach` pixels costs as much as `pull` on the ridge, and a step sideways `bend`.
    """
    moved = np.empty_like(outlines.points)
    arguments = outlines.points, outlines.ring_starts, ridge, reach, pull, bend, moved
    in_pieces(_snap, len(outlines.ring_starts) - 1, *arguments, size=512)
    return replace(outlines, points=moved)


@kernel
def _resample(
    points: Array, starts: Array, lengths: Array, around: Array, new_starts: Array, out: Array
) -> None:
    for ring in range(len(starts) - 1):
        first, last = starts[ring], starts[ring + 1] - 1
        count = new_starts[ring + 1] - new_starts[ring]
        spacing = around[ring] / count
        edge, passed = first, 0.0
        for index in range(count):
            while edge < last and passed + lengths[edge] <= index * spacing:
                passed += lengths[edge]
                edge += 1
            share = (index * spacing - passed) / max(lengths[edge], 1e-12)
            for axis in range(2):
                start, end = points[edge, axis], points[edge + 1 if edge < last else first, axis]
                out[new_starts[ring] + index, axis] = start + share * (end - start)


@subroutine
def _height(ridge: Array, x: float, y: float) -> float:
    """Linear interpolation at a point with corner origin, held constant beyond the image."""
    x = min(max(x - 0.5, 0.0), ridge.shape[1] - 1.001)
    y = min(max(y - 0.5, 0.0), ridge.shape[0] - 1.001)
    left, top, one = np.uint32(x), np.uint32(y), np.uint32(1)
    upper = ridge[top, left] + (ridge[top, left + one] - ridge[top, left]) * (x - left)
    lower = ridge[top + one, left]
    lower += (ridge[top + one, left + one] - lower) * (x - left)
    return upper + (lower - upper) * (y - top)


@kernel
def _heights(points: Array, ridge: Array) -> Array:
    heights = np.empty(len(points))
    for point in range(len(points)):
        heights[point] = _height(ridge, points[point, 0], points[point, 1])
    return heights


@kernel
def _snap(
    first: int,
    last: int,
    points: Array,
    starts: Array,
    ridge: Array,
    reach: float,
    pull: float,
    bend: float,
    moved: Array,
) -> None:
    levels, stride = 2 * _LEVELS + 1, reach / _LEVELS
    longest = 0
    for ring in range(first, last):
        longest = max(longest, starts[ring + 1] - starts[ring])
    normals, gains = np.empty((longest, 2)), np.empty((longest, levels), np.float32)
    best = np.empty((longest + 2 * _FEWEST_POINTS + 1, levels + 4), np.float32)
    best[:] = -1e9
    path = np.empty(longest)
    for ring in range(first, last):
        drawn, out = points[starts[ring] : starts[ring + 1]], moved[starts[ring] : starts[ring + 1]]
        count = len(drawn)
        shift_x, shift_y = _best_shift(drawn, ridge, reach, pull)
        for point in range(count):
            after, before = (point + 2) % count, point - 2
            along_x, along_y = (
                drawn[after, 0] - drawn[before, 0],
                drawn[after, 1] - drawn[before, 1],
            )
            scale = stride / max(np.sqrt(along_x**2 + along_y**2), 1e-9)
            normals[point, 0], normals[point, 1] = -along_y * scale, along_x * scale
            for level in range(levels):
                away = level - _LEVELS
                x = drawn[point, 0] + shift_x + away * normals[point, 0]
                y = drawn[point, 1] + shift_y + away * normals[point, 1]
                gains[point, level] = _height(ridge, x, y) - pull * (away / _LEVELS) ** 2
        _best_path(gains[:count], np.float32(bend), best, path)
        for point in range(count):
            away = (path[(point + 1) % count] + 2 * path[point] + path[(point - 1) % count]) / 4
            out[point, 0] = drawn[point, 0] + shift_x + away * normals[point, 0]
            out[point, 1] = drawn[point, 1] + shift_y + away * normals[point, 1]


@subroutine
def _best_shift(drawn: Array, ridge: Array, reach: float, pull: float) -> tuple[float, float]:
    """Climb to the best move of the whole outline, judged on a dozen or so of its points."""
    probes = drawn[:: max(1, len(drawn) // 12)]
    best, best_x, best_y = -np.inf, 0.0, 0.0
    for stride in (reach / 2, reach / 4):
        from_x, from_y = best_x, best_y
        for move in range(9):
            x, y = (
                from_x + stride * ((move + 1) % 3 - 1),
                from_y + stride * ((move // 3 + 1) % 3 - 1),
            )
            total = 0.0
            for probe in range(len(probes)):
                total += _height(ridge, probes[probe, 0] + x, probes[probe, 1] + y)
            gain = total / len(probes) - pull * (x * x + y * y) / reach**2
            if gain > best:
                best, best_x, best_y = gain, x, y
    return best_x, best_y


@subroutine
def _best_path(gains: Array, bend: np.float32, best: Array, path: Array) -> None:
    """Viterbi around the ring. Running on past both ends stands in for closing the loop."""
    (count, levels), lap = gains.shape, _FEWEST_POINTS
    best[0, 2:-2] = 0
    for step in range(count + 2 * lap):
        gain, before, after = gains[(step - lap) % count], best[step], best[step + 1]
        for level in range(levels):
            near = max(before[level + 1], before[level + 3]) - bend
            far = max(before[level], before[level + 4]) - np.float32(4) * bend
            after[level + 2] = gain[level] + max(before[level + 2], near, far)
    level, totals = 0, best[count + 2 * lap]
    for other in range(len(totals)):
        if totals[other] > totals[level]:
            level = other
    for step in range(count + 2 * lap - 1, lap - 1, -1):
        if step < count + lap:
            path[step - lap] = level - 2 - _LEVELS
        came_from, value = level, best[step, level]
        for move in (-1, 1, -2, 2):
            if best[step, level + move] - bend * move * move > value:
                came_from, value = level + move, best[step, level + move] - bend * move * move
        level = came_from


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
    def uniform(cls, overall: Array | None, outlines: Outlines, cell_width: float) -> "Offset":
        step = round(cell_width)
        local = np.zeros((2, *(-(-size // step) for size in outlines.shape)))
        return cls(np.zeros(2) if overall is None else overall, local, step)

    @classmethod
    def learned(cls, drawn: Outlines, snapped: Outlines, trust: Array, width: float) -> "Offset":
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
        ridge_penalty = np.average((rest**2).mean(axis=0), weights=weight) / _LIKELY**2
        local = np.array([nearby(weight * axis) for axis in rest]) / (
            nearby(weight) + ridge_penalty + 1
        )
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


@kernel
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
