"""Where a worker differs from the result, and where a fusion differs from the one before."""

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.matching import overlap_iou
from napari_iastaple.geometry.labels import measure, overlaps, target_mask, totals
from napari_iastaple.geometry.votes import CELL, MEMBRANE, cast_votes
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.result import Result

AGREED, FALSE, MISSED = 1, 2, 3
_SAME = 0.75
"""Two cells whose intersection over union reaches this count as the same cell."""
SIDES = ["top", "left", "bottom", "right"]


def paint_agreement(crowd: Crowd, result: Result, membranes: Mask) -> Array:
    """A uint8 image of `AGREED`, `FALSE` and `MISSED` membrane, and 0 elsewhere."""
    width = result.model.membrane_width
    votes = cast_votes(crowd, membranes.shape, result.parameters.target, width)
    picture = votes.dense(range(len(crowd.tasks))).reshape(membranes.shape)
    codes = np.zeros((3, 2), np.uint8)
    codes[MEMBRANE], codes[CELL, 1] = (FALSE, AGREED), MISSED
    marked = np.flatnonzero(picture.view(np.bool_))
    picture.put(marked, codes[picture.take(marked), membranes.take(marked).view(np.uint8)])
    return picture


def edited_membranes(result: Result, cells: Labels) -> Mask:
    """The result's mask, drawn again if its cells have been edited."""
    if np.array_equal(cells, result.cells):
        return result.mask
    return target_mask(cells, result.parameters.kind.packed, result.model.membrane_width)


def changed_cells(before: Labels, after: Labels) -> pd.DataFrame:
    """A row for each cell that is merged, split, reshaped, new or gone, with its box.

    In a volume, `z` is the slice of its centre.
    """
    old, new, shared = overlap = overlaps(before, after)
    pairs, both = pd.DataFrame({"old": old, "new": new}), (old > 0) & (new > 0)
    same = pairs[overlap_iou(overlap) >= _SAME]
    absorbed = pairs[both & (shared > totals(old, shared) / 2)]
    carved = pairs[both & (shared > totals(new, shared) / 2)]
    now, then = measure(after), measure(before)
    change = np.select(
        [
            np.isin(now.ids, absorbed.new[absorbed.new.duplicated()]),
            np.isin(now.ids, carved.new[carved.old.duplicated(keep=False)]),
            np.isin(now.ids, same.new),
            np.isin(now.ids, [*absorbed.new, *carved.new]),
        ],
        ["merged", "split", "", "reshaped"],
        "new",
    )
    gone = np.where(np.isin(then.ids, [*absorbed.old, *carved.old]), "", "gone")
    table = pd.DataFrame(np.concatenate([now.footprint, then.footprint]), columns=SIDES).assign(
        cell=np.concatenate([now.ids, then.ids]), change=np.concatenate([change, gone])
    )
    if after.ndim > 2:
        table["z"] = np.rint(np.r_[now.centroid[:, 0], then.centroid[:, 0]]).astype(np.int64)
    return table[table.change != ""].reset_index(drop=True).reset_index(names="key")


def paint_changes(before: Labels, after: Labels) -> tuple[pd.DataFrame, Array]:
    """The table of `changed_cells`, and a uint8 image that is 1 in those cells."""
    table = changed_cells(before, after)
    picture = np.zeros(after.shape, np.uint8)
    for each in table.itertuples():
        window = np.s_[..., each.top : each.bottom, each.left : each.right]
        picture[window] |= (before if each.change == "gone" else after)[window] == each.cell
    return table, picture
