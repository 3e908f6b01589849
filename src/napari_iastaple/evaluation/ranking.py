"""Scores tasks and ranks workers, against a result or against a reference."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.matching import MATCHING_IOU
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.evaluation.scores import leading_score, ratio
from napari_iastaple.geometry.crowd_classes import Classes, classed_by_paint, find_classes
from napari_iastaple.geometry.labels import (
    areas,
    fill_walls,
    measure,
    relabel,
    target_mask,
    unique_pairs,
)
from napari_iastaple.geometry.outlines import Cover, Outlines, copies, cover, pack
from napari_iastaple.geometry.patterns import find_patterns
from napari_iastaple.geometry.slices import as_sheet, sections, sheet_shape, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import TARGET_KINDS, Target
from napari_iastaple.model.result import ClassImage, class_values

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
    if not TARGET_KINDS[target].by_pixel:
        crowd = find_classes([crowd]).outer_crowd(crowd)
    elif classes is not None:
        crowd = classed_by_paint(crowd)
        own = find_classes([crowd], nest=False).names
        if not classes.numbers_objects(own):
            return _against_classes(crowd, own, classes, region)
    outlines = crowd_outlines(crowd, shape, target)
    mask = target_mask(cells, TARGET_KINDS[target].packed, membrane_width)
    if len(shape) > 2:
        cells, mask = as_sheet(sections(cells), shape), as_sheet(mask, shape)
        region = None if region is None else as_sheet(region, shape)
    table = pixel_table(crowd, rasterize(outlines, target, membrane_width), mask, region)
    covered = cover(outlines, cells)
    iou = covered.best_iou(len(outlines), areas(cells))
    table = with_outlines(table, outlines, iou)
    if not TARGET_KINDS[target].packed:
        table = with_objects(table, crowd, outlines, covered, cells, region)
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
    pixels = dict(zip(COUNTS, np.rint(counts).astype(np.int64).T, strict=True))
    seconds = np.array([task.seconds for task in crowd.tasks], float)
    return pd.DataFrame(
        {
            "worker": pd.array([task.worker for task in crowd.tasks], dtype="str"),
            "task": pd.array([task.name for task in crowd.tasks], dtype="str"),
            "polygons": np.array([len(task.outlines) for task in crowd.tasks], np.int64),
            **pixels,
            **_pixel_scores(pixels),
            "cells_matched": np.full(len(counts), np.nan),
            "copied": np.zeros(len(counts), np.int64),
            **({} if np.isnan(seconds).all() else {"seconds": seconds}),
        }
    )


def _pixel_scores(counts: Mapping[str, Array]) -> dict[str, Array]:
    hit, false, missed, clear = (counts[name] for name in COUNTS)
    return {
        "accuracy": ratio(hit + clear, hit + false + missed + clear),
        "membrane_score": ratio(2 * hit, 2 * hit + false + missed),
    }


def with_outlines(table: pd.DataFrame, outlines: Outlines, iou: Array) -> pd.DataFrame:
    """Add what whole outlines say, given each one's best IoU with a cell."""
    tasks, drawn = len(table), np.diff(outlines.task_starts)
    copied = copies(outlines)[0]
    seen = outlines.area > 0
    filled, firsts = np.unique(outlines.task[seen], return_index=True)
    box, boxes = outlines.task_box.astype(np.int64), outlines.boxes[seen]
    box[filled, :2] = np.minimum.reduceat(boxes[:, :2], firsts)
    box[filled, 2:] = np.maximum.reduceat(boxes[:, 2:], firsts)
    return table.assign(
        polygons=drawn,
        cells_matched=ratio(np.bincount(outlines.task, iou > MATCHING_IOU, tasks), drawn),
        copied=np.bincount(outlines.task[copied], minlength=tasks),
        **dict(zip(("top", "left", "bottom", "right"), box.T, strict=True)),
    )


_OUTLINED = 0.25
"""An outline stands for the object that it fits best, if their IoU is above this."""
_SPECK = 0.25
"""A speck lies in an object, and has less than this share of its area."""


def with_objects(
    table: pd.DataFrame,
    crowd: Crowd,
    outlines: Outlines,
    covered: Cover,
    objects: Labels,
    region: Mask | None = None,
) -> pd.DataFrame:
    """Add the scores for separate objects, to which empty background adds nothing.

    `overlap` is the summed IoU of a task's outlines, each with the object that it fits best, over
    their number. A complete task claims that there is nothing else, so there each missed object
    counts as an outline with an IoU of 0. `completeness` is the share of the objects in the region
    seen that the task outlined. `OBJECT_COUNTS` are the sums behind these, and the number of
    outlines that are far smaller than an object in which they lie.
    """
    tasks, area = len(table), areas(objects)
    judged = outlines.area > 0
    if region is not None:
        column, row = outlines.centres.clip(0, np.array(region.shape[::-1]) - 1).astype(int).T
        judged &= region[row, column]
    outline, ids = covered.outline, covered.cell
    owner, size = outlines.task[outline], outlines.area[outline]
    # `Cover.iou` takes every 0 for a wall, and would forgive an outline for enclosing background.
    iou = covered.pixels / (size + area[ids] - covered.pixels)
    best = np.zeros(len(outlines))
    np.maximum.at(best, outline, iou * judged[outline])
    stands_for = (iou == best[outline]) & (iou > _OUTLINED)
    speck = judged[outline] & (covered.pixels > size / 2) & (size < _SPECK * area[ids])

    finder, found, _ = unique_pairs(owner[stands_for], ids[stands_for])
    outlined = np.bincount(finder, minlength=tasks)
    missed = _missed(outlines, objects, region, np.split(found, np.cumsum(outlined)))
    complete = np.array([task.is_complete for task in crowd.tasks], np.bool_)
    # To find nothing where there is nothing is one right answer.
    saw = table[COUNTS].to_numpy().any(axis=1)
    rightly_empty = (np.diff(outlines.task_starts) == 0) & (missed == 0) & saw
    counts = {
        "iou_sum": np.bincount(outlines.task, best, tasks) + rightly_empty,
        "objects_judged": np.bincount(outlines.task[judged], minlength=tasks)
        + missed * complete
        + rightly_empty,
        "objects_outlined": outlined,
        "objects_seen": outlined + missed,
        "specks": np.bincount(owner[speck], minlength=tasks),
    }
    matched = ratio(
        np.bincount(outlines.task, best > MATCHING_IOU, tasks), table.polygons.to_numpy()
    )
    return table.assign(cells_matched=matched, **counts, **_object_scores(counts))


def _missed(
    outlines: Outlines, objects: Labels, region: Mask | None, outlined: list[Array]
) -> Array:
    """For each task, the objects whose centre it saw and whose id is not in its `outlined`."""
    shapes = measure(objects)
    ids, (row, column) = shapes.ids, (shapes.centroid + 0.5).astype(np.int64).T
    counted = np.ones(len(ids), np.bool_) if region is None else region[row, column]
    missed, width = np.zeros(len(outlines.task_box), np.int64), objects.shape[1]
    for task, (top, left, bottom, right) in enumerate(outlines.task_box):
        seen = counted & (top <= row) & (row < bottom) & (left <= column) & (column < right)
        ignored = outlines.ignored[slice(*outlines.ignored_starts[task : task + 2])]
        if len(ignored):
            # A pixel lies in a run if an odd number of the runs' ends come before it.
            ends = np.sort(ignored[:, :1] * width + ignored[:, 1:], axis=None)
            seen &= np.searchsorted(ends, row * width + column, side="right") % 2 == 0
        seen[np.searchsorted(ids, outlined[task])] = False
        missed[task] = seen.sum()
    return missed


def _object_scores(counts: Mapping[str, Array]) -> dict[str, Array]:
    return {
        "overlap": ratio(counts["iou_sum"], counts["objects_judged"]),
        "completeness": ratio(counts["objects_outlined"], counts["objects_seen"]),
    }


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
    leading = leading_score(tasks)
    counts = COUNTS + OBJECT_COUNTS if leading == "overlap" else COUNTS
    tasks = tasks.assign(matched=tasks.cells_matched * tasks.polygons)
    worker, names = pd.factorize(tasks.worker, sort=True)
    sums = _sums(tasks, [*counts, "polygons", "copied", "matched"])
    scores = _pixel_scores(sums)
    margin = _margin(tasks, worker, scores["accuracy"])
    hit, false, missed, clear = (sums[name] for name in COUNTS)
    table = {
        **(_object_scores(sums) if leading == "overlap" else {}),
        "accuracy": scores["accuracy"],
        "accuracy_low": (scores["accuracy"] - margin).clip(min=0),
        "accuracy_high": (scores["accuracy"] + margin).clip(max=1),
        "sensitivity": ratio(hit, hit + missed),
        "specificity": ratio(clear, clear + false),
        "membrane_score": scores["membrane_score"],
        "cells_matched": ratio(sums["matched"], sums["polygons"]),
        "tasks": np.bincount(worker),
        "polygons": sums["polygons"].astype(np.int64),
    }
    if "seconds" in tasks:
        timed = tasks.polygons * tasks.seconds.notna()
        spent, drawn = (np.bincount(worker, each) for each in (tasks.seconds.fillna(0), timed))
        table["seconds_per_outline"] = ratio(spent, drawn)
    order = np.argsort(-table[leading], kind="stable")
    return pd.DataFrame(
        {
            "worker": names.array[order],
            "rank": np.arange(1, len(order) + 1),
            **{name: values[order] for name, values in table.items()},
            "flag": pd.array(_flags(table, sums), dtype="str")[order],
        }
    )


def _sums(tasks: pd.DataFrame, columns: list[str]) -> dict[str, Array]:
    """Each worker's sum of each column, in the order of their names; NaN if they have no value."""
    worker, sums = pd.factorize(tasks.worker, sort=True)[0], {}
    for name in columns:
        values = tasks[name].to_numpy(float, na_value=np.nan)
        known = np.bincount(worker, ~np.isnan(values))
        sums[name] = np.where(known, np.bincount(worker, np.nan_to_num(values)), np.nan)
    return sums


def _margin(tasks: pd.DataFrame, worker: Array, accuracy: Array) -> Array:
    """Two standard errors, with tasks as the units, since the pixels of one task err together."""
    scored = tasks.accuracy.notna().to_numpy()
    own, worker = tasks.accuracy.to_numpy(float)[scored], worker[scored]
    size = np.sum([tasks[name].to_numpy(float) for name in COUNTS], axis=0)[scored]
    count, squares, pixels, pixels_squared = (
        np.bincount(worker, values, len(accuracy))
        for values in (None, (own - accuracy[worker]) ** 2, size, size**2)
    )
    freedom = (count - 1).clip(min=0)
    if freedom.sum() >= _PRIOR_TASKS:
        usual = squares.sum() / freedom.sum()
    else:
        usual = own.var(ddof=1) if len(own) > 1 else np.nan
    variance = (squares + _PRIOR_TASKS * usual) / (freedom + _PRIOR_TASKS)
    return 2 * np.sqrt(variance * ratio(pixels_squared, pixels**2))


def _flags(table: Mapping[str, Array], sums: Mapping[str, Array]) -> list[str]:
    """Why each worker's work needs a look, or "". Outlining few or many is no reason."""
    hit, false, missed, clear = (sums[name] for name in COUNTS)
    # Both are 0 for work at random. The first forgives what is added, and the second what is left
    # out. Their usual names are informedness and markedness.
    finds = table["sensitivity"] + table["specificity"] - 1
    is_right = ratio(hit, hit + false) + ratio(clear, clear + missed) - 1

    def good(scores: Array) -> float:
        # The upper quartile still describes honest work when half of the crowd cheats.
        scores = scores[np.isfinite(scores)]
        return float(np.quantile(scores, 0.75)) if len(scores) else np.nan

    skill = np.fmax(*(each / max(good(each), 0.2) for each in (finds, is_right)))
    if "specks" in sums:
        found = ratio(sums["matched"], sums["objects_seen"])
        # Whoever finds the result's objects may outline others besides.
        excused = (found > good(found) / 2) | (table["completeness"] > 0.9)
    else:
        # Finer or coarser cells than the result's still share its walls.
        excused = skill > 0.5
    matched, membrane = table["cells_matched"], table["membrane_score"]
    good_matched, good_membrane = good(matched), good(membrane)
    unmatched = (matched < good_matched / 2) & ~excused
    astray = (membrane < 0.4 * good_membrane) & ~(skill > 0.4)

    def reason(worker: int) -> str:
        outlines, copied = table["polygons"][worker], sums["copied"][worker]
        specks = sums["specks"][worker] if "specks" in sums else 0
        if unmatched[worker] and specks >= max(2, outlines / 2):
            return (
                f"{specks:.0f} of their {outlines} outlines are far smaller than the "
                "objects that they lie in. They may have outlined spots, and not whole objects."
            )
        if outlines >= _FEWEST_TO_FLAG:
            if unmatched[worker]:
                return (
                    f"Only {matched[worker]:.0%} of their outlines match a cell; "
                    f"good workers reach {good_matched:.0%}."
                )
            if copied > outlines / 2:
                return f"{copied:.0f} of their outlines are copies of someone else's."
        if astray[worker]:
            return (
                f"Their outlines hardly overlap the result: they score {membrane[worker]:.2f}, "
                f"and good workers {good_membrane:.2f}."
            )
        return ""

    return [reason(worker) for worker in range(len(matched))]


def true_task_table(
    crowd: Crowd,
    reference: Labels,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
    classes: ClassImage | None = None,
) -> pd.DataFrame:
    """The task table against a reference. Votes where it has no say count for nothing."""
    if TARGET_KINDS[target].packed:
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
    true_tasks = true_tasks[true_tasks.worker.isin(workers.worker)]
    scores = {"accuracy": _pixel_scores(_sums(true_tasks, COUNTS))["accuracy"]}
    if leading_score(workers) == leading_score(true_tasks) == "overlap":
        scores["overlap"] = _object_scores(_sums(true_tasks, OBJECT_COUNTS))["overlap"]
    table = pd.DataFrame(scores, sorted(set(true_tasks.worker)))
    ranks = table.get("overlap", table.accuracy).rank(ascending=False, method="first")
    return workers.assign(
        **{f"true_{name}": workers.worker.map(each).astype(float) for name, each in table.items()},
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


def confusions(counts: pd.DataFrame) -> pd.DataFrame:
    """The mistakes in the joined `class_confusion` of some results, largest share first."""
    table = counts.groupby(["worker", "class", "called"], as_index=False)[["count"]].sum()
    table["share"] = table["count"] / table.groupby(["worker", "class"])["count"].transform("sum")
    wrong = table[(table["class"] != table.called) & (table["count"] > 0.5)]
    return wrong.sort_values(["share", "count"], ascending=False, kind="stable")
