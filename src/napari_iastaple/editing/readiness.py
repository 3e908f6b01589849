"""Whether a result rests on enough to be believed. The dock and the commands all ask here."""

from dataclasses import dataclass

import numpy as np
import scipy  # Loads its parts on first use.

from napari_iastaple.editing.corrections import reviewed_ids
from napari_iastaple.errors import count
from napari_iastaple.geometry.labels import unique_pairs
from napari_iastaple.model.arrays import Mask
from napari_iastaple.model.crowd import Task
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.result import DISTRUST, Result

ENOUGH_CELLS = 10
"""Fewer outlined or reviewed cells may well all be easy ones, and say little about the rest."""
_MOSTLY = 0.5
"""If workers voted on this share of the tissue, the result rests on them and not on the image."""


@dataclass(frozen=True)
class Shortfall:
    """Why a result and its estimate of the errors cannot be relied on yet, and what would help."""

    reason: str
    """A few words, without a full stop."""
    advice: str

    def __str__(self) -> str:
        return f"{self.reason}. {self.advice}"


def shortfall(job: Job, work: ImageWork | None) -> Shortfall | None:
    """What the result of one of a job's images lacks, as its review stands. None if nothing."""
    if work is None or (result := work.result) is None:
        return None
    cells, learned = result.cell_table, result.model.segments_images
    if any(each.startswith(DISTRUST) for each in result.messages):
        return Shortfall("The result does not fit the outlines", "Check the target and the method.")
    if result.unlike:
        if 0 < len(cells) <= len(reviewed_ids(work)):
            return None
        return Shortfall("Unlike the images learned from", "Check all of it.")
    # All outlines of a job count for each of its images, so that they ask for the same.
    shared = job.learned.outlines_seen if job.learned else job.crowd.polygon_count
    outlines = shared if result.tasks.empty else max(shared, result.model.outlines_seen)
    if (learned and outlines >= ENOUGH_CELLS) or _is_annotated(job, result, work.tissue):
        return None
    if not learned and not (cells.support == "draft").any():
        undeclared = any(task.complete is None for task in _tasks(job, result))
        otherwise = ", or say that workers marked everything" * undeclared
        return Shortfall("Only what was drawn is found", f"Outline more {result.noun}s{otherwise}.")
    reviewed = reviewed_ids(work)
    missing = ENOUGH_CELLS - outlines - _decisions(work, reviewed)
    if missing <= 0 or (len(cells) and reviewed.issuperset(cells.cell)):
        return None
    more = count(missing, f"more {result.noun}")
    return Shortfall("Too little to go on", f"Outline or review at least {more}.")


def _decisions(work: ImageWork, reviewed: set[int]) -> int:
    """How many reviews there were. Cells that traded pixels, as in a merge or a split, are one."""
    if not reviewed or work.result is None or work.cells is None:
        return 0
    groups, changed = scipy.cluster.hierarchy.DisjointSet(reviewed), work.result.cells != work.cells
    givers, takers, _ = unique_pairs(work.result.cells[changed], work.cells[changed])
    for pair in zip(givers.tolist(), takers.tolist(), strict=True):
        if reviewed.issuperset(pair):
            groups.merge(*pair)
    return int(groups.n_subsets)


def _tasks(job: Job, result: Result) -> list[Task]:
    keys = set(zip(result.tasks.worker, result.tasks.task, strict=True))
    return [t for t in job.crowd.declared(result.parameters.complete).tasks if t.key in keys]


def _is_annotated(job: Job, result: Result, tissue: Mask | None) -> bool:
    """Whether the workers have had their say on most of the image."""
    voted = result.coverage if tissue is None else result.coverage[tissue]
    if np.count_nonzero(voted) < _MOSTLY * voted.size:
        return False
    if result.parameters.kind.packed:
        return True
    # Between objects a task votes for background, even if its worker only drew a few of them.
    tasks, same_objects = _tasks(job, result), result.cell_table.outlines.median() > 1
    return any(t.is_complete or (t.complete is None and (t.tile or same_objects)) for t in tasks)
