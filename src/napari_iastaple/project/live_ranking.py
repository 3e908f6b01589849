"""Ranking the workers between fusions, as exclusions, edits and references change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_iastaple.editing.corrections import current_result
from napari_iastaple.evaluation.ranking import (
    mean_rank_difference,
    task_table,
    true_task_table,
    with_true_ranks,
    worker_table,
)
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.project.placed_crowd import crowd_on


@dataclass(frozen=True, eq=False)
class Ranking:
    workers: pd.DataFrame
    """Every worker of the job, best first. Those who are left out come last, with no rank."""
    tasks: pd.DataFrame
    """Every task that has a score, with the index of its `image`."""
    rank_difference: float = np.nan


class RankingCache:
    """Remembers each image's scores until something that they rest on is replaced."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, str], tuple[tuple[object, ...], pd.DataFrame]] = {}

    def rank(self, job: Job, edits: dict[int, object]) -> Ranking:
        """Score every task, excluded ones too, against the cells as they stand.

        `edits` holds, for each image, an object that is replaced at each edit of its cells.
        """
        fused = [index for index, work in enumerate(job.images) if work.result is not None]
        scored = [self._scores(job, index, edits.get(index)).assign(image=index) for index in fused]
        if not any(len(table) for table in scored):
            return Ranking(_counts(job.crowd), pd.DataFrame())
        tasks = pd.concat(scored, ignore_index=True)
        names = [job.images[index].image.name for index in tasks.image]
        keys = pd.MultiIndex.from_arrays([names, tasks.worker, tasks.task])
        tasks["excluded"] = keys.isin(job.exclusions.tasks) | tasks.worker.isin(
            job.exclusions.workers
        )
        workers = everyone = worker_table(tasks)
        if tasks.excluded.any():
            kept = everyone[:0] if tasks.excluded.all() else worker_table(tasks[~tasks.excluded])
            rest = everyone[~everyone.worker.isin(kept.worker)].drop(columns="rank")
            workers = pd.concat([kept, rest], ignore_index=True)
        unscored = _counts(job.crowd)
        workers = pd.concat(
            [workers, unscored[~unscored.worker.isin(workers.worker)]], ignore_index=True
        )
        truths = [self._truth(job, i) for i in fused if job.images[i].reference is not None]
        if not truths:
            return Ranking(workers, tasks)
        truth, ranked = pd.concat(truths), workers["rank"].notna()
        workers = pd.concat(
            [
                with_true_ranks(workers[ranked], truth),
                with_true_ranks(workers[~ranked], truth).drop(columns="true_rank"),
            ]
        )
        return Ranking(workers, tasks, mean_rank_difference(workers))

    def _scores(self, job: Job, index: int, edit: object) -> pd.DataFrame:
        work = job.images[index]
        basis = work.result, job.crowd, edit
        return self._recall((index, "scores"), basis, lambda: _scores(work, crowd_on(job, work)))

    def _truth(self, job: Job, index: int) -> pd.DataFrame:
        work = job.images[index]
        basis = work.result, job.crowd, work.reference, work.region, work.reference_classes
        return self._recall((index, "truth"), basis, lambda: true_scores(work, crowd_on(job, work)))

    def _recall(
        self, key: tuple[int, str], basis: tuple[object, ...], score: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        kept = self._kept.get(key)
        if kept is None or any(a is not b for a, b in zip(kept[0], basis, strict=True)):
            kept = self._kept[key] = basis, score()
        return kept[1]


def _scores(work: ImageWork, crowd: Crowd) -> pd.DataFrame:
    """The fusion's own table serves until the tasks or the cells change."""
    assert work.result is not None
    assert work.cells is not None
    result, table = work.result, work.result.tasks
    keys = set(zip(table.worker, table.task, strict=True))
    edited = bool(work.classes) or not np.array_equal(work.cells, result.cells)
    if not edited and keys == {task.key for task in crowd.tasks}:
        return table
    target, width = result.parameters.target, result.model.membrane_width
    classes = current_result(work).class_image if result.parameters.kind.by_pixel else None
    return task_table(crowd, work.cells.copy(), target, width, classes=classes)


def true_scores(work: ImageWork, crowd: Crowd) -> pd.DataFrame:
    """Score tasks against the reference of a fused image."""
    assert work.result is not None
    assert work.reference is not None
    target, width = work.result.parameters.target, work.result.model.membrane_width
    return true_task_table(
        crowd, work.reference, target, width, work.region, work.reference_classes
    )


def _counts(crowd: Crowd) -> pd.DataFrame:
    rows = [(task.worker, 1, len(task.outlines)) for task in crowd.tasks]
    frame = pd.DataFrame(rows, columns=["worker", "tasks", "polygons"])
    return frame.groupby("worker", as_index=False).sum()
