"""Scores tasks and ranks workers, against a result or against a reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.crowd import Crowd
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.geometry.labels import draw_membranes, fill_walls
from napari_iastaple.geometry.outlines import Outlines, copies, cover
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.parameters import Target

COUNTS = ["true_membrane", "false_membrane", "missed_membrane", "true_cell"]


def task_table(
    crowd: Crowd,
    cells: Labels,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
) -> pd.DataFrame:
    """A row for each task of the crowd, in order, scored against any cells within a region.

    `accuracy` is the share of the task's votes that agree, `membrane_score` is the F1 score of its
    membrane votes, and `cells_matched` is the share of its outlines that fit a cell with IoU above
    0.5. `copied` counts outlines that repeat another worker's, vertex for vertex. `COUNTS` are in
    pixels, and `top`, `left`, `bottom` and `right` bound the outlines.
    """
    polygons = crowd_outlines(crowd, cells.shape, target)
    mask = draw_membranes(cells, membrane_width) if target == "cells" else cells > 0
    table = pixel_table(crowd, rasterize(polygons, target, membrane_width), mask, region)
    iou = cover(polygons, cells).best_iou(len(polygons), np.bincount(cells.reshape(-1)))
    return with_outlines(table, polygons, iou)


def pixel_table(crowd: Crowd, votes: Votes, mask: Mask, region: Mask | None = None) -> pd.DataFrame:
    """The part of the task table that needs only a mask, as there is in mid-run."""
    cast = votes.sizes() if region is None else votes.tally(region)
    on_membrane = votes.tally(mask if region is None else mask & region)
    on_cell = cast - on_membrane
    counts = np.c_[on_membrane[:, 1], on_cell[:, 1], on_membrane[:, 0], on_cell[:, 0]]
    table = pd.DataFrame(
        {
            "worker": pd.array([task.worker for task in crowd.tasks], dtype="str"),
            "task": pd.array([task.name for task in crowd.tasks], dtype="str"),
            "polygons": np.array([len(task.outlines) for task in crowd.tasks], np.int64),
            **dict(zip(COUNTS, np.rint(counts).astype(np.int64).T, strict=True)),
        }
    )
    return table.assign(**pixel_scores(table), cells_matched=np.nan, copied=0)


def pixel_scores(counts: pd.DataFrame) -> dict[str, pd.Series]:
    """Scores from the `COUNTS` columns; NaN where there is nothing to score."""
    hit, false, missed, clear = (counts[name] for name in COUNTS)
    return {
        "accuracy": (hit + clear) / (hit + false + missed + clear),
        "membrane_score": 2 * hit / (2 * hit + false + missed),
    }


def with_outlines(table: pd.DataFrame, polygons: Outlines, iou: Array) -> pd.DataFrame:
    """Add what whole outlines say, given each one's best IoU with a cell."""
    tasks = len(table)
    drawn = pd.Series(np.diff(polygons.task_starts))
    copied = copies(polygons)[0]
    seen = polygons.area > 0
    by_task = pd.DataFrame(polygons.boxes[seen]).groupby(polygons.task[seen])
    box = pd.concat([by_task[[0, 1]].min(), by_task[[2, 3]].max()], axis=1)
    box = box.reindex(range(tasks)).fillna(pd.DataFrame(polygons.task_box)).astype(np.int64)
    return table.assign(
        polygons=drawn,
        cells_matched=np.bincount(polygons.task, iou > 0.5, tasks) / drawn,
        copied=np.bincount(polygons.task[copied], minlength=tasks),
        **{side: box[index] for index, side in enumerate(("top", "left", "bottom", "right"))},
    )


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


def true_task_table(
    crowd: Crowd,
    reference: Labels,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
) -> pd.DataFrame:
    """The task table against a reference. Votes where it has no say count for nothing."""
    if target == "cells":
        mesh = Segmentation(reference)
        region = mesh.extent if region is None else region & mesh.extent
        if mesh.wall > 1:
            # A thick wall would be drawn as two membranes, one along each side.
            reference = fill_walls(reference) * mesh.extent
    return task_table(crowd, reference, target, membrane_width, region)


def with_true_ranks(workers: pd.DataFrame, true_tasks: pd.DataFrame) -> pd.DataFrame:
    """A copy of a worker table, with `true_accuracy` and `true_rank` from `true_task_table`.

    Both are missing for a worker who drew nothing where the reference applies.
    """
    accuracy = pixel_scores(true_tasks.groupby("worker")[COUNTS].sum())["accuracy"]
    # Sorted by name, so that ties fall as they do in the estimated ranking.
    accuracy = accuracy[accuracy.index.isin(workers.worker)].sort_index()
    ranks = accuracy.rank(ascending=False, method="first")
    return workers.assign(
        true_accuracy=workers.worker.map(accuracy).astype(float),
        true_rank=workers.worker.map(ranks).astype("Int64"),
    )


def mean_rank_difference(workers: pd.DataFrame) -> float:
    """The paper's ranking quality, among the workers who have both ranks; NaN if none has."""
    ranks = workers[["rank", "true_rank"]].dropna().astype(float).rank()
    return float((ranks["rank"] - ranks["true_rank"]).abs().mean())


def join_tasks(tables: Sequence[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """The task tables of several named images as one, with an `image` column."""
    filled = [(name, table) for name, table in tables if len(table)] or tables[:1]
    return pd.concat([table.assign(image=name) for name, table in filled], ignore_index=True)
