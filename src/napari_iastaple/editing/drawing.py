"""The outlines that the user draws in the dock, and where one more would help most."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import points_in_poly

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import Job
from napari_iastaple.model.result import Result
from napari_iastaple.model.slide import on_slide_of

SOURCE = "drawn here"
"""Tells the user's own tasks from all others, even after the worker is renamed."""
_WORKER, _TASK = "me", "own outlines"
_REACH = 3
"""In cell widths. Cells this near to an outline mostly look like it, and have little to add."""


def _own_tasks(job: Job) -> list[Task]:
    name = job.images[job.current].image.name if job.images else None
    alone = len(job.images) == 1
    return [t for t in job.crowd.tasks if t.source == SOURCE and (alone or t.image == name)]


def own_outlines(job: Job) -> tuple[Outline, ...]:
    """What the user has drawn on the current image."""
    return tuple(outline for task in _own_tasks(job) for outline in task.outlines)


def with_own_outlines(job: Job, outlines: Sequence[Outline]) -> Crowd:
    """The job's crowd with these as the user's one partial task on the current image."""
    earlier = _own_tasks(job)
    tasks = [task for task in job.crowd.tasks if task not in earlier]
    if outlines:
        worker = next((task.worker for task in job.crowd.tasks if task.source == SOURCE), _WORKER)
        # Naming the only image would disown tasks that know it by another name.
        # A task that names none would lie in a slide's coordinates, and not in its region's.
        shown = job.images[job.current].image
        image = shown.name if len(job.images) > 1 or on_slide_of(shown) else None
        tasks.append(
            Task(worker, _TASK, tuple(outlines), image=image, source=SOURCE, complete=False)
        )
    return replace(job.crowd, tasks=tuple(tasks))


def outline_at(outlines: Sequence[Outline], point: Array, z: int | None) -> Outline | None:
    """The latest of the polygons that holds a point (x, y) on a slice."""
    holding = (o for o in reversed(outlines) if o.z == z and points_in_poly([point], o.points)[0])
    return next(holding, None)


def next_place(result: Result, skipped: Sequence[Array] = ()) -> Array | None:
    """The centre (x, y), and z in a volume, of the cell whose outline would help most.

    That is a suspect cell, far from those that were outlined or corrected and from the `skipped`
    places. None if the result holds only what was drawn.
    """
    table, width = result.cell_table, result.model.cell_width
    centres = table[[axis for axis in "xyz" if axis in table]].to_numpy(float)
    known = table.support.isin(["workers", "corrected"]).to_numpy()
    gain = table.suspicion.fillna(0).to_numpy(float) * ~known
    # An outline teaches by its length, so a speck has little to teach however suspect it is.
    size = table["volume" if "volume" in table else "area"].to_numpy(float)
    if not gain.any():
        return None
    gain *= np.minimum(size / np.median(size), 1)
    if len(visited := np.vstack([centres[known], *skipped])):
        distance = KDTree(visited).query(centres)[0]
        gain *= -np.expm1(-((distance / (_REACH * width)) ** 2))
    # A cell that the image's edge cuts cannot be outlined whole.
    cut = np.r_[result.cells[..., [0, -1], :].ravel(), result.cells[..., [0, -1]].ravel()]
    whole = gain * ~table.cell.isin(cut).to_numpy()
    gain = whole if whole.any() else gain
    return centres[gain.argmax()] if gain.any() else None
