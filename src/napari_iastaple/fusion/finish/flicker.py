"""Suspects the cells of a movie that the frames before and after both contradict."""

from dataclasses import replace

import numpy as np

from napari_iastaple.fusion.finish.object_suspicion import missed_table
from napari_iastaple.geometry.labels import areas, overlaps
from napari_iastaple.geometry.runs import encode
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.result import APPEARS_ONCE, MERGED_ONCE, SPLIT_ONCE, Corrections, Result
from napari_iastaple.tracking.motion import MovedFrame

_MOSTLY = 2 / 3
"""A cell is part of another that holds this share of it."""
_UNRELATED = 0.25
"""A cell has no counterpart if its best IoU is below this."""
_GAP = 0.9
"""The chance that an object was missed, if the frames before and after both have it."""


def with_flicker(
    result: Result, before: MovedFrame, after: MovedFrame, corrections: Corrections | None
) -> Result:
    """The result with more suspicion, a reason and a fix for each such cell."""
    cells, table = result.cells, result.cell_table.copy()
    area, ids = areas(cells), table["cell"].to_numpy()
    judged = (before.fit > 0) & (after.fit > 0)
    if corrections is not None:
        judged[np.unique(corrections.cells)] = False
    partner, later_partner = _larger_part(before, area), _larger_part(after, area)
    split = (partner > 0) & (partner == later_partner)
    alone = _alone(before) & _alone(after)
    # Cells come and go at the frame's edge.
    alone[np.concatenate([cells[..., [0, 1, -2, -1], :], cells[..., [0, 1, -2, -1]]], None)] = False
    findings = (
        (alone, APPEARS_ONCE, "merge" if result.parameters.kind.packed else "delete"),
        (split, SPLIT_ONCE, "merge"),
        (_holds_several(before) & _holds_several(after), MERGED_ONCE, "split"),
    )
    partner = np.where(split, partner, _longest_wall(result, len(area)))
    # At most half as likely to be right as the most suspect cell, so that these head the review.
    suspicion = 1 - (1 - table["suspicion"].max()) * (1 - table["suspicion"]) / 2
    for found, reason, fix in findings:
        rows = (found & judged)[ids]
        table.loc[rows, "suspicion"], table.loc[rows, "reason"] = suspicion[rows], reason
        other = partner[ids[rows]] * (fix == "merge")
        table.loc[rows, "fix"] = np.where((other == 0) & (fix == "merge"), "delete", fix)
        table.loc[rows, "fix_with"] = other.astype(table["fix_with"].dtype)
    result = replace(result, cell_table=table)
    if result.parameters.kind.packed:
        return result
    return _with_gaps(result, before.cells, after.cells, corrections)


def _with_gaps(
    result: Result, before: Labels, after: Labels, corrections: Corrections | None
) -> Result:
    """An object that only this frame lacks is among the likely missed."""
    first, second, shared = overlaps(before, after)
    size = areas(before)
    lasts = np.zeros(len(size), np.bool_)
    lasts[first[(second > 0) & (3 * shared > size[first] + areas(after)[second])]] = True
    lasts[0] = False
    taken = result.cells > 0 if corrections is None else (result.cells > 0) | corrections.erased
    lasts &= areas(before * taken, len(size)) < _UNRELATED * size
    runs, owner = encode(before * (lasts[before] & ~taken))
    if not len(runs):
        return result
    chance, missed = np.full(len(runs), _GAP), result.missed + _GAP * len(np.unique(owner))
    if (known := result.likely_missed) is not None:
        own = known.drop(columns=["object", "probability"]).to_numpy()
        again = known.object.isin(known.object[lasts[before[*own[:, :-1].T]]]).to_numpy()
        missed -= known[again].groupby("object").probability.first().sum()
        runs, owner = np.r_[runs, own[~again]], np.r_[owner, known.object[~again] + len(size)]
        chance = np.r_[chance, known.probability[~again]]
    return replace(result, missed=missed, likely_missed=missed_table(runs, owner, chance))


def _alone(moved: MovedFrame) -> Mask:
    return np.bincount(moved.own, moved.iou > _UNRELATED, len(moved.fit)) == 0


def _holds_several(moved: MovedFrame) -> Mask:
    held = moved.shared > _MOSTLY * areas(moved.cells)[moved.other]
    return np.bincount(moved.own, held, len(moved.fit)) > 1


def _larger_part(moved: MovedFrame, area: Array) -> Array:
    """For each cell, the largest that is part of the same cell of the other frame; 0 for itself."""
    rows = np.flatnonzero(moved.shared > _MOSTLY * area[moved.own])
    rows = rows[np.argsort(area[moved.own[rows]], kind="stable")]
    own, whole = moved.own[rows], moved.other[rows]
    largest, partner = np.zeros(whole.max(initial=0) + 1, np.int64), np.zeros(len(area), np.int64)
    largest[whole] = own
    partner[own] = largest[whole] * (largest[whole] != own)
    return partner


def _longest_wall(result: Result, size: int) -> Array:
    """For each cell, the neighbour across its longest wall, or 0."""
    pairs = result.walls.sort_values("length", kind="stable")[["a", "b"]].to_numpy(np.int64)
    partner = np.zeros(size, np.int64)
    partner[pairs.reshape(-1)] = pairs[:, ::-1].reshape(-1)
    return partner
