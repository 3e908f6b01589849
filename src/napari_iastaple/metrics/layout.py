"""How the cells of a label image lie: packed behind walls, or apart on a background."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_iastaple.cells.mesh import measure, wall_pixels
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.parameters import Target

# A gap is a wall if it is narrower than this share of a typical cell.
WIDEST_WALL = 0.4


class Segmentation:
    """A label image, with what is worked out once however often it is compared."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.whole = measure(labels)
        scans = zip(_scan(labels), _scan(labels.T), strict=True)
        chords, gaps, margins = map(np.concatenate, scans)
        widest = max(2.0, WIDEST_WALL * float(np.median(chords))) if chords.size else 0
        narrow = gaps[gaps <= widest]
        open_edges = np.count_nonzero(gaps > widest) + np.count_nonzero(margins > widest)
        self.packed = bool(narrow.size > open_edges or labels.all())
        """Most of the cells' edges face another cell, across a wall at most."""
        walls = narrow[narrow > 0]
        self.wall = int(np.median(walls)) if walls.size > narrow.size / 10 else 0
        """The usual width of a wall in pixels; 0 where cells touch."""

    @cached_property
    def extent(self) -> Mask:
        """The cells with their walls, which is where a partial reference of cells applies."""
        size = 2 * self.wall + 1
        too_wide = ndimage.minimum_filter(self.labels == 0, size, mode="constant")
        covered = ~ndimage.maximum_filter(too_wide, size, mode="constant")
        return covered | wall_pixels(self.labels) if self.wall else covered


def guess_target(result: Segmentation, reference: Segmentation) -> Target:
    """Tell packed cells from separate objects."""
    # A few cells picked here and there are still a reference for a whole mesh.
    mesh = result.packed and len(result.whole.ids) > 1
    picked = mesh and result.whole.area.sum() > 2 * reference.whole.area.sum() > 0
    return "cells" if reference.packed or picked else "objects"


def _scan(labels: Labels) -> tuple[Array, Array, Array]:
    """Along the rows: the lengths of cells, of gaps between two cells, and of closing margins."""
    flat = np.pad(labels, ((0, 0), (0, 1)), constant_values=-1).ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    values, lengths = np.r_[flat[starts], -1], np.diff(starts, append=flat.size)
    cells = np.flatnonzero(values > 0)
    touching = np.zeros(np.count_nonzero(values[cells + 1] > 0), lengths.dtype)
    zeros = cells[values[cells + 1] == 0] + 1
    beyond = values[zeros + 1]
    between = zeros[(beyond > 0) & (beyond != values[zeros - 1])]
    return lengths[cells], np.r_[touching, lengths[between]], lengths[zeros[beyond < 0]]
