"""The user's corrections: found by comparing with the fused result, and carried into the next.

Nothing records edits as they happen. A cell that differs from the fusion is corrected, whatever
tool changed it, and stops being so when the change is undone.
"""

from collections.abc import Collection, Iterator

import numpy as np

from napari_iastaple.model.arrays import Labels, Mask
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.result import Corrections, Result
from napari_iastaple.model.windows import box_of, box_of_points, widened
from napari_iastaple.review.mending import mend, pieces_of
from napari_iastaple.review.patches import among, enclose, fresh_ids, grown, ids_in
from napari_iastaple.review.table import edited_ids, with_cells


def collect_corrections(work: ImageWork) -> Corrections | None:
    """What the next fusion of this image must obey, or None if there is nothing."""
    if work.result is None or work.cells is None:
        return None
    fused, accepted = work.result.cells, set(work.accepted)
    # The user may go on editing, or be in the middle of a brush stroke.
    cells = work.cells.copy()
    patch = mend(fused, cells, fresh_ids(fused, cells, taken=accepted))
    cells[patch.window] = patch.labels
    cells_kept = among(cells, edited_ids(fused, cells) | accepted)
    erased = erased_area(fused, cells, cells_kept, work.erased)
    if not cells_kept.any() and not erased.any():
        return None
    cells *= cells_kept
    return Corrections(cells, erased)


def erased_area(fused: Labels, cells: Labels, corrected: Mask, earlier: Mask | None) -> Mask:
    """Where there were cells and the user left none, apart from the walls of corrected cells."""
    empty = cells == 0
    erased = empty & (fused != 0 if earlier is None else earlier | (fused != 0))
    if box := box_of(erased):
        box = widened(box, 3, cells.shape)
        core = erased[box] & ~grown(corrected[box], diagonally=True)
        area = erased[box] & ~grown(corrected[box]) & grown(core, diagonally=True)
        # The wall between two deleted cells goes with them.
        closed = ~grown(~grown(np.pad(area, 1), diagonally=True), diagonally=True)[1:-1, 1:-1]
        erased[box] = area | (closed & ~grown(~empty[box], diagonally=True))
    return erased


def adopt_result(work: ImageWork, result: Result) -> None:
    """Make `result` the image's fusion, and keep every correction.

    That includes corrections made while the fusion ran, of which it knew nothing. `work.cells`
    becomes a new array, so the layer that shows it needs its undo history cleared.
    """
    corrections = collect_corrections(work)
    if corrections is None:
        work.accepted, work.erased = set(), None
    else:
        work.accepted = ids_in(corrections.cells[corrections.cells != 0])
        work.erased = corrections.erased if corrections.erased.any() else None
        result = with_cells(result, impose(result.cells, corrections, work.accepted))
    work.result, work.cells, work.queue_position = result, result.cells.copy(), 0


def impose(fused: Labels, corrections: Corrections, ids: Collection[int]) -> Labels:
    """Put the corrected cells, whose `ids` are given, into a mesh that may differ there."""
    fixed = corrections.cells != 0
    barred = grown(fixed) | corrections.erased
    # A fusion that had not seen a correction may also have given its id to another cell.
    clashing = (fused != corrections.cells) & (barred | among(fused, ids))
    if not clashing.any():
        return fused
    cells = fused.copy()
    fresh = fresh_ids(fused, taken=ids)
    places = np.argwhere(clashing)
    owners = fused[tuple(places.T)]
    for cell in sorted(ids_in(owners)):
        window = enclose(fused, [cell], box_of_points(places[owners == cell]))
        _give_way(cells[window], cell, barred[window], fresh, renamed=cell in ids)
    cells[fixed] = corrections.cells[fixed]
    return cells


def _give_way(labels: Labels, cell: int, barred: Mask, fresh: Iterator[int], renamed: bool) -> None:
    whole = labels == cell
    labels[whole] = 0
    for rank, piece in enumerate(pieces_of(whole & ~barred)):
        sliver = (~grown(~piece)).sum() == 0 and piece.sum() < whole.sum() / 2
        if not sliver:
            labels[piece] = next(fresh) if rank or renamed else cell
