"""Finds the empty background beyond the tissue.

Workers never outline background, so the network has not seen any, and reads membranes into its
noise. Background gives itself away by being both fainter than the outlined tissue and harder for
the network to make up its mind about, over an area of many cells.
"""

import numpy as np

from napari_iastaple.cells.regions import components
from napari_iastaple.fusion.grid import enlarge, shrink
from napari_iastaple.fusion.plus.filters import blur, local_mean
from napari_iastaple.model.arrays import Array, Mask

_INDECISION_WEIGHT = 4.0
_LEAST_STRANGENESS = 1.6
_LEAST_INDECISION = 0.42
"""The share of the variance that the network leaves open; a dim but clear mesh stays below it."""
_FEWEST_CELLS = 15


def empty_space(gray: Array, chance: Array, outlined: Mask, cell_width: float) -> Mask:
    """Where there is no tissue, given the network's chance of membrane."""
    step = max(1, round(cell_width / 4))
    width = cell_width / step

    def around(values: Array) -> Array:
        return blur(shrink(values, step), 0.7 * width)

    detail = blur(gray, 1.0) - local_mean(gray, 0.3 * cell_width)
    detail /= abs(detail).max() or 1
    faintness = -np.log(around(detail * detail) + 1e-12) / 2
    share = around(chance).clip(1e-4, 1 - 1e-4)
    indecision = around(chance * (1 - chance)) / (share * (1 - share))
    strangeness = faintness + _INDECISION_WEIGHT * indecision

    drawn_on = shrink(outlined, step) > 0.5
    tissue = drawn_on if drawn_on.any() else strangeness <= np.quantile(strangeness, 0.1) + 0.7
    usual, rare = np.quantile(strangeness[tissue], [0.5, 0.97])
    undecided = indecision > max(np.median(indecision[tissue]) + 0.1, _LEAST_INDECISION)
    strange = strangeness > max(usual + _LEAST_STRANGENESS, rare)
    zones = components(strange & undecided & ~drawn_on)
    large = np.bincount(zones.reshape(-1)) > _FEWEST_CELLS * width**2
    large[0] = False
    if not large.any():
        return np.zeros(gray.shape, np.bool_)
    # This closes the holes that chance leaves, and wins back some of what the tissue's blur hid.
    empty = (blur(large[zones], 0.5 * width) > 0.25) & ~drawn_on
    return enlarge(empty, step, gray.shape) > 0.5
