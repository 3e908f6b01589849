"""The table of cells, which has the same columns however they were found."""

import numpy as np
import pandas as pd

from napari_iastaple.geometry.labels import measure
from napari_iastaple.geometry.sizes import Extents
from napari_iastaple.model.arrays import Array, Labels


def cell_table(
    cells: Labels,
    packed: bool,
    suspicion: Array | float,
    reason: Array | str,
    support: Array | str,
    outlines: Array | int = 0,
    fix: Array | str = "",
    fix_with: Array | int = 0,
) -> pd.DataFrame:
    """A row for each cell in rising order of id, which the other arguments follow too.

    `suspicion` is the chance that a cell is wrong. `support` is "workers" if a credible outline
    fits it, and otherwise "draft" or "image". `fix` is "merge" (with the cell `fix_with`),
    "split", "delete" or empty. The `area` of a packed cell reaches to the middle of its walls,
    and its `pixels` are those that carry its id.
    """
    if cells.ndim == 2:
        extents = Extents(cells, rim=packed)
        found = extents.own
        size, pixels = {"area": extents.area}, {"pixels": found.area}
    else:
        found = measure(cells)
        size, pixels = {"volume": found.area}, {}

    def texts(values: Array | str) -> object:
        return pd.array(np.broadcast_to(values, found.ids.shape), dtype="str")

    columns = {
        "cell": found.ids,
        **size,
        **dict(zip("xyz", found.centroid.T[::-1] + 0.5, strict=False)),
        "suspicion": suspicion,
        "reason": texts(reason),
        "support": texts(support),
        "outlines": np.asarray(outlines, np.int64),
        "fix": texts(fix),
        "fix_with": fix_with * (np.asarray(fix) == "merge"),
        **pixels,
    }
    return pd.DataFrame(columns)
