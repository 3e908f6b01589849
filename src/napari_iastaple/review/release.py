"""Showing corrections, and letting go of them."""

from collections.abc import Collection

import numpy as np
from scipy import ndimage

from napari_iastaple.model.arrays import Array, Labels, Mask, Window
from napari_iastaple.model.windows import box_of_points
from napari_iastaple.review.corrections import erased_area
from napari_iastaple.review.patches import Patch, among, enclose, grown, ids_in

ACCEPTED, EDITED, DELETED = 1, 2, 3


def correction_map(
    fused: Labels,
    cells: Labels,
    edited: Collection[int],
    accepted: Collection[int],
    erased: Mask | None,
) -> Array:
    """uint8: ACCEPTED, EDITED, DELETED or 0 for each pixel of these arrays."""
    kinds = np.zeros(cells.shape, np.uint8)
    kinds[among(cells, accepted)] = ACCEPTED
    kinds[among(cells, edited)] = EDITED
    kinds[erased_area(fused, cells, kinds != 0, erased)] = DELETED
    return kinds


def revert(fused: Labels, cells: Labels, pixel: tuple[int, int]) -> Patch:
    """Put the cell at a pixel back as it was fused, and with it those that are in its way."""
    window: Window = box_of_points(np.array([pixel]))
    ours, theirs = ids_in(cells[window]), ids_in(fused[window])
    while True:
        window = enclose(fused, theirs, enclose(cells, ours, window, margin=0), margin=2)
        now, then = cells[window], fused[window]
        area = among(now, ours) | among(then, theirs)
        differing = grown(area) & (now != then)
        wider = ours | ids_in(now[differing]), theirs | ids_in(then[differing])
        # An id names one cell, before and after.
        shared = wider[0] | wider[1]
        wider = shared & ids_in(now), shared & ids_in(then)
        if wider == (ours, theirs):
            return Patch(window, np.where(area, then, now))
        ours, theirs = wider


def without_area(erased: Mask, pixel: tuple[int, int]) -> Mask | None:
    """The deleted areas less the one at a pixel, or None if no other is left."""
    areas, _ = ndimage.label(erased)
    rest = erased & (areas != areas[pixel])
    return rest if rest.any() else None
