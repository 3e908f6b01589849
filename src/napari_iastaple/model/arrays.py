"""Names for the kinds of array in use, and rectangular windows into them.

Images are indexed (row, column), and volumes (slice, row, column). A window has a `slice` for each.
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
Window = tuple[slice, ...]


def as_slices(array: Array) -> Array:
    """A view in which an image is a volume of one slice."""
    return array[(np.newaxis,) * (3 - array.ndim)]


def corner(window: Window) -> Array:
    return np.array([side.start for side in window])


def widened(window: Window, margin: int, shape: Shape) -> Window:
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, size))
        for side, size in zip(window, shape, strict=True)
    )


def moved(box: Window, window: Window) -> Window:
    """A box within a window, as a box within the image."""
    return tuple(
        slice(inner.start + outer.start, inner.stop + outer.start)
        for inner, outer in zip(box, window, strict=True)
    )


def spanning(*windows: Window) -> Window:
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*windows, strict=True)
    )


def box_of_points(points: Array) -> Window:
    """The box around whole-numbered points, which have a column for each axis."""
    return tuple(map(slice, points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()))


def box_of(mask: Mask) -> Window | None:
    used = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    if not len(used):
        return None
    side = slice(int(used[0]), int(used[-1]) + 1)
    return (
        (side,) if mask.ndim == 1 else (side, *(box_of(np.asarray(mask[side].any(axis=0))) or ()))
    )
