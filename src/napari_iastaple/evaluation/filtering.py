"""Leaving out the cells at the image's edge, and specks. Nothing here changes a user's work."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from napari_iastaple.geometry.labels import Geometry, measure
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.job import CellFilter
from napari_iastaple.model.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame


def at_edge(cells: Geometry, shape: Shape, within: int = 1) -> Mask:
    """Whether each cell is `within` so many pixels of a side, or on a volume's outer slices."""
    starts, stops = np.hsplit(cells.box, 2)
    reach = (1, within, within)[-len(shape) :]
    return np.asarray((np.minimum(starts, shape - stops) < reach).any(axis=1))


def left_out(cells: Labels, cell_filter: CellFilter) -> Array:
    """The ids of the cells that a filter leaves out."""
    found = measure(cells)
    cut = at_edge(found, cells.shape) & cell_filter.edge
    return found.ids[cut | (found.area < cell_filter.min_pixels)]


def kept_interval(interval: tuple[int, int] | None, kept: int, gone: int) -> tuple[int, int] | None:
    """The interval for the count of the kept cells, from that for all cells as they were fused.

    It is as wide as before, since all errors may lie with the kept cells. It takes in their
    count, which corrections may have moved.
    """
    if interval is None:
        return None
    low, high = interval
    return max(min(low - gone, kept), 0), max(high - gone, kept)


def filtered_result(result: Result, cell_filter: CellFilter) -> Result:
    """A result whose cells, cell table and count follow a filter."""
    if not cell_filter:
        return result
    gone = left_out(result.cells, cell_filter)
    table = result.cell_table[~result.cell_table["cell"].isin(gone)]
    return replace(
        result,
        cells=np.where(np.isin(result.cells, gone), 0, result.cells),
        cell_table=table,
        count_interval=kept_interval(result.count_interval, len(table), len(gone)),
        likely_missed=_kept_runs(result.likely_missed, result.cells.shape, cell_filter),
    )


def _kept_runs(
    runs: "DataFrame | None", shape: Shape, cell_filter: CellFilter
) -> "DataFrame | None":
    """Those of `Result.likely_missed` whose objects the filter would keep."""
    if runs is None:
        return None
    lines = runs.filter(["z", "row"])
    cut = ((lines == 0) | (lines == np.subtract(shape[:-1], 1))).any(axis=1)
    cut = (cut | (runs["start"] == 0) | (runs["stop"] == shape[-1])) & cell_filter.edge
    area = (runs["stop"] - runs["start"]).groupby(runs["object"]).transform("sum")
    kept = runs[~runs["object"].isin(runs["object"][cut]) & (area >= cell_filter.min_pixels)]
    return kept if len(kept) else None
