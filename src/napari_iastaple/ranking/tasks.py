"""Scores each task against a segmentation."""

import numpy as np
import pandas as pd

from napari_iastaple.cells.mesh import draw_membranes
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Target
from napari_iastaple.votes.matching import copies, cover
from napari_iastaple.votes.polygons import Polygons, owners_of
from napari_iastaple.votes.rasterize import crowd_polygons, rasterize
from napari_iastaple.votes.votes import Votes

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
    polygons = crowd_polygons(crowd, cells.shape, target)
    mask = draw_membranes(cells, membrane_width) if target == "cells" else cells > 0
    table = pixel_table(crowd, rasterize(polygons, target, membrane_width), mask, region)
    iou = cover(polygons, cells).best_iou(len(polygons), np.bincount(cells.reshape(-1)))
    return with_outlines(table, crowd, polygons, iou)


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


def with_outlines(
    table: pd.DataFrame, crowd: Crowd, polygons: Polygons, iou: Array
) -> pd.DataFrame:
    """Add what whole outlines say, given each one's best IoU with a cell."""
    tasks = len(table)
    drawn = pd.Series(np.diff(polygons.task_starts))
    copied = copies(crowd, polygons)[0]
    corners = pd.DataFrame(polygons.points[:, ::-1].clip(0, polygons.shape))
    by_task = corners.groupby(owners_of(polygons.point_starts[polygons.task_starts]))
    box = pd.concat([np.floor(by_task.min()), np.ceil(by_task.max())], axis=1, ignore_index=True)
    box = box.reindex(range(tasks)).fillna(pd.DataFrame(polygons.task_box)).astype(np.int64)
    return table.assign(
        polygons=drawn,
        cells_matched=np.bincount(polygons.task, iou > 0.5, tasks) / drawn,
        copied=np.bincount(polygons.task[copied], minlength=tasks),
        **{side: box[index] for index, side in enumerate(("top", "left", "bottom", "right"))},
    )
