"""A result and its tables as they stand after the user's edits."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from napari_iastaple.cells.mesh import draw_membranes, measure, neighbours
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.errors import IastapleError
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.result import Result
from napari_iastaple.model.windows import box_of, widened
from napari_iastaple.review.patches import among, ids_in

if TYPE_CHECKING:
    from pandas import DataFrame

CORRECTED = {"suspicion": 0.0, "reason": "You checked this cell.", "support": "corrected"}
NO_FIX = {"fix": "", "fix_with": 0}


def edited_ids(fused: Labels, cells: Labels) -> set[int]:
    """The cells that were added, removed or changed in shape."""
    changed = fused != cells
    return ids_in(fused[changed]) | ids_in(cells[changed])


def reviewed_ids(work: ImageWork) -> set[int]:
    """The cells that the user accepted or edited. Some may be gone."""
    if work.result is None or work.cells is None:
        return set()
    return edited_ids(work.result.cells, work.cells) | work.accepted


def current_result(work: ImageWork) -> Result:
    """The image's result with the user's edits in its cells, mask, walls and cell table.

    It shares no array that a later edit changes, so it can be handed to another thread.
    """
    if work.result is None:
        raise IastapleError(f"{work.image.name} has not been fused yet.")
    cells = work.result.cells if work.cells is None else work.cells.copy()
    result = with_cells(work.result, cells)
    table = result.cell_table.copy()
    table["reviewed"] = table["cell"].isin(reviewed_ids(work))
    for column, value in (CORRECTED | NO_FIX).items():
        table.loc[table["reviewed"], column] = value
    return replace(result, cell_table=table)


def current_cell_table(work: ImageWork) -> "DataFrame":
    """`Result.cell_table` for the cells as edited, with a `reviewed` column."""
    return current_result(work).cell_table


def with_cells(result: Result, cells: Labels) -> Result:
    """The same fusion with other cells. Only the probabilities and the workers stay as fused."""
    box = box_of(result.cells != cells)
    if box is None:
        return result
    edited = edited_ids(result.cells[box], cells[box])
    mask = result.mask.copy()
    if result.parameters.target == "objects":
        changed = result.cells != cells
        mask[changed] = cells[changed] != 0
    else:
        width = result.model.membrane_width
        window = widened(box, 2 * int(width) + 4, cells.shape)
        old, new = (draw_membranes(mesh[window], width) for mesh in (result.cells, cells))
        mask[window][old != new] = new[old != new]
    return replace(
        result,
        cells=cells,
        mask=mask,
        cell_table=_follow_cells(result.cell_table, cells, edited),
        walls=_follow_walls(result.walls, cells),
    )


def _follow_cells(table: "DataFrame", cells: Labels, edited: set[int]) -> "DataFrame":
    import pandas as pd

    shapes = measure(cells * among(cells, edited))
    y, x = shapes.centroid.T + 0.5
    old = table.set_index("cell")
    rows = old.reindex(pd.Index(shapes.ids, name="cell")).assign(
        area=shapes.area, x=x, y=y, **NO_FIX
    )
    rows = rows.fillna(CORRECTED | {"outlines": 0})
    rows = rows.astype({name: old[name].dtype for name in rows if rows[name].notna().all()})
    followed = pd.concat([old[~old.index.isin(edited)], rows]).sort_index().reset_index()
    for column, value in NO_FIX.items():
        followed.loc[followed["fix_with"].isin(edited), column] = value
    return followed.astype({"cell": table["cell"].dtype})


def _follow_walls(walls: "DataFrame", cells: Labels) -> "DataFrame":
    import pandas as pd

    a, b, length = neighbours(cells)
    found = pd.DataFrame({"a": a, "b": b, "length": length})
    followed = found.merge(walls.drop(columns="length"), how="left", on=["a", "b"])
    # A wall that the fusion did not have is one that the user drew.
    drawn = ~np.isin(a << 32 | b, walls["a"].to_numpy(np.int64) << 32 | walls["b"].to_numpy(int))
    followed.loc[drawn, "probability"] = 1.0
    return followed[walls.columns]
