"""Names for the kinds of array in use, and rectangular windows into them.

Images are indexed (row, column). A window is a pair of slices.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Labels = NDArray[np.int32]
Shape = tuple[int, ...]
"""(height, width), or for a volume (depth, height, width)."""
Spacing = tuple[float, ...]
"""The distance between pixels along each axis of space, in array order and in micrometres."""
Window = tuple[slice, slice]


def corner(window: Window) -> Array:
    return np.array([window[0].start, window[1].start])


def widened(window: Window, margin: int, shape: Shape) -> Window:
    rows, columns = (
        slice(max(side.start - margin, 0), min(side.stop + margin, size))
        for side, size in zip(window, shape, strict=True)
    )
    return rows, columns


def moved(box: Window, window: Window) -> Window:
    """A box within a window, as a box within the image."""
    top, left = window[0].start, window[1].start
    return (
        slice(box[0].start + top, box[0].stop + top),
        slice(box[1].start + left, box[1].stop + left),
    )


def spanning(*windows: Window) -> Window:
    rows, columns = (
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*windows, strict=True)
    )
    return rows, columns


def box_of_points(points: Array) -> Window:
    """The box around (n, 2) whole-numbered rows and columns."""
    (top, left), (bottom, right) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return slice(top, bottom + 1), slice(left, right + 1)


def box_of(mask: Mask) -> Window | None:
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return box_of_points(np.array([[rows[0], columns[0]], [rows[-1], columns[-1]]]))
