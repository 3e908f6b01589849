"""Where a layer's pixels lie in napari's world."""

from typing import TYPE_CHECKING

import numpy as np

from napari_iastaple.model.arrays import Array

if TYPE_CHECKING:
    from napari.layers import Layer


def plane_to_world(layer: "Layer") -> Array:
    """The 3 x 3 matrix from a layer's (row, column, 1) to the last two axes of the world."""
    corners = np.zeros((3, layer.ndim))
    corners[1, -2] = corners[2, -1] = 1
    origin, down, across = (np.array(layer.data_to_world(each)[-2:]) for each in corners)
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def transform(matrix: Array, points: Array) -> Array:
    """Apply a 3 x 3 matrix to (..., 2) points."""
    return np.asarray(points) @ matrix[:2, :2].T + matrix[:2, 2]
