"""Makes fused cells obey the user's corrections and tissue mask, and keep their earlier ids."""

import numpy as np

from napari_iastaple.geometry.labels import (
    BARRED,
    areas,
    draw_membranes,
    overlaps,
    pieces,
    relabel,
    watershed,
)
from napari_iastaple.model.arrays import Array, Labels, Mask, box_of, widened
from napari_iastaple.model.result import Corrections


def known_labels(corrections: Corrections, packed: bool, membrane_width: float) -> Array:
    """int8: 1 where corrections fix membrane or foreground, -1 for the other label, else 0."""
    known, locked = np.zeros(corrections.cells.shape, np.int8), corrections.cells > 0
    if packed:
        known[locked] = -1
        known[draw_membranes(corrections.cells, membrane_width)] = 1
    else:
        known[corrections.erased], known[locked] = -1, 1
    return known


def annotated_tissue(cells: Labels, tissue: Mask | None, annotated: Mask | None) -> Mask | None:
    """The tissue within what was `annotated`. A cell on its edge stays whole, or goes whole."""
    if annotated is None:
        return tissue
    area = areas(cells)
    stays = 2 * areas(cells * annotated, len(area)) >= area
    room = np.where(cells > 0, stays[cells], annotated)
    return room if tissue is None else room & tissue


def make_room(
    cells: Labels, corrections: Corrections | None, tissue: Mask | None, packed: bool
) -> Labels:
    """Clear the pixels that no fused cell may have, and tidy the cells that this cuts."""
    if tissue is None and corrections is None:
        return cells
    barred = np.zeros(cells.shape, np.bool_) if tissue is None else ~tissue
    if corrections is not None:
        locked = corrections.cells > 0
        barred |= (_beside(locked) if packed else locked) | corrections.erased
    if not barred.any():
        return cells
    parts = cells * ~barred
    if packed and cells.ndim == 2:
        # What is left of a packed cell on each side of a cut is a cell of its own.
        cut = (areas(cells * barred, cells.max() + 1) > 0)[parts] & (parts > 0)
        parts[cut] = cells.max() + pieces(parts * cut)[cut]
    part, whole, area = overlaps(parts, cells)
    full_area = np.bincount(whole, area)
    usual = np.median(full_area[1:][full_area[1:] > 0]) if whole.any() else 0
    sliver = (part > 0) & (area < full_area[whole] / 2) & (area < usual / 3)
    freed = np.isin(parts, part[sliver])
    parts[freed] = 0
    if packed and cells.ndim == 2 and (box := box_of(freed)):
        # Neighbours take over the slivers and their walls, but not the space beyond the tissue.
        window = widened(box, 2, cells.shape)
        seeds = parts[window]
        seeds[barred[window] | ((seeds == 0) & ~_beside(freed[window]))] = BARRED
        parts[window] = watershed(seeds, np.zeros(seeds.shape, np.uint8))
    return parts


def number_cells(cells: Labels, previous: Labels | None, corrections: Corrections | None) -> Labels:
    """The cells under their `final_ids`, and the corrected cells."""
    return with_corrected(relabel(cells, final_ids(cells, previous, corrections)), corrections)


def final_ids(cells: Labels, previous: Labels | None, corrections: Corrections | None) -> Array:
    """By label: the earlier id of each cell that stays, and new ids for the rest."""
    present = areas(cells) > 0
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
    return ids


def with_corrected(numbered: Labels, corrections: Corrections | None) -> Labels:
    """Paste the corrected cells, in place."""
    if corrections is not None:
        np.copyto(numbered, corrections.cells, where=corrections.cells > 0)
    return numbered


def _beside(mask: Mask) -> Mask:
    """The mask and its 4-neighbours on each slice."""
    grown = mask.copy()
    grown[..., 1:, :] |= mask[..., :-1, :]
    grown[..., :-1, :] |= mask[..., 1:, :]
    grown[..., 1:] |= mask[..., :-1]
    grown[..., :-1] |= mask[..., 1:]
    return grown
