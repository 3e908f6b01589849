"""The tables by which workers are paid or refused: every task, with its platform's ids."""

from collections.abc import Iterable
from contextlib import suppress

import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.approval import rejections
from napari_iastaple.evaluation.ranking import join_tasks, task_table, worker_table
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.model.crowd import PLATFORM_IDS, Crowd, Task
from napari_iastaple.model.job import ImageWork, Job

_KEY = ["worker", "task"]
_SCORES = ["overlap", "completeness", "accuracy", "membrane_score", "cells_matched", "copied"]


def with_ids(table: pd.DataFrame, tasks: Iterable[Task]) -> pd.DataFrame:
    """One image's task table, with a column for each of the platforms' ids that its tasks have."""
    ids = {task.key: dict(task.ids) for task in tasks if task.ids}
    if not ids:
        return table
    rows = [ids.get(key, {}) for key in zip(table["worker"], table["task"], strict=True)]
    return table.join(pd.DataFrame(rows, table.index).filter(PLATFORM_IDS))


def job_task_rows(job: Job) -> pd.DataFrame:
    """A row for every task, with its `image`, ids and scores, `excluded` and `fused`."""
    images, tables, placed = [work.image for work in job.images], [], set()
    for work in job.images:
        # The tasks on an image that cannot be read are listed below.
        with suppress(InputError):
            crowd = crowd_for_image(job.crowd, work.image, images)
            placed |= {(task.key, task.ids) for task in crowd.tasks}
            table = _listed(job, crowd.tasks, work.image.name)
            if work.result is not None:
                table = table.drop(columns="polygons").merge(_scored(work, crowd), "left", on=_KEY)
            tables.append((work.image.name, table))
    others = [task for task in job.crowd.tasks if (task.key, task.ids) not in placed]
    for name in dict.fromkeys(task.image for task in others):
        tables.append((name or "", _listed(job, [t for t in others if t.image == name], name)))
    if not job.crowd.tasks:
        raise InputError("There are no workers to list. Add their annotations first.")
    rows = join_tasks(tables)
    return rows.assign(fused=rows["fused"].eq(True) if "fused" in rows else False)


def _listed(job: Job, tasks: Iterable[Task], image: str | None) -> pd.DataFrame:
    tasks = list(tasks)
    rows = [(*t.key, len(t.outlines), job.exclusions.excludes(t, image)) for t in tasks]
    return with_ids(pd.DataFrame(rows, columns=[*_KEY, "polygons", "excluded"]), tasks)


def _scored(work: ImageWork, crowd: Crowd) -> pd.DataFrame:
    """The scores of the latest fusion. Tasks that had no part in it are scored against it now."""
    result = work.result
    assert result is not None
    crowd = crowd.declared(result.parameters.complete)
    fused = result.tasks.assign(fused=True)
    keys = set(zip(fused["worker"], fused["task"], strict=True))
    left_out = [task.key not in keys for task in crowd.tasks]
    if not any(left_out):
        return fused
    target = result.parameters.target
    crowd = interpret_masks(shifted_crowd(crowd, work.crowd_shift), work.image.shape, target)
    table = task_table(
        crowd, result.cells, target, result.model.membrane_width, classes=result.class_image
    )
    others = table[[key not in keys for key in zip(table["worker"], table["task"], strict=True)]]
    return pd.concat([fused, others.assign(fused=False)] if keys else [others.assign(fused=False)])


def workers_sheet(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each worker, from `job_task_rows`. Those who were not fused have no rank."""
    grouped = rows.groupby("worker")
    table = pd.DataFrame(
        {
            **{n: grouped[n].agg(_distinct) for n in ("platform", "user_id") if n in rows},
            "excluded": grouped["excluded"].all(),
            "tasks": grouped.size(),
            "tasks_excluded": grouped["excluded"].sum(),
            "polygons": grouped["polygons"].sum().astype(int),
        }
    ).reset_index()
    if "copied" not in rows or rows["copied"].isna().all():
        return table.assign(rank=None, flag="")
    scored = rows[rows["copied"].notna()].astype({"copied": int, "polygons": int})
    scores = worker_table(scored).assign(rank=None)
    if scored["fused"].any():
        ranked = worker_table(scored[scored["fused"]])
        scores = pd.concat([ranked, scores[~scores["worker"].isin(ranked["worker"])]])
    table = table.merge(scores.drop(columns=["tasks", "polygons"]), "left", on="worker")
    return table.astype({"rank": "Int64"}).sort_values("rank", kind="stable")


def tasks_sheet(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each task, from `job_task_rows`, with its worker's flag and a verdict.

    The verdict is in the columns that MTurk takes back: an x in `Approve`, or a reason in `Reject`.
    Both are empty for a task on an image that has no result.
    """
    flags = workers_sheet(rows).set_index("worker")["flag"]
    names = [*_KEY, "image", *PLATFORM_IDS, "excluded", "fused", "polygons", *_SCORES]
    table = rows.filter(names).assign(flag=rows["worker"].map(flags))
    table = table.astype({name: "Int64" for name in ("polygons", "copied") if name in table})
    if "assignment_id" in rows:
        table = table.assign(AssignmentId=rows["assignment_id"], HITId=rows.get("hit_id"))
    if "copied" not in rows:
        return table.assign(Approve="", Reject="")
    reasons = rejections(rows.assign(flag=table["flag"]))
    approved = rows["copied"].notna() & (reasons == "")
    return table.assign(Approve=approved.map({True: "x", False: ""}), Reject=reasons)


def _distinct(values: pd.Series) -> str:
    """Two accounts may have been joined under one name."""
    return "; ".join(sorted(set(values.dropna()) - {""}))
