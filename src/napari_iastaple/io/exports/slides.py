"""From a region's own coordinates and ids to those of its slide, and back.

An image that is no region has no `place`, and stays as it is.
"""

import numpy as np
import pandas as pd

from napari_iastaple.model.arrays import Labels, Spacing
from napari_iastaple.model.slide import OnSlide

_IDS = "cell", "parent", "fix_with", "a", "b", "cell_a", "cell_b"
_DECIMALS = 6
"""Enough for any centre. Beyond them a sum has only rounding errors."""


def back(place: OnSlide | None) -> OnSlide | None:
    """The place that undoes this one."""
    return place and place._replace(x=-place.x, y=-place.y, id_offset=-place.id_offset)


def slide_labels(cells: Labels, place: OnSlide | None) -> Labels:
    return cells if place is None else np.where(cells > 0, cells + place.id_offset, 0)


def slide_table(
    table: pd.DataFrame, place: OnSlide | None, spacing: Spacing | None = None
) -> pd.DataFrame:
    """A table of cells, walls or junctions. `spacing` is for its centres in micrometres."""
    if place is None:
        return table
    height, width = spacing or (0, 0)
    shifts = {"x_um": place.x * width, "y_um": place.y * height}
    shifts |= {"x": place.x, "x_px": place.x, "y": place.y, "y_px": place.y}
    table = table.copy()
    for name in table.columns.intersection(list(shifts)):
        table[name] = (table[name].astype(float) + shifts[name]).round(_DECIMALS)
    for name in table.columns.intersection(_IDS):
        table[name] = table[name].where(table[name] == 0, table[name] + place.id_offset)
    if "neighbour_ids" in table:
        table["neighbour_ids"] = [
            " ".join(str(int(each) + place.id_offset) for each in ids.split())
            for ids in table["neighbour_ids"]
        ]
    return table
