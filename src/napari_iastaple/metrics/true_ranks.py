"""Workers judged against a reference, and how near the estimated ranking comes to that."""

import pandas as pd

from napari_iastaple.cells.mesh import fill_walls
from napari_iastaple.metrics.layout import Segmentation
from napari_iastaple.model.arrays import Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Target
from napari_iastaple.ranking.tasks import COUNTS, pixel_scores, task_table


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
