"""Lets the image decide on the disputed rim of an object that plainly stands out."""

import numpy as np

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.parallel import kernel

_OUTSIDE = 3
"""The surroundings are sampled this many pixels beyond the rim."""
_PLAIN = 0.25
"""A pixel with less than this share of its object's contrast is background."""
_STANDS_OUT = 1.5
"""The least contrast, in standard deviations of the surroundings."""
_STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0))


def trim_rims(cells: Labels, probability: Array, gray: Array, against: Array) -> None:
    """Clear, in place, each pixel of a rim that some left out and that looks like background.

    `against` counts the votes for background.
    """
    rim, sums = _survey(cells, gray, int(cells.max()) + 1, int(np.count_nonzero(cells)))
    inside, outside, square = (sums[:, [1, 3, 4]] / sums[:, [0, 2, 2]].clip(min=1)).T
    contrast, own = inside - outside, cells[*rim]
    plain = contrast**2 > _STANDS_OUT**2 * (square - outside**2)
    dim = (gray[*rim] - outside[own]) * contrast[own] < _PLAIN * contrast[own] ** 2
    gone = rim[:, dim & (plain & (sums[:, 2] > 0))[own] & (against[*rim] > 0)]
    cells[*gone], probability[*gone] = 0, 0.49


@kernel
def _survey(cells: Labels, gray: Array, size: int, area: int) -> tuple[Array, Array]:
    """The rims' rows and columns; by label, the sums of 1 and gray in, and 1, gray, gray² out."""
    rows, columns = cells.shape
    rim, sums, total = np.empty((2, area), np.int32), np.zeros((size, 5)), 0
    for row in range(_OUTSIDE, rows - _OUTSIDE):
        for column in range(_OUTSIDE, columns - _OUTSIDE):
            own = cells[row, column]
            if own:
                sums[own, 0] += 1
                sums[own, 1] += gray[row, column]
                exposed = False
                for down, right in _STEPS:
                    y, x = row + _OUTSIDE * down, column + _OUTSIDE * right
                    if not cells[row + down, column + right] and not cells[y, x]:
                        sums[own, 2] += 1
                        sums[own, 3] += gray[y, x]
                        sums[own, 4] += np.float64(gray[y, x]) ** 2
                        exposed = True
                if exposed:
                    rim[0, total], rim[1, total] = row, column
                    total += 1
    return rim[:, :total], sums
