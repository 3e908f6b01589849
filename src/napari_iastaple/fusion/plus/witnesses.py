"""What each task's word on separate objects is worth: where it drew, and where it did not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.fusion.instances import SAME_OBJECT, Candidates, Pairs
from napari_iastaple.fusion.models import known_counts
from napari_iastaple.fusion.plus.trust import originality
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import local_mean, shrink
from napari_iastaple.geometry.outlines import Outlines, owners_of, with_room
from napari_iastaple.parallel import in_pieces, kernel

_PRIOR_OUTLINES = 3
"""What is expected of a worker, or of a task from its worker, counts as this many outlines."""
_LEAST_TRUST = 0.02
_ENOUGH_PIXELS = 2**18
_FAR = 2.0**40
_ANGLES = np.arange(8) * np.pi / 8
_AXES = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
"""A hull is kept as its extent along each of these (row, column) directions."""


@dataclass(frozen=True, eq=False)
class Witnesses:
    """The people's outlines, weighed."""

    pairs: Pairs
    trust: Array
    """For each task, from 0 to 1."""
    independence: Array
    """For each outline, its share of one opinion: repeats split it, and copies get little."""
    counts: Array
    """For each worker, how many outlines matched another's, and how many overlapped in vain."""
    slip: float
    """How often a trusted outline that overlaps another's does not match it."""
    hulls: Array
    """(tasks, 8, 2): the least and the greatest position of each task's pixels on each axis."""


def weigh(problem: Problem) -> Witnesses:
    """Trust a task as far as its outlines match trusted others', and else as they fit the image."""
    polygons = problem.polygons
    pairs, task, worker = Pairs.of(polygons), polygons.task, polygons.worker
    same_worker = worker[pairs.own] == worker[pairs.other]
    repeats = pairs.where(same_worker & (pairs.iou > SAME_OBJECT))
    repeats = repeats.where(task[repeats.own] != task[repeats.other])
    original = originality(problem)
    independence = original / (1 + np.bincount(repeats.own, minlength=len(polygons)))

    crossing = (task[pairs.own] == task[pairs.other]) & (pairs.iou < 0.7)
    tidy = 1 - pairs.highest(crossing & (pairs.of_smaller > 0.3))
    ones = np.ones(len(polygons))
    expected = _relative(polygons, _by_task(polygons, tidy, ones, 1.0)) * _fit_to_image(problem)

    peers = pairs.where(~same_worker & (pairs.of_smaller > 0.3))
    # A copy proves nothing about its original, nor the original about the copy.
    peers = peers.where(
        ((original[peers.own] == 1) & (original[peers.other] == 1)) | (peers.iou < 0.9)
    )
    elsewhere = known_counts(polygons.workers, problem.pooled)[:, 0]
    trust, match = expected, ((peers.iou - 0.3) / 0.3).clip(0, 1)
    for _ in range(4):
        say = trust[task[peers.other]]
        matched, tested = peers.highest(say * match), peers.highest(say)
        trust = _relative(polygons, _by_task(polygons, matched, tested, 0.85 * expected, elsewhere))
    counts = [np.bincount(worker, each, len(elsewhere)) for each in (matched, tested - matched)]
    credible = trust[task] * tested
    astray = peers.highest(peers.iou * (say > 0.5)) < SAME_OBJECT
    slip = float((credible @ astray + 0.3) / (credible.sum() + 3))
    trust = trust.clip(min=_LEAST_TRUST)
    hulls = _hulls(polygons)
    if problem.volume:
        # A label volume says by its blank slices, and not by a hull, where nobody worked.
        hulls[[each.painted for each in problem.crowd.tasks]] = -_FAR, _FAR
    return Witnesses(pairs, trust, independence, np.transpose(counts), slip, hulls)


def _by_task(
    polygons: Outlines,
    hits: Array,
    tries: Array,
    prior: Array | float,
    earlier: Array | None = None,
) -> Array:
    """Each task's rate, drawn towards its worker's, which is drawn towards the prior."""
    worker, workers = polygons.task_worker, len(polygons.workers)
    hits, tries = (np.bincount(polygons.task, each, len(worker)) for each in (hits, tries))
    earlier = np.zeros((workers, 2)) if earlier is None else earlier
    all_hits = np.bincount(worker, hits, workers) + earlier[:, 0]
    all_tries = np.bincount(worker, tries, workers) + earlier.sum(axis=1)
    record = (all_hits[worker] + _PRIOR_OUTLINES * prior) / (all_tries[worker] + _PRIOR_OUTLINES)
    return (hits + 2 * _PRIOR_OUTLINES * record) / (tries + 2 * _PRIOR_OUTLINES)


def _good(polygons: Outlines, skill: Array) -> float:
    drew = np.diff(polygons.task_starts) > 0
    return float(np.quantile(skill[drew], 0.75, method="higher")) if drew.any() else 0.0


def _relative(polygons: Outlines, skill: Array) -> Array:
    """1 near the good tasks' skill, and 0 from a quarter of it."""
    good = _good(polygons, skill)
    return ((skill / good - 0.25) / 0.6).clip(0, 1) if good > 0 else np.ones(len(skill))


def _fit_to_image(problem: Problem) -> Array:
    """For each task, whether it outlines what stands out as the others' objects do."""
    polygons, width = problem.polygons, problem.scales.cell_width
    # A large image has outlines enough to judge a task on a coarser grid.
    step = max(1, int(min(width / 4, np.sqrt(problem.gray.size / _ENOUGH_PIXELS))))
    gray, polygons, width = shrink(problem.gray, step), polygons.shrunk(step), width / step
    detail = gray - local_mean(gray, width / 2)
    detail /= abs(detail).max() or 1
    detail /= np.sqrt(local_mean(detail * detail, width) + np.float32(1e-9))
    np.tanh(detail, out=detail)
    detail -= detail.mean()
    lift = _sums(*polygons.spans, detail) / polygons.area.clip(min=1)
    lift *= np.sign(lift.sum())
    ones = np.ones(len(lift))
    skill = _by_task(polygons, lift, ones, float(lift.sum() / max(len(lift), 1)))
    if len(lift) < 10 or _good(polygons, skill) < 0.15:
        return np.ones(len(skill))
    return _relative(polygons, np.minimum(skill, 0.8 * _good(polygons, skill)))


@kernel
def _sums(starts: Array, runs: Array, image: Array) -> Array:
    sums = np.zeros(len(starts) - 1)
    for outline in range(len(sums)):
        for run in range(starts[outline], starts[outline + 1]):
            for column in range(runs[run, 1], runs[run, 2]):
                sums[outline] += image[runs[run, 0], column]
    return sums


def _hulls(polygons: Outlines) -> Array:
    starts, spans = polygons.spans
    return _extremes(starts[polygons.task_starts], spans, _AXES)


@kernel
def _extremes(starts: Array, spans: Array, axes: Array) -> Array:
    hulls = np.empty((len(starts) - 1, len(axes), 2))
    for task, axis in np.ndindex(hulls.shape[:2]):
        low, high, down, right = np.inf, -np.inf, axes[axis, 0], axes[axis, 1]
        for span in range(starts[task], starts[task + 1]):
            level = (spans[span, 0] + 0.5) * down
            low = min(low, level + spans[span, 1] * right)
            high = max(high, level + spans[span, 2] * right)
        hulls[task, axis, 0], hulls[task, axis, 1] = low, high
    return hulls


@dataclass(frozen=True, eq=False)
class Sightings:
    """A row for each task and each candidate that it could have drawn."""

    task: Array
    candidate: Array
    attention: Array
    """1 among the task's outlines, and elsewhere in its region the task's `thoroughness`."""
    own: Array
    """The weight of the task's outline among the candidate's, or 0."""
    marked: Mask
    """The task outlined the place, as this candidate or in another way."""
    thoroughness: Array
    """For each task, from 0 if it worked on a part of its region to 1 if on all of it."""


def sightings(
    polygons: Outlines, hulls: Array, found: Candidates, pairs: Pairs, weight: Array
) -> Sightings:
    """`polygons` are the people's. They come first among the outlines of the other arguments."""
    people, size = len(polygons), max(len(found), 1)
    places = np.ascontiguousarray(found.shapes.centres[:, ::-1])
    votes = found.total(weight * (np.arange(len(weight)) < people))
    rows, thoroughness = _in_sight(
        places, places @ _AXES.T, votes, hulls, polygons.task_box, *_ignored(polygons)
    )
    task, candidate, near = rows.T.astype(np.int64)

    def lookup(tasks: Array, candidates: Array, values: Array) -> Array:
        keys, index = np.unique(tasks.astype(np.int64) * size + candidates, return_inverse=True)
        sums, wanted = np.append(np.bincount(index, values), 0), task * size + candidate
        place = np.searchsorted(keys, wanted)
        return sums[place] * (np.append(keys, -1)[place] == wanted)

    member = np.flatnonzero(found.of_outline[:people] >= 0)
    own = lookup(polygons.task[member], found.of_outline[member], weight[member])
    is_seed = np.zeros(len(weight), np.bool_)
    is_seed[found.seed] = True
    on = pairs.where(is_seed[pairs.own] & (pairs.other < people))
    covered = lookup(polygons.task[on.other], found.of_outline[on.own], on.shared / on.area[on.own])
    attention = np.where(near, 1, thoroughness[task])
    return Sightings(task, candidate, attention, own, (own > 0) | (covered > 0.4), thoroughness)


def _ignored(polygons: Outlines) -> tuple[Array, Array, Array]:
    """Each task's ignored runs in reading order, and a key for each that rises within a task."""
    runs = polygons.ignored
    keys = runs[:, 0].astype(np.int64) << 32 | runs[:, 1]
    order = np.lexsort((keys, owners_of(polygons.ignored_starts)))
    return polygons.ignored_starts, runs[order], keys[order]


@kernel
def _bisect(keys: Array, key: int, low: int, high: int) -> int:
    """Python's `bisect_left`. `np.searchsorted` is slow to compile."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@kernel
def _in_sight(
    places: Array,
    along: Array,
    votes: Array,
    hulls: Array,
    boxes: Array,
    ignored_starts: Array,
    ignored: Array,
    keys: Array,
) -> tuple[Array, Array]:
    rows, total = np.empty((1024, 3), np.int32), 0
    thoroughness, state = np.empty(len(hulls)), np.empty(len(places), np.int8)
    thoroughness[:] = 1
    for task in range(len(hulls)):
        top, left, bottom, right = boxes[task]
        first, last = ignored_starts[task], ignored_starts[task + 1]
        within = everywhere = 0.0
        for index in range(len(places)):
            y, x, state[index] = places[index, 0], places[index, 1], -1
            if not (top <= y < bottom and left <= x < right):
                continue
            if last > first:
                run = _bisect(keys, (int(y) << 32 | int(x)) + 1, first, last) - 1
                if run >= first and ignored[run, 0] == int(y) and x < ignored[run, 2]:
                    continue
            state[index] = 1
            for axis in range(along.shape[1]):
                if not hulls[task, axis, 0] <= along[index, axis] <= hulls[task, axis, 1]:
                    state[index] = 0
                    break
            within += votes[index] * state[index]
            everywhere += votes[index]
        # An empty answer speaks for its whole region.
        if np.isfinite(hulls[task, 0, 0]) and everywhere > 0:
            thoroughness[task] = min(max((within / everywhere - 0.55) / 0.25, 0.0), 1.0)
        least = 0 if thoroughness[task] > 0 else 1
        for index in range(len(places)):
            if state[index] >= least:
                if total == len(rows):
                    rows = with_room(rows, total, 1)
                rows[total, 0], rows[total, 1], rows[total, 2] = task, index, state[index]
                total += 1
    return rows[:total], thoroughness


def scrutiny(
    polygons: Outlines,
    hulls: Array,
    weight: Array,
    whole: Mask,
    zones: Sequence[tuple[float, float]],
    least: float,
) -> Mask:
    """Where the summed weight of the tasks whose hull lies near is above `least`.

    Each of the `zones` is a margin round the hulls, and the share of the weight that counts within
    it. The `whole` tasks count all over their region.
    """
    layers, regions = [], (polygons.task_box, *_ignored(polygons))
    for margin, share in zones:
        grown = hulls + np.array([-margin, margin])
        grown[whole] = -np.inf, np.inf
        tasks = np.flatnonzero((weight > 0) & (grown[:, 0, 0] < grown[:, 0, 1]))
        layers.append((tasks, share * weight, grown))
    above = np.empty(polygons.shape, np.bool_)

    def band(top: int, bottom: int) -> None:
        total = np.zeros(above[top:bottom].shape, np.float32)
        for layer in layers:
            _fill(top, *layer, _AXES, *regions, total)
        np.greater(total, least, out=above[top:bottom])

    in_pieces(band, len(above))
    return above


@kernel
def _fill(
    first: int,
    tasks: Array,
    weight: Array,
    hulls: Array,
    axes: Array,
    boxes: Array,
    ignored_starts: Array,
    ignored: Array,
    keys: Array,
    total: Array,
) -> None:
    """`total` holds the rows from `first` on."""
    for task in tasks:
        top, left, bottom, right = boxes[task]
        top, bottom = max(top, first), min(bottom, first + len(total))
        hull, run, last = hulls[task], ignored_starts[task], ignored_starts[task + 1]
        run = _bisect(keys, first << 32, run, last)
        own = np.float32(weight[task])
        for row in range(int(max(top, hull[0, 0])), int(min(bottom, hull[0, 1]))):
            start, stop = float(left), float(right)
            for axis in range(1, len(axes)):
                level = (row + 0.5) * axes[axis, 0]
                start = max(start, (hull[axis, 0] - level) / axes[axis, 1])
                stop = min(stop, (hull[axis, 1] - level) / axes[axis, 1])
            line, column, end = total[row - first], int(start), int(np.ceil(stop))
            while column < end:
                while run < last and (ignored[run, 0], ignored[run, 2]) <= (row, column):
                    run += 1
                in_row = run < last and ignored[run, 0] == row
                for seen in range(column, min(ignored[run, 1], end) if in_row else end):
                    line[np.uint64(seen)] += own
                column = ignored[run, 2] if in_row else end
