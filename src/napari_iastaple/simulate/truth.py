"""A reference as a simulated worker sees it: cells as polygons, and their neighbours."""

from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage as ndi
from shapely import Polygon
from skimage.measure import find_contours

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.crowd import Tile
from napari_iastaple.errors import InputError


class Truth:
    """The cells of a reference, which one-pixel walls part. They are numbered from 0 here."""

    def __init__(self, reference: Labels) -> None:
        ids = np.union1d(reference, 0)
        if len(ids) < 2:
            raise InputError("The reference holds no cells, so there is nothing to outline.")
        self.labels = np.searchsorted(ids, reference)
        self.shape = reference.shape[0], reference.shape[1]
        self._windows = ndi.find_objects(self.labels)
        self._boxes = np.array([(c.start, r.start, c.stop, r.stop) for r, c in self._windows])
        self._polygons: dict[int, Polygon] = {}
        self.cell_width = float(np.sqrt(np.median(np.bincount(self.labels.ravel())[1:])) + 1)

    @cached_property
    def tissue(self) -> Mask:
        """The cells and the walls around them."""
        return ndi.maximum_filter(self.labels > 0, 3)

    def visible_in(self, tile: Tile) -> Array:
        """The cells that the tile's edge does not cut."""
        start, stop = (tile.x, tile.y), (tile.x + tile.width, tile.y + tile.height)
        return np.flatnonzero(((self._boxes[:, :2] > start) & (self._boxes[:, 2:] < stop)).all(1))

    def cell_at(self, x: float, y: float) -> int | None:
        row, column = int(y), int(x)
        near = self.labels[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        return int(label) - 1 if (label := self.labels[row, column] or near.max()) else None

    def polygon(self, cell: int) -> Polygon:
        """The line along the middle of the cell's walls."""
        if cell not in self._polygons:
            inside = np.pad(self.labels[self._windows[cell]] == cell + 1, 1)
            ring = max(find_contours(inside, 0.5), key=len)[:, ::-1] + self._boxes[cell, :2] - 0.5
            self._polygons[cell] = shapely.simplify(Polygon(ring), 0.4).buffer(0.45, quad_segs=1)
        return self._polygons[cell]

    def neighbours(self, cell: int) -> Array:
        left, top, right, bottom = self._boxes[cell]
        near = self.labels[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
        touched = np.bincount(near[ndi.binary_dilation(near == cell + 1, iterations=2)])
        touched[[0, cell + 1]] = 0
        return np.flatnonzero(touched > 2) - 1
