"""Which cells lie under each outline, and which outlines are copies."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.parallel import in_pieces, kernel
from napari_iastaple.votes.polygons import Polygons


@dataclass(frozen=True, eq=False)
class Cover:
    """A sparse table of the pixels that polygons and cells share, in order of polygon."""

    polygon: Array
    cell: Array
    pixels: Array

    def iou(self, polygon_count: int, cell_area: Array) -> Array:
        """Intersection over union for each row, leaving walls out of both."""
        enclosed = np.bincount(self.polygon, self.pixels, polygon_count)
        return self.pixels / (enclosed[self.polygon] + cell_area[self.cell] - self.pixels)

    def best_iou(self, polygon_count: int, cell_area: Array) -> Array:
        """For each polygon, its IoU with the cell that it fits best."""
        best = np.zeros(polygon_count)
        np.maximum.at(best, self.polygon, self.iou(polygon_count, cell_area))
        return best


def cover(polygons: Polygons, cells: Labels) -> Cover:
    cells = np.ascontiguousarray(cells, np.int32)
    arguments = *polygons.spans, cells, int(cells.max(initial=0))
    parts = in_pieces(_cover, len(polygons), *arguments, size=4096)
    return Cover(*np.concatenate([np.zeros((0, 3), np.int32), *parts]).T.copy())


def copies(crowd: Crowd, polygons: Polygons) -> tuple[Array, Array]:
    """For each polygon, whether it repeats another worker's, and the first one like it."""
    original = originals(polygons)
    # Masks of a crisp image can agree pixel for pixel without any copying.
    drawn = np.array([not task.painted for task in crowd.tasks], np.bool_)[polygons.task]
    return (polygons.worker[original] != polygons.worker) & drawn, original


def originals(polygons: Polygons) -> Array:
    """For each polygon, the first one of the same shape in the same place; most often itself.

    Two people never click the same vertices, so a match is a copy or a preloaded outline.
    """
    x, y = polygons.centres.T.copy()
    order = np.lexsort((x, np.round(y / 8), np.diff(polygons.point_starts)))
    return _originals(order, x, polygons.points, polygons.point_starts)


@kernel
def _originals(order: Array, centre_x: Array, points: Array, starts: Array) -> Array:
    tolerance = 0.3  # Pixels; covers rounding by a platform that showed the tile enlarged.
    original = np.arange(len(order))
    leader = np.arange(len(order))
    for place in range(len(order)):
        own = order[place]
        corners = starts[own + 1] - starts[own]
        for earlier in range(place - 1, max(place - 64, -1), -1):
            other = order[earlier]
            if abs(centre_x[own] - centre_x[other]) > tolerance:
                break
            same = starts[other + 1] - starts[other] == corners
            for corner in range(corners if same else 0):
                first, second = points[starts[own] + corner], points[starts[other] + corner]
                if max(abs(first[0] - second[0]), abs(first[1] - second[1])) > tolerance:
                    same = False
                    break
            if same:
                leader[own] = leader[other]
                original[leader[own]] = min(original[leader[own]], own)
                break
    return original[leader]


@kernel
def _cover(
    first: int, last: int, starts: Array, spans: Array, cells: Labels, highest: int
) -> Array:
    rows, total = np.empty((8 * (last - first), 3), np.int32), 0
    shared, seen = np.zeros(highest + 1, np.int32), np.empty(highest + 1, np.int32)
    for polygon in range(first, last):
        count = 0
        for span in range(starts[polygon], starts[polygon + 1]):
            line, column, stop = cells[spans[span, 0]], spans[span, 1], spans[span, 2]
            while column < stop:
                cell, start = line[column], column
                while column < stop and line[column] == cell:
                    column += 1
                if cell > 0:
                    seen[count] = cell
                    count += shared[cell] == 0
                    shared[cell] += column - start
        if total + count > len(rows):
            rows = np.concatenate((rows, np.empty((len(rows) + count, 3), np.int32)))
        for cell in seen[:count]:
            rows[total, 0], rows[total, 1], rows[total, 2] = polygon, cell, shared[cell]
            shared[cell] = 0
            total += 1
    return rows[:total]
