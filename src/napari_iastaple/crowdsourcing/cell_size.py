"""A first guess at the size of the cells, made before anyone has outlined one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import local_minima, reconstruction
from skimage.segmentation import watershed
from skimage.transform import rescale

from napari_iastaple.arrays import Array

_WIDTHS = 8 * 2 ** (np.arange(11) / 2)
_WORKING_WIDTH = 16
_WINDOW_IN_CELLS = 24
_BASIN_DEPTH = 0.75


@dataclass(frozen=True)
class Guess:
    cell_width: float
    dark: bool
    """The membranes are darker than the cells."""


def guess_cells(gray: Array) -> Guess:
    """Measure the image's basins at many scales, and believe the one where their size holds still.

    Finer scales see basins in the noise, and coarser ones run cells together.
    """
    found = [_measure_basins(gray, width) for width in _WIDTHS if width <= min(gray.shape) / 2]
    if len(found) < 2:
        return Guess(max(2.0, min(gray.shape) / 4), dark=False)
    steadiest = int(np.argmin(np.abs(np.diff(np.log([guess.cell_width for guess in found])))))
    return found[steadiest]


def _measure_basins(gray: Array, width: float) -> Guess:
    reach = round(_WINDOW_IN_CELLS * width / 2)
    middle = gray[tuple(slice(max(side // 2 - reach, 0), side // 2 + reach) for side in gray.shape)]
    factor = min(1, _WORKING_WIDTH / width)
    small, scale = rescale(middle.astype(np.float32), factor, anti_aliasing=True), width * factor
    ridges = ndi.gaussian_filter(small, scale / 14) - ndi.gaussian_filter(small, scale / 2)
    ridges /= np.sqrt(ndi.gaussian_filter(ridges**2, scale)) + 1e-30
    # Membranes are the rare extreme, so they give the skew its sign.
    dark = bool((ridges**3).mean() < 0)
    ridges *= -1 if dark else 1
    floors = local_minima(reconstruction(ridges + _BASIN_DEPTH, ridges, "erosion"))
    basins = watershed(ridges, ndi.label(floors)[0])
    # The basin under a typical pixel: tiles must hold the large cells, however many are small.
    area = np.median(np.bincount(basins.ravel())[basins])
    return Guess(round(float(np.sqrt(area) / factor), 1), dark)
