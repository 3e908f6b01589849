"""The user's corrections: found by comparing with the fused result, and carried into the next.

Nothing records edits as they happen. A cell that differs from the fusion is corrected, whatever
tool changed it, and stops being so when the change is undone.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_iastaple.editing.classes import (
    classes_by_cell,
    cleared,
    inherit_classes,
    with_chosen_classes,
    with_parents,
)
from napari_iastaple.editing.patches import (
    Patch,
    among,
    dilated,
    enclose,
    enclose_parts,
    fresh_ids,
    ids_in,
    part_painted,
    parts_under,
    pieces_of,
    taken_by,
)
from napari_iastaple.errors import InputError, NotFusedError, some_of
from napari_iastaple.geometry.labels import draw_membranes, measure, unique_pairs
from napari_iastaple.geometry.sizes import Extents
from napari_iastaple.geometry.slices import volume_neighbours
from napari_iastaple.model.arrays import Array, Labels, Mask, Window, box_of, box_of_points, widened
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.result import Corrections, Result

if TYPE_CHECKING:
    from pandas import DataFrame


def collect_corrections(work: ImageWork) -> Corrections | None:
    """What the next fusion of this image must obey, or None if there is nothing."""
    if work.result is None or work.cells is None:
        return None
    fused, accepted = work.result.cells, set(work.accepted)
    if not accepted and work.erased is None and np.array_equal(fused, work.cells):
        return None
    # The user may go on editing, or be in the middle of a brush stroke.
    cells, walls = work.cells.copy(), work.result.parameters.kind.packed
    if walls:
        part_painted(cells, cells != fused)
    kept = edited_ids(work.result, cells) | accepted
    cells_kept = among(cells, kept)
    erased = _erased_area(fused, cells, cells_kept, work.erased, walls)
    if not cells_kept.any() and not erased.any():
        return None
    classes = {}
    if work.result.class_names:
        table = with_chosen_classes(with_cells(work.result, cells), work.classes).cell_table
        classes = classes_by_cell(table[table["cell"].isin(kept)])
    cells *= cells_kept
    return Corrections(cells, erased, work.classes | classes)


def _erased_area(
    fused: Labels, cells: Labels, corrected: Mask, earlier: Mask | None, walls: bool
) -> Mask:
    """Where there were cells and the user left none, apart from the walls of corrected cells."""
    empty = cells == 0
    erased = empty & (fused != 0 if earlier is None else earlier | (fused != 0))
    if walls and (box := box_of(erased)):
        box = widened(box, 3, cells.shape)
        core = erased[box] & ~dilated(corrected[box], diagonally=True)
        area = erased[box] & ~dilated(corrected[box]) & dilated(core, diagonally=True)
        # The wall between two deleted cells goes with them.
        closed = ~dilated(~dilated(np.pad(area, 1), diagonally=True), diagonally=True)
        closed = closed[(slice(1, -1),) * area.ndim]
        erased[box] = area | (closed & ~dilated(~empty[box], diagonally=True))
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
        cells = _impose(
            result.cells, corrections, work.accepted, walls=result.parameters.kind.packed
        )
        result = with_cells(result, cells)
        result = with_chosen_classes(cleared(result, corrections.erased), corrections.classes)
    work.classes = {cell: name for cell, name in work.classes.items() if cell in work.accepted}
    # Corrections of a class that this fusion lacks wait for one that has it.
    for name in work.inner.keys() & result.inner.keys():
        adopt_result(work.inner[name], result.inner[name])
        own = with_parents(
            _result_of(work.inner[name]), result.inner[name], result.cells, result.cells
        )
        result = replace(result, inner=result.inner | {name: own})
        work.inner[name].result = own
    work.result, work.cells, work.queue_position = result, result.cells.copy(), 0


def _inner_works(work: ImageWork) -> dict[str, ImageWork]:
    """The work on each inner class of the result, for reading."""
    inner = work.result.inner if work.result else {}
    return {
        name: work.inner.get(name) or ImageWork(work.image, result, result.cells)
        for name, result in inner.items()
    }


def begin_inner(work: ImageWork, name: str) -> ImageWork:
    """The work on one inner class, for editing."""
    if name not in (works := _inner_works(work)):
        choice = f"Choose from {some_of(list(works), 10)}." if works else "This result has none."
        raise InputError(f"There is no inner class {name!r}. {choice}")
    if name not in work.inner:
        work.inner = work.inner | {name: works[name].snapshot()}
    return work.inner[name]


def _result_of(work: ImageWork) -> Result:
    if work.result is None:
        raise NotFusedError(f"{work.image.name} has not been fused yet.")
    return work.result


def _impose(
    fused: Labels, corrections: Corrections, ids: Collection[int], *, walls: bool
) -> Labels:
    """Put the corrected cells, whose `ids` are given, into a fusion that may differ there."""
    fixed = corrections.cells != 0
    barred = taken_by(fixed, walls) | corrections.erased
    # A fusion that had not seen a correction may also have given its id to another cell.
    clashing = (fused != corrections.cells) & (barred | among(fused, ids))
    if not clashing.any():
        return fused
    cells = fused.copy()
    fresh = fresh_ids(fused, taken=ids)
    places = np.argwhere(clashing)
    owners = fused[tuple(places.T)]
    for cell in sorted(ids_in(owners)):
        window = enclose_parts(fused, [cell], box_of_points(places[owners == cell]))
        labels = cells[window]
        _give_way(labels, cell, barred[window], fresh, walls)
        if cell in ids and cell in labels:
            labels[labels == cell] = next(fresh)
    cells[fixed] = corrections.cells[fixed]
    return cells


def _give_way(labels: Labels, cell: int, barred: Mask, fresh: Iterator[int], walls: bool) -> None:
    """Take the barred pixels from a cell, in place, and the slivers that this leaves."""
    for part in parts_under(labels == cell, barred, walls):
        labels[part], rest = 0, part & ~barred
        for rank, piece in enumerate(pieces_of(rest) if walls else [rest]):
            sliver = dilated(~piece).all() and piece.sum() < part.sum() / 2
            if not sliver:
                labels[piece] = next(fresh) if rank else cell


ACCEPTED, EDITED, DELETED = 1, 2, 3


def correction_map(
    fused: Labels,
    cells: Labels,
    edited: Collection[int],
    accepted: Collection[int],
    erased: Mask | None,
    *,
    walls: bool = True,
) -> Array:
    """uint8: ACCEPTED, EDITED, DELETED or 0 for each pixel of these arrays."""
    kinds = np.zeros(cells.shape, np.uint8)
    kinds[among(cells, accepted)] = ACCEPTED
    kinds[among(cells, edited)] = EDITED
    kinds[_erased_area(fused, cells, kinds != 0, erased, walls)] = DELETED
    return kinds


def revert(fused: Labels, cells: Labels, pixel: tuple[int, ...], *, walls: bool = True) -> Patch:
    """Put the cell at a pixel back as it was fused, and with it those that are in its way."""
    window: Window = box_of_points(np.array([pixel]))
    # An id names one cell, before and after.
    ids = ids_in(cells[window]) | ids_in(fused[window])
    while True:
        window = enclose(fused, ids, enclose(cells, ids, window, margin=0), margin=2)
        now, then = cells[window], fused[window]
        area = among(now, ids) | among(then, ids)
        differing = taken_by(area, walls) & (now != then)
        wider = ids | ids_in(now[differing]) | ids_in(then[differing])
        if wider == ids:
            return Patch(window, np.where(area, then, now))
        ids = wider


def without_area(erased: Mask, pixel: tuple[int, ...]) -> Mask | None:
    """The deleted areas less the one at a pixel, or None if no other is left."""
    areas, _ = ndimage.label(erased, np.ones((3,) * erased.ndim))
    rest = erased & (areas != areas[pixel])
    return rest if rest.any() else None


CORRECTED = {"suspicion": 0.0, "reason": "You checked this cell.", "support": "corrected"}
NO_FIX = {"fix": "", "fix_with": 0}


GRAZED = 0.25
"""A cell that gave way to an edit of its neighbour by less than this share was only grazed."""


def changed_ids(fused: Labels, cells: Labels) -> set[int]:
    """The cells that were added, removed or changed in shape."""
    changed = fused != cells
    return ids_in(fused[changed]) | ids_in(cells[changed])


def edited_ids(result: Result, cells: Labels) -> set[int]:
    """The changed cells, less those that an edit of another only grazed.

    Nobody has judged a grazed cell, so it stays in the queue and the next fusion may change it.
    """
    box = box_of(result.cells != cells)
    if box is None:
        return set()
    was, now = result.cells[box], cells[box]
    changed = was != now
    gained = changed & (now != 0)
    near_gain = gained
    if result.parameters.kind.packed:
        near_gain = dilated(dilated(gained, diagonally=True), diagonally=True)
    edited = ids_in(now[gained]) | ids_in(was[changed & ~near_gain])
    losers, lost = np.unique(was[changed & (was != 0)], return_counts=True)
    fused = measure(result.cells)
    edited |= ids_in(losers[lost >= GRAZED * fused.area[np.searchsorted(fused.ids, losers)]])
    # A new cell that lies wholly in an old one was split from it, however small it is.
    takers, givers, _ = unique_pairs(now[gained], was[gained])
    of_several = takers[1:][np.diff(takers) == 0]
    return edited | ids_in(givers[~np.isin(takers, np.r_[fused.ids, of_several])])


def cell_count(cells: Labels) -> int:
    return len(measure(cells).ids)


def reviewed_ids(work: ImageWork) -> set[int]:
    """The cells that the user accepted or edited. Some may be gone."""
    if work.result is None or work.cells is None:
        return set()
    return edited_ids(work.result, work.cells) | work.accepted


def current_result(work: ImageWork) -> Result:
    """The image's result with the user's edits in its cells, mask, walls and cell table.

    It shares no array that a later edit changes, so it can be handed to another thread.
    """
    fused = _result_of(work)
    cells = fused.cells if work.cells is None else work.cells.copy()
    result = with_chosen_classes(with_cells(fused, cells), work.classes)
    table = result.cell_table.copy()
    table["reviewed"] = table["cell"].isin(reviewed_ids(work))
    if table["reviewed"].any():
        for column, value in (CORRECTED | NO_FIX).items():
            table.loc[table["reviewed"], column] = value
    inner = {
        name: with_parents(current_result(own), fused.inner[name], cells, fused.cells)
        for name, own in _inner_works(work).items()
    }
    return replace(result, cell_table=table, inner=inner)


def with_cells(result: Result, cells: Labels) -> Result:
    """The same fusion with other cells. Only the probabilities and the workers stay as fused."""
    box = box_of(result.cells != cells)
    if box is None:
        return result
    edited = changed_ids(result.cells[box], cells[box])
    mask = result.mask.copy()
    if not result.parameters.kind.packed:
        changed = result.cells != cells
        mask[changed] = cells[changed] != 0
    else:
        width = result.model.membrane_width
        window = widened(box, 2 * int(width) + 4, cells.shape)
        old, new = (draw_membranes(each[window], width) for each in (result.cells, cells))
        mask[window][old != new] = new[old != new]
    followed = replace(
        result,
        cells=cells,
        mask=mask,
        cell_table=_updated_cells(result, cells, edited),
        walls=_updated_walls(result.walls, cells),
        count_interval=None,
    )
    inner = {
        name: with_parents(own, own, cells, result.cells) for name, own in result.inner.items()
    }
    return inherit_classes(result, replace(followed, inner=inner), edited)


def _updated_cells(result: Result, cells: Labels, edited: set[int]) -> "DataFrame":
    import pandas as pd

    table, shapes = result.cell_table, measure(cells * among(cells, edited))
    old = table.set_index("cell")
    centres = dict(zip("xyz", shapes.centroid.T[::-1] + 0.5, strict=False))
    sizes = {"volume": shapes.area} if cells.ndim == 3 else {}
    rows = old.reindex(pd.Index(shapes.ids, name="cell")).assign(**centres, **sizes, **NO_FIX)
    rows = rows.fillna(CORRECTED | {"outlines": 0})
    rows = rows.astype({name: old[name].dtype for name in old if rows[name].notna().all()})
    # pandas 2 warns about an empty part.
    parts = [part for part in (old[~old.index.isin(edited)], rows) if len(part)]
    followed = pd.concat(parts or [rows]).sort_index().reset_index()
    for column, value in NO_FIX.items():
        followed.loc[followed["fix_with"].isin(edited), column] = value
    if cells.ndim == 2:
        # An edit also changes how the walls of its neighbours are shared.
        extents = Extents(cells, rim=result.parameters.kind.packed)
        followed = followed.assign(area=extents.area, pixels=extents.own.area)
    return followed.astype({"cell": table["cell"].dtype})


def _updated_walls(walls: "DataFrame", cells: Labels) -> "DataFrame":
    import pandas as pd

    a, b, length = volume_neighbours(cells)
    found = pd.DataFrame({"a": a, "b": b, "length": length})
    followed = found.merge(walls.drop(columns="length"), how="left", on=["a", "b"], indicator=True)
    # A wall that the fusion did not have is one that the user drew.
    followed.loc[followed["_merge"] == "left_only", "probability"] = 1.0
    return followed[walls.columns]
