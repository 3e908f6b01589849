"""The areas and perimeters of labels. Packed cells reach to the middle of their walls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_iastaple.geometry.labels import measure
from napari_iastaple.geometry.trace import trace_rings
from napari_iastaple.model.arrays import Array, Labels, Mask, Spacing
from napari_iastaple.runtime.parallel import in_pieces, kernel, subroutine

_WALL = -1
_MARGIN = 2

_SMOOTHING = 1.3
"""In points of a contour. It is the least that takes the pixels' staircase out of a slope."""


@dataclass(frozen=True, eq=False)
class Contours:
    """Closed lines round all cells and their holes, one after the other."""

    points: Array
    """(n, 2) as (row, column): the centres of wall pixels, and elsewhere of pixel edges."""
    pixels: Array
    """The flat index of each point's wall pixel, or else of the cell's. -1 at the image's edge."""
    ends: Array
    """Where each contour's points end."""
    cells: Array
    """Each contour's cell, as an index into `Extents.ids`."""


class Extents:
    """Each cell with its share of the walls round it, in rising order of id.

    With `rim`, each cell has a wall all round, as packed cells do. Without it there are no walls,
    and an object is its own pixels.
    """

    def __init__(self, labels: Labels, *, rim: bool) -> None:
        self.labels = np.ascontiguousarray(labels, dtype=np.int32)
        self.own = measure(self.labels)
        """The cells without their walls."""
        self.ids, self._rim = self.own.ids, rim
        self._walls = np.zeros(labels.shape, np.bool_)
        if rim:
            in_pieces(_find_shared_pixels, len(labels), np.pad(self.labels, _MARGIN), self._walls)
        shared = sum(self._by_band(self._shared_area))
        self.area = (self.own.area + shared).astype(float).round(3)
        """In pixels."""

    def _by_band(self, reduce: Callable[[Array], Array]) -> list[Array]:
        """Of each band's rows of a cell's id, a share of a wall pixel, and its row and column."""
        if not self._rim:
            return []
        marked = np.pad(self.labels, 1, mode="edge")
        np.copyto(marked, _WALL, where=np.pad(self._walls, 1, mode="edge"))
        return in_pieces(lambda top, end: reduce(_share_walls(top, end, marked)), len(self.labels))

    def _shared_area(self, shares: Array) -> Array:
        return np.bincount(self._sharers(shares), shares[:, 1], len(self.ids))

    def _sharers(self, shares: Array) -> Array:
        return np.searchsorted(self.ids, shares[:, 0].astype(np.int32))

    def covariance(self) -> Array:
        """(n, 2, 2): the second central moments of each area, over (row, column)."""
        products = _own_products(self.labels, self.ids, self.own.centroid)
        shares = np.concatenate([np.zeros((0, 4)), *self._by_band(np.asarray)])
        sharers = self._sharers(shares)

        def summed(values: Array) -> Array:
            return np.bincount(sharers, shares[:, 1] * values, len(self.ids))

        offsets = shares[:, 2:] - self.own.centroid[sharers]
        shift = [summed(offset) / self.area for offset in offsets.T]
        for i, j in np.ndindex(2, 2):
            products[:, i, j] += summed(offsets[:, i] * offsets[:, j] + (i == j) / 24)
            products[:, i, j] = products[:, i, j] / self.area - shift[i] * shift[j]
        return products

    def contours(self) -> Contours:
        corners, ends, owners = trace_rings(self.labels, diagonally=not self._rim)
        found = _follow_walls(corners, ends, np.pad(self._walls, 1))
        return Contours(*found, np.searchsorted(self.ids, owners[:, 0]))

    def perimeter(self, contours: Contours, spacing: Spacing = (1.0, 1.0)) -> Array:
        lengths = _lengths(contours.points * spacing, contours.ends)
        return np.bincount(contours.cells, lengths, len(self.ids))


@kernel
def _find_shared_pixels(top: int, bottom: int, padded: Labels, walls: Mask) -> None:
    for row in range(top + _MARGIN, bottom + _MARGIN):
        line, start = walls[row - _MARGIN], _MARGIN - 1
        above, here, below = padded[row - 1, start:], padded[row, start:], padded[row + 1, start:]
        # A quick look that rules out the cells and the open background.
        for column in range(len(line)):
            near = 0
            for step in range(3):
                near |= above[column + step] | here[column + step] | below[column + step]
            line[column] = (here[column + 1] == 0) & (near != 0)
        for column in range(len(line)):
            if line[column]:
                line[column] = _is_wall(padded, row, column + _MARGIN)


@subroutine
def _is_wall(labels: Labels, row: int, column: int) -> bool:
    first, several, beside, corner = 0, False, False, False
    for down in range(-1, 2):
        for right in range(-1, 2):
            cell = labels[row + down, column + right]
            if cell != 0:
                several |= (first != 0) & (cell != first)
                first = cell
                beside |= down * right == 0
                # Two straight walls meet here. On a slope, the cell would cut one of them short.
                below, ahead = labels[row + 2 * down, column], labels[row, column + 2 * right]
                corner |= (below != cell) & (ahead != cell)
    return beside or corner or several


@kernel
def _share_walls(top: int, bottom: int, marked: Labels) -> Array:
    """Give each eighth of a wall pixel to what lies nearest: rows of cell, share, row and column.

    Eighths that are near nothing but wall go to the others' owners, so that no area is lost.
    """
    height, width = marked.shape[0] - 2, marked.shape[1] - 2
    walls = 0
    for row in range(top + 1, bottom + 1):
        for column in range(marked.shape[1]):
            walls += marked[row, column] == _WALL
    found = np.zeros((4 * walls, 4))
    total = 0
    for row in range(top + 1, bottom + 1):
        for column in range(1, width + 1):
            if marked[row, column] != _WALL:
                continue
            start, claimed = total, 0
            for down in (-1, 1):
                for right in (-1, 1):
                    sides = marked[row + down, column], marked[row, column + right]
                    inside = 0 < row + down <= height and 0 < column + right <= width
                    for side in range(2):
                        owner = sides[side] if sides[side] != _WALL else sides[1 - side]
                        if owner == _WALL:
                            owner = marked[row + down, column + right]
                        claimed += owner != _WALL or not inside
                        if owner <= 0:
                            continue
                        share = start
                        while share < total and found[share, 0] != owner:
                            share += 1
                        if share == total:
                            found[share, 0], total = owner, total + 1
                        found[share, 1] += 1
                        found[share, 2] += row - 1 + down / 4
                        found[share, 3] += column - 1 + right / 4
            for share in range(start, total):
                found[share, 2] /= found[share, 1]
                found[share, 3] /= found[share, 1]
                found[share, 1] /= claimed
    return found[:total].copy()


@kernel
def _own_products(labels: Labels, ids: Array, centroid: Array) -> Array:
    """Sums of the products of offsets from the centroid, with each pixel as a unit square."""
    sums = np.zeros((len(ids), 2, 2))
    last = index = 0
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            cell = labels[row, column]
            if cell > 0:
                if cell != last:
                    last, index = cell, np.searchsorted(ids, cell)
                down, right = row - centroid[index, 0], column - centroid[index, 1]
                sums[index, 0, 0] += down * down + 1 / 12
                sums[index, 1, 1] += right * right + 1 / 12
                sums[index, 0, 1] += down * right
                sums[index, 1, 0] += down * right
    return sums


@kernel
def _follow_walls(corners: Array, ends: Array, walls: Mask) -> tuple[Array, Array, Array]:
    """Move rings along pixel edges out to the middle of the walls. `walls` is padded by one."""
    height, width = walls.shape[0] - 2, walls.shape[1] - 2
    size, start = len(corners), 0
    for end in ends:
        for at in range(start, end):
            before = at - 1 if at > start else end - 1
            size += abs(corners[at, 0] - corners[before, 0])
            size += abs(corners[at, 1] - corners[before, 1])
        start = end
    points, pixels = np.empty((size, 2)), np.empty(size, np.int64)
    point_ends = np.empty(len(ends), np.int64)
    total = start = 0
    for ring, end in enumerate(ends):
        for at in range(start, end):
            before = at - 1 if at > start else end - 1
            after = at + 1 if at + 1 < end else start
            x, y = np.int64(corners[before, 0]), np.int64(corners[before, 1])
            dx, dy = np.sign(corners[at, 0] - x), np.sign(corners[at, 1] - y)
            steps = abs(corners[at, 0] - x) + abs(corners[at, 1] - y)
            turn = dx * (corners[after, 1] - corners[at, 1])
            turn -= dy * (corners[after, 0] - corners[at, 0])
            # The cell lies on the right. One more step reaches the pixel off a convex corner.
            for step in range(steps + (turn > 0)):
                row = y + step * dy + (dy - dx - 1) // 2
                column = x + step * dx + (dx + dy - 1) // 2
                if walls[row + 1, column + 1]:
                    points[total, 0], points[total, 1] = row, column
                    pixels[total] = row * width + column
                elif step < steps:
                    points[total, 0], points[total, 1] = row + dx / 2, column - dy / 2
                    inside = 0 <= row < height and 0 <= column < width
                    pixels[total] = (row + dx) * width + column - dy if inside else -1
                else:
                    continue
                total += 1
        point_ends[ring], start = total, end
    return points[:total], pixels[:total], point_ends


@kernel
def _lengths(points: Array, ends: Array) -> Array:
    """The length of each closed line, without the pixels' staircase but with its true corners.

    Smoothing removes the staircase, and cuts off each corner in proportion to its width. So the
    lengths at two widths are extrapolated to a width of 0.
    """
    lengths, start = np.empty(len(ends)), 0
    for ring, end in enumerate(ends):
        line = points[start:end]
        # A long line can bear more smoothing, and a very short one would collapse.
        width = min(max(_SMOOTHING, np.sqrt(len(line)) / 8), len(line) / 24, 2 * _SMOOTHING)
        length = 2 * _smoothed_length(line, width) - _smoothed_length(line, 2 * width)
        staircase = 0.0
        for at in range(len(line)):
            staircase += abs(line[at, 0] - line[at - 1, 0]) + abs(line[at, 1] - line[at - 1, 1])
        lengths[ring], start = min(length, staircase), end
    return lengths


@subroutine
def _smoothed_length(line: Array, width: float) -> float:
    count, reach = len(line), int(3.5 * width) + 1
    weights = np.empty(2 * reach + 1)
    for tap in range(len(weights)):
        weights[tap] = np.exp(-0.5 * ((tap - reach) / width) ** 2)
    length = 0.0
    for at in range(count):
        down = right = 0.0
        here = (at - reach) % count
        for weight in weights:
            down += weight * (line[here, 0] - line[here - 1, 0])
            right += weight * (line[here, 1] - line[here - 1, 1])
            here = here + 1 if here + 1 < count else 0
        length += np.sqrt(down * down + right * right)
    # Smoothing also shrinks a circle, by the square of this exponential, which extrapolation would
    # overdo. Undoing half of it shares the small error between round and angular shapes.
    return length / weights.sum() * np.exp((np.pi * width / count) ** 2)
