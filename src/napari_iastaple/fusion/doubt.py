"""Says how likely each cell is to be wrong, why, and what might mend it."""

import numpy as np
import pandas as pd

from napari_iastaple.cells.mesh import measure, unique_pairs, wall_contacts
from napari_iastaple.model.arrays import Array, Labels


def wall_table(cells: Labels, belief: Array) -> pd.DataFrame:
    lower, higher, pixel = wall_contacts(cells)
    a, b, wall = unique_pairs(lower, higher)
    length = np.bincount(wall, minlength=len(a))
    total = np.bincount(wall, np.nan_to_num(belief.reshape(-1)[pixel]), len(a))
    return pd.DataFrame({"a": a, "b": b, "length": length, "probability": total / length})


def cell_table(cells: Labels, walls: pd.DataFrame, matched: Array, iou: Array) -> pd.DataFrame:
    geometry = measure(cells)
    size = int(cells.max()) + 1
    outlines = np.bincount(matched[iou > 0.5], minlength=size)[geometry.ids]
    weakest = np.ones(size)
    for side in (walls.a, walls.b):
        np.minimum.at(weakest, side, walls.probability)
    return pd.DataFrame(
        {
            "cell": geometry.ids,
            "area": geometry.area,
            "x": geometry.centroid[:, 1] + 0.5,
            "y": geometry.centroid[:, 0] + 0.5,
            "suspicion": (1 - weakest[geometry.ids]) / (1 + outlines),
            "reason": np.where(outlines > 0, "faint wall", "image only"),
            "support": np.where(outlines > 0, "workers", "image"),
            "outlines": outlines,
            "fix": "",
            "fix_with": 0,
        }
    )
