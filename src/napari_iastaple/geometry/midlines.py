"""Outlines that run midway between each cell and whatever lies across its wall."""

import numpy as np
import shapely
from scipy import ndimage
from skimage.measure import find_contours

from napari_iastaple.arrays import Array, Labels

_TOLERANCE = 0.3


def trace_midlines(cells: Labels) -> list[Array]:
    """One (n, 2) ring of (x, y) for each positive label. Walls are 0; negative is no cell.

    The ring of a cell that the image cuts closes outside the image, since the cut is no wall.
    """
    boxes = ndimage.find_objects(np.maximum(cells, 0))
    rings = (_midline(cells, cell, box) for cell, box in enumerate(boxes, 1) if box)
    return [ring for ring in rings if len(ring) >= 3]


def _midline(cells: Labels, cell: int, box: tuple[slice, slice]) -> Array:
    rows, columns = box
    size = max(rows.stop - rows.start, columns.stop - columns.start)
    margin = min(4 + size // 2, 66)
    top, left = max(rows.start - margin, 0), max(columns.start - margin, 0)
    window = cells[top : rows.stop + margin, left : columns.stop + margin]
    own = window == cell
    from_own = ndimage.distance_transform_edt(~own)
    others = ((window != 0) & ~own) | (from_own >= margin)
    if not others.any():
        return np.empty((0, 2))
    lead = ndimage.distance_transform_edt(~others) - from_own
    # Repeating the border carries walls straight out of the image, where the ring closes.
    overhang = max(4, min(size // 4, 32))
    field = np.pad(np.pad(lead, overhang, "edge"), 1, constant_values=-1)
    # A contour through pixel centres could touch itself, so it passes just inside them.
    contour = max(find_contours(field, 1e-6), key=lambda line: np.ptp(line, axis=0).prod())
    ring = contour[:, ::-1] + (left - overhang - 0.5, top - overhang - 0.5)
    return shapely.get_coordinates(shapely.simplify(shapely.linearrings(ring), _TOLERANCE))[:-1]
