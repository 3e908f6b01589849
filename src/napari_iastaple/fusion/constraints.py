"""Makes a result obey the user: corrected cells, deleted ones, the tissue mask and earlier ids."""

import numpy as np

from napari_iastaple.cells.mesh import draw_membranes, overlaps
from napari_iastaple.cells.regions import BARRED, flood, pieces
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.parameters import Target
from napari_iastaple.model.result import Corrections


def known_labels(
    corrections: Corrections | None, shape: Shape, target: Target, membrane_width: float
) -> Array:
    """int8: 1 where corrections fix membrane or foreground, -1 for the other label, else 0."""
    known = np.zeros(shape, np.int8)
    if corrections is not None:
        locked = corrections.cells > 0
        if target == "cells":
            known[locked] = -1
            known[draw_membranes(corrections.cells, membrane_width)] = 1
        else:
            known[_beside(locked) | corrections.erased] = -1
            known[locked] = 1
    return known


def make_room(
    cells: Labels, corrections: Corrections | None, tissue: Mask | None, packed: bool
) -> Labels:
    """Clear the pixels that no fused cell may have, and tidy the cells that this cuts."""
    barred = np.zeros(cells.shape, np.bool_) if tissue is None else ~tissue
    if corrections is not None:
        barred |= _beside(corrections.cells > 0) | corrections.erased
    if not barred.any():
        return cells
    parts = pieces(np.where(barred, 0, cells))
    part, whole, area = overlaps(parts, cells)
    full_area = np.bincount(whole, area)
    usual = np.median(full_area[1:][full_area[1:] > 0]) if whole.any() else 0
    sliver = (part > 0) & (area < full_area[whole] / 2) & (area < usual / 3)
    dropped = np.zeros(parts.max() + 1, np.bool_)
    dropped[part[sliver]] = True
    freed = dropped[parts]
    parts[freed] = 0
    if not packed:
        return parts
    # Neighbours take over the slivers and their walls, but not the space beyond the tissue.
    parts[barred | ((parts == 0) & ~_beside(freed))] = BARRED
    return flood(parts, np.zeros(cells.shape, np.uint8))


def number_cells(cells: Labels, previous: Labels | None, corrections: Corrections | None) -> Labels:
    """Keep the id of each cell that stays, give the rest new ids, and add the corrected cells."""
    present = np.bincount(cells.reshape(-1), minlength=1) > 0
    present[0] = False
    ids, highest = np.zeros(len(present), np.int32), 0
    if previous is not None:
        new, old, shared = overlaps(cells, previous)
        union = np.bincount(new, shared)[new] + np.bincount(old, shared)[old] - shared
        stays = (new > 0) & (shared > union / 2)
        ids[new[stays]], highest = old[stays], int(old.max())
    if corrections is not None:
        ids[np.isin(ids, corrections.cells[corrections.cells > 0])] = 0
        highest = max(highest, int(corrections.cells.max()))
    fresh = present & (ids == 0)
    ids[fresh] = highest + 1 + np.arange(fresh.sum())
    numbered = ids[cells]
    if corrections is not None:
        np.copyto(numbered, corrections.cells, where=corrections.cells > 0)
    return numbered


def _beside(mask: Mask) -> Mask:
    """The mask and its 4-neighbours."""
    grown = mask.copy()
    grown[1:] |= mask[:-1]
    grown[:-1] |= mask[1:]
    grown[:, 1:] |= mask[:, :-1]
    grown[:, :-1] |= mask[:, 1:]
    return grown
