"""How each task errs on objects: by inventing, by merging and splitting, and by passing over."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array

from napari_iastaple.fusion.instances.grouping import Objects
from napari_iastaple.fusion.instances.pieces import BLANK, Pieces, entries
from napari_iastaple.fusion.models import known_counts
from napari_iastaple.fusion.plus.trust import originality
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import local_mean
from napari_iastaple.geometry.labels import unique_pairs
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.model.arrays import Array, Mask

OVERLAP = 0.3
"""Two instances are about one thing if they share this much of the smaller. They match from an IoU
of as much, and fully from twice that."""
_PRIOR_INSTANCES = 3
"""What is expected of a worker, or of a task from its worker, counts as this many instances."""
_CHANCE, _GOOD = 0.25, 0.85
"""As shares of a good task's skill: scribbles reach the first, and all honest work the second."""
_TELLING = 0.5
"""If even good tasks match less often, all rates are raised to that: their ratios are luck."""
_LEAST_TRUST = 0.02
"""Enough to shape what nobody else drew."""
_FAINT = 0.1
"""Outlines that stand out less, in local standard deviations, cannot be judged by the image."""
_SIZE_SPREAD = 1.5
"""The least spread of the objects' log areas, so that a few alike do not make all others odd."""
_USUAL_SLIPS, _PRIOR_OBJECTS = 0.05, 10
"""Workers merge or split one object in twenty, which counts as so many of a task's own objects."""
_THOROUGH = 0.7
"""A task whose outlines surround this share of all objects in its view has searched all of it."""


@dataclass(frozen=True, eq=False)
class Reliability:
    """What the workers' word is worth. Each value is from 0 to 1."""

    trust: Array
    blank_say: Array
    """For each task: how far it can be believed, and the say of what it left blank."""
    say: Array
    """For each instance."""
    counts: Array
    """For each worker, how many instances matched another's, and how many overlapped in vain."""


def weigh(problem: Problem, pieces: Pieces) -> Reliability:
    """One worker's repeats are one opinion, and copies of another's outline count for little."""
    task, size, tasks = pieces.task, pieces.size, pieces.worker_tasks
    overlap = (pieces.pixels.T @ pieces.inside).tocoo()
    trust, counts = _trust(problem, pieces, overlap)
    own, other, worker = overlap.row, overlap.col, problem.outlines.task_worker[task]
    again = (worker[own] == worker[other]) & (3 * overlap.data > size[own] + size[other])
    share = np.ones(len(task))
    share[problem.body] = originality(problem)
    share /= np.bincount(own[again], minlength=len(task)).clip(min=1)
    alone = (np.bincount(task, share, tasks) + 1e-9) / (np.bincount(task, minlength=tasks) + 1e-9)
    say = trust[task] * share
    return Reliability(trust, trust * alone, say * _typicality(size, say), counts)


def _trust(problem: Problem, pieces: Pieces, overlap: coo_array) -> tuple[Array, Array]:
    """By how often a task's instances match those of trusted others, or else fit the image."""
    outlines, task, size, tasks = problem.outlines, pieces.task, pieces.size, pieces.worker_tasks
    own, other, shared = overlap.row, overlap.col, overlap.data
    # Whoever cuts an object up has not invented it, so their parts of it count together.
    part = 2 * shared > size[other]
    parts = csr_array((shared[part], (own[part], task[other[part]])), (len(size), tasks))
    worker = outlines.task_worker[task]
    peers = (worker[own] != worker[other]) & (shared > OVERLAP * np.minimum(size[own], size[other]))
    own, other, shared = own[peers], other[peers], shared[peers]
    held = np.maximum(entries(parts, other, task[own]), entries(parts, own, task[other]))
    np.maximum(held, shared, out=held)
    match = (held / (size[own] + size[other] - shared) / OVERLAP - 1).clip(0, 1)
    # A task's specks count for little beside its objects.
    usual = (np.bincount(task, size**2, tasks) + 1) / (np.bincount(task, size, tasks) + 1)
    counted = (size / usual[task]).clip(max=1)

    elsewhere = known_counts(outlines.workers, problem.pooled)[outlines.task_worker, 0]
    elsewhere /= np.bincount(outlines.task_worker)[outlines.task_worker, None]
    trust = expected = _fit_to_image(problem, pieces, counted)
    for _ in range(4):
        matched, tested = np.zeros((2, len(size)))
        np.maximum.at(matched, own, trust[task[other]] * match)
        np.maximum.at(tested, own, trust[task[other]])
        hits, tries = (np.bincount(task, counted * each, tasks) for each in (matched, tested))
        prior = expected * (hits.sum() + 1) / (tries.sum() + 1)
        skill = _rate(outlines, hits + elsewhere[:, 0], tries + elsewhere.sum(axis=1), prior)
        good = np.quantile(skill[np.unique(task)], 0.75, method="higher") if len(task) else 0
        lift = max(_TELLING - good, 0)
        trust = _relative(skill + lift, good + lift)
    return trust.clip(min=_LEAST_TRUST), problem.votes.by_worker(np.c_[hits, tries - hits])


def _rate(outlines: Outlines, hits: Array, tries: Array, prior: Array | float) -> Array:
    """Each task's rate, drawn towards its worker's, which is drawn towards the prior."""
    worker = outlines.task_worker
    all_hits, all_tries = (np.bincount(worker, each)[worker] for each in (hits, tries))
    record = (all_hits + _PRIOR_INSTANCES * prior) / (all_tries + _PRIOR_INSTANCES)
    return (hits + _PRIOR_INSTANCES * record) / (tries + _PRIOR_INSTANCES)


def _relative(skill: Array, good: float) -> Array:
    return np.interp(skill / good, (_CHANCE, _GOOD), (0, 1)) if good > 0 else np.ones(len(skill))


def _fit_to_image(problem: Problem, pieces: Pieces, counted: Array) -> Array:
    """For each task, whether it outlines what stands out as the others' objects do."""
    width, tasks = problem.scales.cell_width, pieces.worker_tasks
    # Complete annotations all overlap, and so can be judged by each other.
    if problem.packed or problem.complete.all():
        return np.ones(tasks)
    detail = problem.gray - local_mean(problem.gray, width / 2)
    detail /= abs(detail).max() or 1
    detail = np.tanh(detail / np.sqrt(local_mean(detail * detail, width) + np.float32(1e-9)))
    sums = np.bincount(pieces.of_pixel.reshape(-1), detail.reshape(-1) - detail.mean())
    lift = sums @ pieces.inside / pieces.size.clip(min=1)
    lift *= np.sign(lift @ counted)
    usual = lift @ counted / max(counted.sum(), 1)
    hits, tries = (np.bincount(pieces.task, counted * each, tasks) for each in (lift, 1))
    return _relative(_rate(problem.outlines, hits, tries, usual), usual * (usual > _FAINT))


def _typicality(size: Array, say: Array) -> Array:
    """1 at the size of the job's usual instance, and down to a half for specks and clumps."""
    weight = say * np.sqrt(size)
    if not weight.any():
        return np.ones(len(size))
    off = np.log(size.clip(min=1))
    off -= np.average(off, weights=weight)
    return 1 - off**2 / (off**2 + np.average(off**2, weights=weight) + _SIZE_SPREAD**2) / 2


def joining_and_parting(objects: Objects) -> tuple[Array, Array]:
    """For each of the workers' tasks, what it counts that it drew two pieces as one, and as two.

    These are the log odds that follow from its rates of merging and splitting, scaled so that no
    task outweighs two others.
    """
    tasks = objects.pieces.worker_tasks
    seen = (objects.painted > 0).sum(axis=0)[:tasks] + _PRIOR_OBJECTS
    merges, splits = (
        (each.sum(axis=0)[:tasks] + _PRIOR_OBJECTS * _USUAL_SLIPS) / seen
        for each in (objects.merged, objects.split)
    )
    log_odds = np.log([(1 - splits) / merges, (1 - merges) / splits])
    joining, parting = (log_odds / log_odds.max(initial=1)).clip(min=0.5)
    return joining, parting


@dataclass(frozen=True, eq=False)
class Opportunities:
    """A row for each of the workers' tasks and each object that it could have drawn."""

    task: Array
    object: Array
    drew: Mask
    near: Mask
    """The object lies where the task surely looked: among its outlines, or in its tile or mask."""


def hulls(problem: Problem, wanted: Mask) -> Array:
    """For each wanted task with outlines, their convex hull as seen from above; else None.

    A hull stands for the place that was searched, so a task that is declared partial has none.
    """
    import shapely

    wanted = wanted & np.array([t.complete is not False for t in problem.as_drawn.tasks], np.bool_)
    outlines, height = problem.outlines, problem.image_shape[-2]
    drawn = (outlines.area > 0) & wanted[outlines.task]
    top, left, bottom, right = outlines.boxes[drawn].T
    top, bottom = top % height, (bottom - 1) % height + 1
    corners = np.c_[left, top, right, top, right, bottom, left, bottom].reshape(-1, 2)
    points = np.full(len(outlines.task_worker), None)
    if drawn.any():
        shapely.multipoints(corners, indices=outlines.task[drawn].repeat(4), out=points)
    return np.asarray(shapely.convex_hull(points))


def opportunities(problem: Problem, objects: Objects) -> Opportunities:
    """A task that is declared partial speaks only for its outlines.

    An undeclared one speaks for its hull, and for all that it saw if its hull holds most of it.
    """
    pieces, tasks = objects.pieces, objects.pieces.worker_tasks
    own = problem.as_drawn.tasks
    sure = np.array([t.is_complete or bool(t.tile) or not t.outlines for t in own], np.bool_)
    sure &= np.array([t.complete is not False for t in own], np.bool_)
    among = np.zeros((0, 2), np.intp)
    if not sure.all():
        import shapely

        centres = shapely.STRtree(shapely.points(objects.centre[:, :-3:-1] + 0.5))
        task, found = centres.query(hulls(problem, ~sure), "intersects")
        among = np.c_[task, found][pieces.saw(objects.pivot[found], task)]

    sees_all, seen = pieces.sees_all[:tasks], pieces.said[objects.pivot][:, :tasks].tocoo()
    painted = objects.painted[:, :tasks].tocoo()
    votes = painted.sum(axis=1)
    in_view = np.where(sees_all, votes.sum(), np.bincount(seen.col, votes[seen.row], tasks))
    wide = sure | (np.bincount(among[:, 0], votes[among[:, 1]], tasks) > _THOROUGH * in_view)
    everywhere = np.meshgrid(np.flatnonzero(wide & sees_all), np.arange(len(objects)))
    pairs = (
        among,
        np.c_[painted.col, painted.row],
        np.c_[seen.col, seen.row][wide[seen.col]],
        np.reshape(everywhere, (2, -1)).T,
        _left_blank(objects, problem.complete),
    )
    task, found, index = unique_pairs(*np.concatenate(pairs).T)
    near = sure[task]
    near[index[: len(among)]] = True
    return Opportunities(task, found, entries(objects.painted, found, task) > 0, near)


_PLAINLY_SEEN = 0.1
"""A smaller share of an object may only seem to reach into a tile, as its edge is unsure."""


def _left_blank(objects: Objects, complete: Mask) -> Array:
    """Each (task, object) where a complete task saw a part of the object, and left it empty."""
    pieces = objects.pieces
    said = pieces.said[:, : pieces.worker_tasks].tocoo()
    blank = (said.data == BLANK) & complete[said.col] & (objects.group[said.row] >= 0)
    piece = said.row[blank]
    task, found, index = unique_pairs(said.col[blank], objects.group[piece])
    area = np.bincount(index, pieces.area[piece], len(task))
    return np.c_[task, found][area > _PLAINLY_SEEN * objects.area[found]]
