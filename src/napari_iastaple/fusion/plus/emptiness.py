"""Finds the empty background beyond the tissue.

Workers never outline background, so the network has not seen any, and reads membranes into its
noise. Membranes are thin lines, which skew an image's detail to one side however dim they are.
Noise does not. So background is a wide area that is fainter than the outlined tissue, and unskewed.
"""

import numpy as np

from napari_iastaple.cells.regions import components
from napari_iastaple.fusion.grid import enlarge, shrink
from napari_iastaple.fusion.plus.filters import blur, local_mean
from napari_iastaple.model.arrays import Array, Mask

_FAINT, _BLANK = 0.5, 0.06
"""Shares of the tissue's contrast: too little for unskewed detail, and too little for any."""
_LEAST_SKEW = 0.3
"""As a share of the tissue's skew, which must itself be above this to say anything."""
_FEWEST_CELLS = 12


def empty_space(gray: Array, outlined: Mask, cell_width: float) -> Mask:
    step = max(1, round(cell_width / 4))
    width = cell_width / step
    detail = blur(gray, 1.0) - local_mean(gray, 0.3 * cell_width)
    detail /= abs(detail).max() or 1
    squares = detail * detail
    contrast = np.sqrt(blur(shrink(squares, step), 0.7 * width) + 1e-12)
    skew = blur(shrink(squares * detail, step) / contrast**3, width)

    drawn_on = shrink(outlined, step) > 0.5
    tissue = drawn_on if drawn_on.any() else contrast > np.quantile(contrast, 0.9) / 2
    contrast /= np.median(contrast[tissue])
    strange, usual_skew = contrast < _BLANK, np.median(skew[tissue])
    if abs(usual_skew) > _LEAST_SKEW:
        strange |= (contrast < _FAINT) & (skew / usual_skew < _LEAST_SKEW)
    zones = components(strange & ~drawn_on)
    large = np.bincount(zones.reshape(-1)) > _FEWEST_CELLS * width**2
    large[0] = False
    if not large.any():
        return np.zeros(gray.shape, np.bool_)
    # This closes the holes that chance leaves, and wins back some of what the tissue's blur hid.
    empty = (blur(large[zones], 0.5 * width) > 0.1) & ~drawn_on
    return enlarge(empty, step, gray.shape) > 0.5
