"""Which tasks to pay for. A rejection harms a worker's record, so an unclear case is approved."""

import numpy as np
import pandas as pd

_FEWEST_OTHERS = 2
"""Against one colleague alone, nobody can tell who is right."""
_FEWEST_TASKS = 2
"""The outlines of one task can all go wrong by one slip, such as a shifted picture."""
_FEWEST_OUTLINES = 20
"""Fewer could all lie on hard cells."""


def rejections(tasks: pd.DataFrame) -> pd.Series:
    """For each row of a joined task table, the reason to reject it, in words for its worker, or "".

    It needs the columns `image`, `fused`, and the worker's `flag`. A task is poor if its outlines
    match cells less than half as often as those of unflagged workers at the same place. It is
    rejected if its worker is flagged, most of their tasks are poor, and these are enough to judge.
    """
    flagged = tasks.flag.fillna("") != ""
    usual = pd.Series(np.nan, tasks.index)
    for _, picture in tasks.groupby([name for name in ("image", "z") if name in tasks]):
        others = picture[~flagged[picture.index] & picture.fused & picture.cells_matched.notna()]
        for at, task in picture[flagged[picture.index]].iterrows():
            y, x = (task.top + task.bottom) / 2, (task.left + task.right) / 2
            there = others[
                (others.top <= y) & (y < others.bottom) & (others.left <= x) & (x < others.right)
            ]
            if there.worker.nunique() >= _FEWEST_OTHERS:
                usual[at] = there.groupby("worker").cells_matched.mean().median()
    # Where most outlines of the others miss too, the result is no measure.
    poor = (usual > 0.5) & (tasks.cells_matched < usual / 2)
    by_worker = poor.groupby(tasks.worker)
    rejected = (
        poor
        & (by_worker.transform("sum") >= _FEWEST_TASKS)
        & (by_worker.transform("mean") > 0.5)
        & ((tasks.polygons * poor).groupby(tasks.worker).transform("sum") >= _FEWEST_OUTLINES)
    )
    reasons = [
        f"{matched:.0%} of your outlines in this task match the combined result; other workers "
        f"reach {others:.0%} at the same place. Most of your tasks are like this."
        for matched, others in zip(tasks.cells_matched, usual, strict=True)
    ]
    return pd.Series(reasons, tasks.index, dtype="str").where(rejected, "")
