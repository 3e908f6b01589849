"""Ranks workers from the scores of their tasks."""

from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.ranking.tasks import COUNTS, pixel_scores

_PRIOR_TASKS = 3
"""The crowd's spread from task to task counts as this many of a worker's own tasks."""

_FEWEST_TO_FLAG = 3


def worker_table(tasks: pd.DataFrame) -> pd.DataFrame:
    """A row for each worker, best first, from one or several task tables joined.

    The rank follows the paper's score, `accuracy`; a tie goes to the first name in alphabetical
    order, and workers with nothing to score come last. `accuracy_low` and `accuracy_high` bound it
    with about 95% confidence. `flag` is empty, or the reason to suspect a spammer.
    """
    tasks = tasks.reset_index(drop=True)
    tasks = tasks.assign(matched=tasks.cells_matched * tasks.polygons)
    grouped = tasks.groupby("worker")
    sums = grouped[[*COUNTS, "polygons", "copied", "matched"]].sum(min_count=1)
    scores = pixel_scores(sums)
    margin = _margin(tasks, scores["accuracy"])
    table = pd.DataFrame(
        {
            "accuracy": scores["accuracy"],
            "accuracy_low": (scores["accuracy"] - margin).clip(lower=0),
            "accuracy_high": (scores["accuracy"] + margin).clip(upper=1),
            "sensitivity": sums.true_membrane / (sums.true_membrane + sums.missed_membrane),
            "specificity": sums.true_cell / (sums.true_cell + sums.false_membrane),
            "membrane_score": scores["membrane_score"],
            "cells_matched": sums.matched / sums.polygons,
            "tasks": grouped.size(),
            "polygons": sums.polygons,
        }
    )
    table["flag"] = _flags(table, sums.copied)
    table = table.sort_values("accuracy", ascending=False, kind="stable").reset_index()
    table.insert(1, "rank", np.arange(1, len(table) + 1))
    return table


def _margin(tasks: pd.DataFrame, accuracy: pd.Series) -> pd.Series:
    """Two standard errors, with tasks as the units, since the pixels of one task err together."""
    tasks = tasks[tasks.accuracy.notna()]
    size = tasks[COUNTS].sum(axis=1).astype(float)
    squares = ((tasks.accuracy - tasks.worker.map(accuracy)) ** 2).groupby(tasks.worker).sum()
    freedom = tasks.groupby("worker").size() - 1
    usual = squares.sum() / freedom.sum() if freedom.sum() >= _PRIOR_TASKS else tasks.accuracy.var()
    variance = (squares + _PRIOR_TASKS * usual) / (freedom + _PRIOR_TASKS)
    effective = size.groupby(tasks.worker).sum() ** 2 / (size**2).groupby(tasks.worker).sum()
    return 2 * (variance / effective) ** 0.5


def _flags(table: pd.DataFrame, copied: pd.Series) -> pd.Series:
    # The upper quartile still describes honest work when half of the crowd cheats.
    matched, membrane = table.cells_matched.quantile(0.75), table.membrane_score.quantile(0.75)

    def reason(worker: Any) -> str:
        if worker.polygons >= _FEWEST_TO_FLAG:
            if worker.cells_matched < matched / 2:
                return (
                    f"Only {worker.cells_matched:.0%} of their outlines match a cell; "
                    f"good workers reach {matched:.0%}."
                )
            if worker.copied > worker.polygons / 2:
                return f"{worker.copied} of their outlines are copies of someone else's."
        if worker.membrane_score < 0.4 * membrane:
            return (
                f"Their outlines hardly overlap the result: they score {worker.membrane_score:.2f}"
                f", and good workers {membrane:.2f}."
            )
        return ""

    return pd.Series(
        list(map(reason, table.assign(copied=copied).itertuples())), table.index, dtype="str"
    )
