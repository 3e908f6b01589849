"""Where a layer's pixels lie in napari's world."""

from collections.abc import Sequence
from math import isclose
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_iastaple.arrays import Array

if TYPE_CHECKING:
    from napari.layers import Layer

_ELLIPSE_VERTICES = 48


def plane_to_world(layer: "Layer") -> Array:
    """The 3 x 3 matrix from a layer's (row, column, 1) to the last two axes of the world."""
    corners = np.zeros((3, layer.ndim))
    corners[1, -2] = corners[2, -1] = 1
    origin, down, across = (np.array(layer.data_to_world(each)[-2:]) for each in corners)
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def transform(matrix: Array, points: Array) -> Array:
    """Apply a 3 x 3 matrix to (..., 2) points."""
    return np.asarray(points) @ matrix[:2, :2].T + matrix[:2, 2]


def ring_of(kind: str, vertices: Array) -> Array:
    """The (row, column) vertices of one of a Shapes layer's shapes, as a polygon."""
    points = vertices[:, -2:].astype(float)
    if kind != "ellipse":
        return points
    # napari keeps an ellipse as the four corners of its box, which may be turned.
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)[:, None]
    first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
    return points.mean(axis=0) + np.cos(angles) * first + np.sin(angles) * second


def full_size(layer: "Layer") -> Any:
    """A layer's data at its finest scale."""
    return layer.data[0] if layer.multiscale else layer.data


def pixel_size(scale: Sequence[float], units: Sequence[Any]) -> float | None:
    """A layer's scale in micrometres, if its pixels are square and its unit is a length."""
    sizes = [
        (abs(step) * unit).to("micrometer").magnitude
        for step, unit in zip(scale[-2:], units[-2:], strict=False)
        if unit.is_compatible_with("micrometer")
    ]
    square = len(sizes) == 2 and isclose(sizes[0], sizes[1], rel_tol=1e-3)
    return float(sizes[1]) if square else None
