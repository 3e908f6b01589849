"""Gaussian smoothing."""

import numpy as np

from napari_iastaple.fusion.grid import enlarge, shrink
from napari_iastaple.model.arrays import Array
from napari_iastaple.parallel import in_pieces, vector_kernel


def blur(image: Array, sigma: float) -> Array:
    """A float32 Gaussian filter with mirrored edges; SciPy's takes ten times as long."""
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / sigma) ** 2)
    taps /= 2 * taps.sum() - taps[0]
    blurred = np.empty(image.shape, np.float32)
    source = np.ascontiguousarray(image, np.float32)
    in_pieces(_blur, len(image), source, taps.astype(np.float32), blurred)
    return blurred


def local_mean(image: Array, sigma: float) -> Array:
    """A wide blur, worked out on a coarser grid."""
    step = max(1, int(sigma / 2))
    return enlarge(blur(shrink(image, step), sigma / step), step, image.shape)


@vector_kernel
def _mirror(index: int, size: int) -> int:
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@vector_kernel
def _blur(top: int, bottom: int, image: Array, taps: Array, blurred: Array) -> None:
    (rows, columns), reach = image.shape, len(taps) - 1
    padded = np.empty(columns + 2 * reach, np.float32)
    middle = padded[reach:]
    for row in range(top, bottom):
        source, line = image[row], blurred[row]
        for column in range(columns):
            middle[column] = taps[0] * source[column]
        for tap in range(1, reach + 1):
            above, below = image[_mirror(row - tap, rows)], image[_mirror(row + tap, rows)]
            weight = taps[tap]
            for column in range(columns):
                middle[column] += weight * (above[column] + below[column])
        for tap in range(reach):
            padded[reach - 1 - tap] = middle[_mirror(-1 - tap, columns)]
            middle[columns + tap] = middle[_mirror(columns + tap, columns)]
        for column in range(columns):
            line[column] = taps[0] * middle[column]
        for tap in range(1, reach + 1):
            before, after, weight = padded[reach - tap :], padded[reach + tap :], taps[tap]
            for column in range(columns):
                line[column] += weight * (before[column] + after[column])
