"""Carrying out the fix that the fusion proposes for a cell."""

from collections.abc import Iterator

from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.windows import spanning
from napari_iastaple.review.edits import delete_cell, merge_cells
from napari_iastaple.review.patches import EditError, Patch, ids_in, locate
from napari_iastaple.review.queue import Entry
from napari_iastaple.review.watershed import Evidence, split_cell


def apply_fix(cells: Labels, entry: Entry, evidence: Evidence, fresh: Iterator[int]) -> Patch:
    window = locate(cells, entry.cell, entry.centre)
    if window is None or not entry.fix:
        raise EditError("No fix is proposed for this cell. Accept it, or edit it by hand.")
    if entry.fix == "split":
        return split_cell(cells, window, entry.cell, evidence, fresh)
    if entry.fix == "delete":
        return delete_cell(cells, window, entry.cell)
    partner = partner_of(cells, entry, evidence.result.cells)
    other = locate(cells, partner, entry.centre) if partner else None
    if other is None:
        raise EditError(f"Cell {entry.fix_with} is gone, so there is nothing to merge with.")
    return merge_cells(cells, spanning(window, other), [entry.cell, partner])


def partner_of(cells: Labels, entry: Entry, fused: Labels) -> int:
    """The cell to merge with, which may have become part of another since the fusion; or 0."""
    window = locate(fused, entry.fix_with, entry.centre)
    if window is None:
        return 0
    heirs = cells[window][fused[window] == entry.fix_with]
    return max(ids_in(heirs) - {entry.cell}, key=lambda cell: (heirs == cell).sum(), default=0)
