"""How much each outline's word counts, before any wall is decided."""

from itertools import islice

import numpy as np

from napari_iastaple.fusion.paper.baselines import StapleFit, rates
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.outlines import Outlines, copies, owners_of
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.result import LearnedModel
from napari_iastaple.runtime.parallel import kernel

_COPY_WEIGHT = 0.1
"""For all the copies of an outline together: only enough to break a tie."""
_WORKER_OUTLINES = 3
"""In judging a task, its worker's record counts as this many of its own outlines."""


def credibility(skill: Array) -> Array:
    """1 down to about half of the good workers' skill, and 0 from a fifth of it, or chance."""
    good = np.quantile(skill, 0.75) if len(skill) else 0
    return ((skill / good - 0.2) / 0.25).clip(0, 1) if good > 0 else np.ones(len(skill))


def trust_by_image(outlines: Outlines, lift: Array) -> Array:
    """For each task, from how much more membrane lies under each outline than under any line."""
    tasks, workers = len(outlines.task_worker), len(outlines.workers)
    drawn = np.bincount(outlines.task, minlength=tasks)
    by_worker = np.bincount(outlines.worker, minlength=workers).clip(min=1)
    record = np.bincount(outlines.worker, lift, workers) / by_worker
    own = np.bincount(outlines.task, lift, tasks) + _WORKER_OUTLINES * record[outlines.task_worker]
    trust = np.zeros(tasks)
    trust[drawn > 0] = credibility((own / (drawn + _WORKER_OUTLINES))[drawn > 0])
    return trust


def trust_by_peers(problem: Problem, elsewhere: Array | float = 0.0) -> tuple[Array, Array]:
    """For each task, from its worker's informedness after a few STAPLE steps; and their counts."""
    fit = StapleFit(problem, pooled=False)
    list(islice(fit.iterate(), 3))
    found = rates(fit.counts + elsewhere, 1.0)
    informedness = found[:, 1, 1] + found[:, 0, 0] - 1
    return credibility(informedness)[problem.outlines.task_worker], fit.counts


def reputation(workers: tuple[str, ...], pooled: LearnedModel | None) -> Array:
    """For each worker, from how often they drew whole cells in all of the job's images."""
    if pooled is None or pooled.confusion is None:
        return np.ones(len(workers))
    whole, broken = pooled.confusion[:, 0].T
    known = dict(zip(pooled.workers, credibility((whole + 3) / (whole + broken + 3)), strict=True))
    return np.array([known.get(name, 1.0) for name in workers])


def duplicate_weight(problem: Problem) -> Array:
    """For each outline, its share of one opinion: repeats split it, and copies get little."""
    outlines = problem.outlines
    x, y = outlines.centres.T
    order = np.lexsort((y, outlines.worker))
    near = 0.35 * np.sqrt(outlines.area)
    share = np.empty(len(outlines))
    share[order] = 1 / _repeats(outlines.worker[order], x[order], y[order], near[order])
    share *= originality(problem)
    share[_cut_by_tile(outlines)] *= _COPY_WEIGHT
    return share * reputation(outlines.workers, problem.pooled)[outlines.worker]


def originality(problem: Problem) -> Array:
    """1 for each outline, and little for a copy of another worker's."""
    copied, original = copies(problem.outlines)
    return np.where(copied, _COPY_WEIGHT / np.bincount(original, copied)[original].clip(min=1), 1)


def _cut_by_tile(outlines: Outlines) -> Array:
    """Outlines that run along their tile's edge, where all who saw it draw the same false wall."""
    cut = np.zeros(len(outlines), np.bool_)
    if (outlines.task_box == [0, 0, *outlines.shape]).all():
        return cut
    owner, after = owners_of(outlines.point_starts), outlines.successor
    for side, image_edge in enumerate((0, 0, *outlines.shape)):
        across, along = outlines.points.T[:: 1 if side % 2 else -1]
        edge = outlines.task_box[outlines.task, side]
        on = (across - edge[owner]) * (1 if side < 2 else -1) < 1.5
        length = np.bincount(owner, on * on[after] * abs(along[after] - along), len(cut))
        cut |= (edge != image_edge) & (length > 0.3 * np.sqrt(outlines.area))
    return cut


@kernel
def _repeats(worker: Array, x: Array, y: Array, near: Array) -> Array:
    """How many outlines of the same worker are centred near each; sorted by worker, then y."""
    count = np.zeros(len(worker))
    for own in range(len(worker)):
        count[own] += 1
        for other in range(own + 1, len(worker)):
            if worker[other] != worker[own] or y[other] - y[own] > near[own]:
                break
            if np.hypot(x[other] - x[own], y[other] - y[own]) <= min(near[own], near[other]):
                count[own] += 1
                count[other] += 1
    return count
