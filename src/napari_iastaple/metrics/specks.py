"""The clean-up that anyone would give STAPLE's result, which makes it a fair baseline."""

import numpy as np
from scipy import ndimage

from napari_iastaple.cells.mesh import fill_walls, measure, part_cells
from napari_iastaple.metrics.layout import Segmentation
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.parameters import Target

SPECK_SHARE = 0.1


def without_specks(cells: Labels, target: Target, cell_width: float) -> Labels:
    """Remove what is under a tenth of a typical cell's area. Packed cells close the gaps."""
    shapes = measure(cells)
    specks = shapes.ids[shapes.area < SPECK_SHARE * np.pi * cell_width**2 / 4]
    kept = np.where(np.isin(cells, specks), 0, cells)
    if target == "objects" or not specks.size:
        return kept
    # The reach keeps a speck in an unanswered area from going to a cell far away.
    grown = part_cells(fill_walls(kept, cell_width / 2))
    freed = ndimage.maximum_filter(kept != cells, 3) & Segmentation(cells).extent
    return part_cells(np.where(freed, grown, kept))
