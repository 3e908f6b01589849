"""Scores tasks and ranks workers, against a result or against a reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.crowd import Crowd
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.geometry.crowd_classes import Classes, classed_by_paint, find_classes
from napari_iastaple.geometry.labels import areas, draw_membranes, fill_walls, relabel
from napari_iastaple.geometry.outlines import Cover, Outlines, copies, cover, pack
from napari_iastaple.geometry.patterns import find_patterns
from napari_iastaple.geometry.runs import encode
from napari_iastaple.geometry.slices import as_sheet, sections, sheet_shape, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.parameters import Target
from napari_iastaple.result import ClassImage, class_values

COUNTS = ["true_membrane", "false_membrane", "missed_membrane", "true_cell"]
OBJECT_COUNTS = ["iou_sum", "objects_judged", "objects_outlined", "objects_seen", "specks"]


def task_table(
    crowd: Crowd,
    cells: Labels,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
    classes: ClassImage | None = None,
) -> pd.DataFrame:
    """A row for each task of the crowd, in order, scored against any cells within a region.

    `accuracy` is the share of the task's votes that agree, `membrane_score` is the F1 score of its
    membrane votes, and `cells_matched` is the share of its outlines that fit a cell with IoU above
    0.5. `copied` counts outlines that repeat another worker's, vertex for vertex. `COUNTS` are in
    pixels, and `top`, `left`, `bottom` and `right` bound the outlines. For objects, see also
    `with_objects`. A volume is compared section by section; see `on_slices`. The target
    "classes" is scored against the true `classes`, if they are given.
    """
    shape = cells.shape
    if target != "classes":
        crowd = find_classes([crowd]).outer_crowd(crowd)
    elif classes is not None:
        crowd = classed_by_paint(crowd)
        own = find_classes([crowd], nest=False).names
        if not classes.numbers_objects(own):
            return _against_classes(crowd, own, classes, region)
    polygons = crowd_outlines(crowd, shape, target)
    mask = draw_membranes(cells, membrane_width) if target == "cells" else cells > 0
    if len(shape) > 2:
        cells, mask = as_sheet(sections(cells), shape), as_sheet(mask, shape)
        region = None if region is None else as_sheet(region, shape)
    table = pixel_table(crowd, rasterize(polygons, target, membrane_width), mask, region)
    covered = cover(polygons, cells)
    iou = covered.best_iou(len(polygons), areas(cells))
    table = with_outlines(table, polygons, iou)
    if target != "cells":
        table = with_objects(table, crowd, polygons, covered, cells, region)
    return on_slices(table, shape)


def class_task_table(crowd: Crowd, outlines: Outlines, counts: Array, shape: Shape) -> pd.DataFrame:
    """The task table of class masks, from the pixels of each [task, vote, true class].

    A wrong class counts as false paint, so `accuracy` is that of the classes. Patches of a class
    are not outlined one by one, so whether they match is not scored.
    """
    hit = counts[:, 1:, 1:].trace(axis1=1, axis2=2)
    false, missed = counts[:, 1:].sum(axis=(1, 2)) - hit, counts[:, 0, 1:].sum(axis=1)
    table = _counts_table(crowd, np.c_[hit, false, missed, counts[:, 0, 0]])
    table = with_outlines(table, outlines, np.zeros(len(outlines)))
    return on_slices(table, shape).assign(cells_matched=np.nan)


def _against_classes(
    crowd: Crowd, own: tuple[str, ...], truth: ClassImage, region: Mask | None
) -> pd.DataFrame:
    shape = truth.values.shape
    crowd = unrolled(crowd, shape)
    names, values = truth.names, list(class_values(truth.names).values())
    if all(map(str.isdecimal, names)):
        # A bare number stands for the class that has this value in a result.
        by_value = {value: name for name, value in class_values(own).items()}
        names = tuple(by_value.get(int(name), name) for name in names)
    classes = Classes(names).including(own)
    kinds, place = len(classes.names) + 1, np.zeros(max(values, default=0) + 1, np.int32)
    place[values] = np.arange(1, len(values) + 1)
    true = relabel(truth.values, place)
    if region is not None:
        true[~region] = kinds
    outlines = pack(crowd, sheet_shape(shape))
    patterns = find_patterns(outlines, classes.indices(crowd), kinds)
    return class_task_table(
        crowd, outlines, patterns.confusion(true, len(crowd.tasks), kinds), shape
    )


def on_slices(tasks: pd.DataFrame, shape: Shape) -> pd.DataFrame:
    """A sheet's task table, with `z` as the first slice drawn on, and rows counted within it.

    A task on several slices has their whole height. An image's table is unchanged.
    """
    if len(shape) == 2:
        return tasks
    height = shape[1]
    z, top = divmod(tasks.top, height)
    bottom = tasks.bottom - z * height
    return tasks.assign(z=z, top=top.where(bottom <= height, 0), bottom=bottom.clip(upper=height))


def pixel_table(crowd: Crowd, votes: Votes, mask: Mask, region: Mask | None = None) -> pd.DataFrame:
    """The part of the task table that needs only a mask, as there is in mid-run."""
    cast = votes.sizes() if region is None else votes.tally(region)
    on_membrane = votes.tally(mask if region is None else mask & region)
    on_cell = cast - on_membrane
    counts = np.c_[on_membrane[:, 1], on_cell[:, 1], on_membrane[:, 0], on_cell[:, 0]]
    return _counts_table(crowd, counts)


def _counts_table(crowd: Crowd, counts: Array) -> pd.DataFrame:
    """The same from each task's `COUNTS`."""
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


_OUTLINED = 0.25
"""An outline stands for the object that it fits best, if their IoU is above this."""
_SPECK = 0.25
"""A speck lies in an object, and has less than this share of its area."""


def with_objects(
    table: pd.DataFrame,
    crowd: Crowd,
    polygons: Outlines,
    covered: Cover,
    objects: Labels,
    region: Mask | None = None,
) -> pd.DataFrame:
    """Add the scores for separate objects, to which empty background adds nothing.

    `overlap` is the summed IoU of a task's outlines, each with the object that it fits best, over
    their number. A whole mask claims that there is nothing else, so there each missed object
    counts as an outline with an IoU of 0. `completeness` is the share of the objects in the region
    seen that the task outlined. `OBJECT_COUNTS` are the sums behind these, and the number of
    outlines that are far smaller than an object in which they lie.
    """
    tasks, area = len(table), areas(objects)
    judged = polygons.area > 0
    if region is not None:
        column, row = polygons.centres.clip(0, np.array(region.shape[::-1]) - 1).astype(int).T
        judged &= region[row, column]
    outline, ids = covered.polygon, covered.cell
    owner, size = polygons.task[outline], polygons.area[outline]
    # `Cover.iou` takes every 0 for a wall, and would forgive an outline for enclosing background.
    iou = covered.pixels / (size + area[ids] - covered.pixels)
    best = np.zeros(len(polygons))
    np.maximum.at(best, outline, iou * judged[outline])
    stands_for = (iou == best[outline]) & (iou > _OUTLINED)
    speck = judged[outline] & (covered.pixels > size / 2) & (size < _SPECK * area[ids])

    pairs = np.unique(np.c_[owner, ids][stands_for], axis=0)
    outlined = np.bincount(pairs[:, 0], minlength=tasks)
    missed = _missed(polygons, objects, region, np.split(pairs[:, 1], np.cumsum(outlined)))
    whole_mask = np.array([task.painted for task in crowd.tasks], np.bool_)
    table = table.assign(
        cells_matched=np.bincount(polygons.task, best > 0.5, tasks) / table.polygons,
        iou_sum=np.bincount(polygons.task, best, tasks),
        objects_judged=np.bincount(polygons.task[judged], minlength=tasks) + missed * whole_mask,
        objects_outlined=outlined,
        objects_seen=outlined + missed,
        specks=np.bincount(owner[speck], minlength=tasks),
    )
    return table.assign(**_object_scores(table))


def _missed(
    polygons: Outlines, objects: Labels, region: Mask | None, outlined: list[Array]
) -> Array:
    """For each task, the objects whose centre it saw and whose id is not in its `outlined`."""
    runs, run_ids = encode(objects)
    ids, owner = np.unique(run_ids, return_inverse=True)
    length = runs[:, 2] - runs[:, 1]
    row, column = (
        (np.bincount(owner, length * middle) / np.bincount(owner, length)).astype(np.int64)
        for middle in (runs[:, 0] + 0.5, runs[:, 1:].mean(axis=1))
    )
    counted = np.ones(len(ids), np.bool_) if region is None else region[row, column]
    missed, width = np.zeros(len(polygons.task_box), np.int64), objects.shape[1]
    for task, (top, left, bottom, right) in enumerate(polygons.task_box):
        seen = counted & (top <= row) & (row < bottom) & (left <= column) & (column < right)
        ignored = polygons.ignored[slice(*polygons.ignored_starts[task : task + 2])]
        if len(ignored):
            # A pixel lies in a run if an odd number of the runs' ends come before it.
            ends = np.sort(ignored[:, :1] * width + ignored[:, 1:], axis=None)
            seen &= np.searchsorted(ends, row * width + column, side="right") % 2 == 0
        seen[np.searchsorted(ids, outlined[task])] = False
        missed[task] = seen.sum()
    return missed


def _object_scores(counts: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "overlap": counts.iou_sum / counts.objects_judged,
        "completeness": counts.objects_outlined / counts.objects_seen,
    }


def leading_score(table: pd.DataFrame) -> str:
    """The column by which a table of tasks or of workers is ranked: "overlap" or "accuracy".

    Only tables of objects have the first, and not those in files of version 1.
    """
    if "objects_judged" in table:
        return "overlap" if table.objects_judged.notna().all() else "accuracy"
    return "overlap" if "overlap" in table else "accuracy"


_PRIOR_TASKS = 3
"""The crowd's spread from task to task counts as this many of a worker's own tasks."""

_FEWEST_TO_FLAG = 3


def worker_table(tasks: pd.DataFrame) -> pd.DataFrame:
    """A row for each worker, best first, from one or several task tables joined.

    The rank follows the paper's score, `accuracy`, for packed cells, and `overlap` for objects. A
    tie goes to the first name in alphabetical order, and workers with nothing to score come last.
    `accuracy_low` and `accuracy_high` bound the accuracy with about 95% confidence. `flag` is
    empty, or the reason to look at their work.
    """
    tasks = tasks.reset_index(drop=True)
    tasks = tasks.assign(matched=tasks.cells_matched * tasks.polygons)
    grouped = tasks.groupby("worker")
    leading = leading_score(tasks)
    counts = COUNTS + OBJECT_COUNTS if leading == "overlap" else COUNTS
    sums = grouped[[*counts, "polygons", "copied", "matched"]].sum(min_count=1)
    scores = pixel_scores(sums)
    margin = _margin(tasks, scores["accuracy"])
    table = pd.DataFrame(
        {
            **(_object_scores(sums) if leading == "overlap" else {}),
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
    table["flag"] = _flags(table, sums)
    table = table.sort_values(leading, ascending=False, kind="stable").reset_index()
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


def _flags(table: pd.DataFrame, sums: pd.DataFrame) -> pd.Series:
    """Why each worker's work needs a look, or "". Outlining few or many is no reason."""
    hit, false, missed, clear = (sums[name].astype(float) for name in COUNTS)
    # Both are 0 for work at random. The first forgives what is added, and the second what is left
    # out. Their usual names are informedness and markedness.
    finds = table.sensitivity + table.specificity - 1
    is_right = hit / (hit + false) + clear / (clear + missed) - 1

    def good(scores: pd.Series) -> float:
        # The upper quartile still describes honest work when half of the crowd cheats.
        return scores.quantile(0.75)

    def reaches(share: float) -> pd.Series:
        return (finds > share * max(good(finds), 0.2)) | (
            is_right > share * max(good(is_right), 0.2)
        )

    specks = pd.Series(0, table.index)
    if "specks" in sums:
        found = sums.matched / sums.objects_seen
        # Whoever finds the result's objects may outline others besides.
        excused = (found > good(found) / 2) | (table.completeness > 0.9)
        specks = sums.specks
    else:
        # Finer or coarser cells than the result's still share its walls.
        excused = reaches(0.5)
    matched, membrane = good(table.cells_matched), good(table.membrane_score)
    unmatched = (table.cells_matched < matched / 2) & ~excused

    def reason(worker: Any) -> str:
        if worker.unmatched and worker.specks >= max(2, worker.polygons / 2):
            return (
                f"{worker.specks} of their {worker.polygons} outlines are far smaller than the "
                "objects that they lie in. They may have outlined spots, and not whole objects."
            )
        if worker.polygons >= _FEWEST_TO_FLAG:
            if worker.unmatched:
                return (
                    f"Only {worker.cells_matched:.0%} of their outlines match a cell; "
                    f"good workers reach {matched:.0%}."
                )
            if worker.copied > worker.polygons / 2:
                return f"{worker.copied} of their outlines are copies of someone else's."
        if worker.astray:
            return (
                f"Their outlines hardly overlap the result: they score {worker.membrane_score:.2f}"
                f", and good workers {membrane:.2f}."
            )
        return ""

    astray = (table.membrane_score < 0.4 * membrane) & ~reaches(0.4)
    workers = table.assign(copied=sums.copied, specks=specks, unmatched=unmatched, astray=astray)
    return pd.Series(list(map(reason, workers.itertuples())), table.index, dtype="str")


def true_task_table(
    crowd: Crowd,
    reference: Labels,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
    classes: ClassImage | None = None,
) -> pd.DataFrame:
    """The task table against a reference. Votes where it has no say count for nothing."""
    if target == "cells":
        mesh = Segmentation(reference)
        region = mesh.extent if region is None else region & mesh.extent
        if mesh.wall > 1:
            # A thick wall would be drawn as two membranes, one along each side.
            reference = fill_walls(reference) * mesh.extent
    return task_table(crowd, reference, target, membrane_width, region, classes)


def with_true_ranks(workers: pd.DataFrame, true_tasks: pd.DataFrame) -> pd.DataFrame:
    """A copy of a worker table, with `true_accuracy` and `true_rank` from `true_task_table`.

    Workers who are ranked by overlap get `true_overlap` too, which their true rank follows. These
    are missing for a worker who drew nothing where the reference applies.
    """
    # Sorted by name, so that ties fall as they do in the estimated ranking.
    grouped = true_tasks[true_tasks.worker.isin(workers.worker)].groupby("worker")
    scores = {"accuracy": pixel_scores(grouped[COUNTS].sum())["accuracy"]}
    if leading_score(workers) == leading_score(true_tasks) == "overlap":
        scores["overlap"] = _object_scores(grouped[OBJECT_COUNTS].sum())["overlap"]
    ranks = scores.get("overlap", scores["accuracy"]).rank(ascending=False, method="first")
    return workers.assign(
        **{f"true_{name}": workers.worker.map(each).astype(float) for name, each in scores.items()},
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
