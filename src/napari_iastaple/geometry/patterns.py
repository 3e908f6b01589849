"""The distinct patterns of votes in masks of classes.

Pixels that got the same votes have the same answer, and there are far fewer patterns than pixels.
The patterns form a tree: each is its parent with one more vote.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.geometry.labels import areas, overlaps
from napari_iastaple.geometry.outlines import Outlines, owners_of
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.runtime.parallel import kernel


@dataclass(frozen=True, eq=False)
class Patterns:
    """Pattern 0 has no votes. A vote is the place of a class, and 0 for the background."""

    of_pixel: Labels
    parent: Array
    task: Array
    vote: Array
    repeats: tuple[tuple[Array, Array], ...] = ()
    """For each worker who answered twice: their tasks, and by pattern what each vote loses."""

    def one_per_worker(self, task_worker: Array) -> "Patterns":
        """Where n tasks of one worker vote on a pixel, each has 1/n of a vote."""
        repeats = []
        for worker in np.flatnonzero(np.bincount(task_worker) > 1):
            own = (task_worker == worker)[:, None, None]
            times = self.total(own * np.ones((self.vote.max() + 1, 1)))
            if times.max() > 1:
                repeats.append((own, 1 - 1 / times.clip(min=1)))
        return replace(self, repeats=tuple(repeats))

    def total(self, weights: Array) -> Array:
        """For each pattern, the sum of the vectors `weights[task, vote]` over its votes."""
        tree, weights = (self.parent, self.task, self.vote), np.ascontiguousarray(weights, float)
        sums = _total(*tree, weights)
        for own, lost in self.repeats:
            sums -= lost * _total(*tree, weights * own)
        return sums

    def tally(self, values: Array, tasks: int, votes: int) -> Array:
        """For each [task, vote], the sum of the vectors `values[pattern]` that hold that vote."""
        sums = np.zeros((tasks, votes, values.shape[1]))
        _tally(self.parent, self.task, self.vote, np.array(values, np.float64), sums)
        for own, lost in self.repeats:
            sums -= own * replace(self, repeats=()).tally(values * lost, tasks, votes)
        return sums.clip(min=0) if self.repeats else sums

    def confusion(self, truth: Labels, tasks: int, kinds: int) -> Array:
        """The pixels of each [task, vote, true class]. A `truth` of `kinds` counts for none."""
        on_class = np.zeros((len(self.parent), kinds + 1))
        *pairs, shared = overlaps(self.of_pixel, truth)
        on_class[tuple(pairs)] = shared
        return self.tally(on_class[:, :-1], tasks, kinds)

    def sizes(self) -> Array:
        return areas(self.of_pixel, len(self.parent))


def find_patterns(outlines: Outlines, called: Array, kinds: int) -> Patterns:
    """The patterns, given each outline's class from 0 up. One of -1 says nothing on its pixels.

    What a task saw and left empty is a vote for the background. Of a task's outlines that overlap,
    the smaller counts.
    """
    of_pixel, tree = np.zeros(outlines.shape, np.int32), [np.zeros((1, 3), np.int32)]
    starts, spans = outlines.spans
    owner, size, votes = owners_of(starts), 1, np.where(called < 0, -1, called + 1)
    for task, (top, left, bottom, right) in enumerate(outlines.task_box):
        own = slice(*starts[outlines.task_starts[task : task + 2]])
        order = own.start + np.argsort(-outlines.area[owner[own]], kind="stable")
        unseen = outlines.ignored[slice(*outlines.ignored_starts[task : task + 2])]
        canvas = np.zeros((bottom - top, right - left), np.int8)
        _fill_runs(canvas, spans[order], votes[owner[order]], top, left)
        _fill_runs(canvas, unseen, np.full(len(unseen), -1), top, left)
        grown = _branch(of_pixel, canvas, top, left, size, kinds)
        tree.append(np.insert(grown, 1, task, axis=1))
        size += len(grown)
    return Patterns(of_pixel, *np.ascontiguousarray(np.concatenate(tree).T))


@kernel
def _fill_runs(canvas: Array, runs: Array, values: Array, top: int, left: int) -> None:
    for run in range(len(runs)):
        if 0 <= runs[run, 0] - top < len(canvas):
            start, stop = max(runs[run, 1] - left, 0), max(runs[run, 2] - left, 0)
            canvas[runs[run, 0] - top, start:stop] = values[run]


@kernel
def _branch(of_pixel: Labels, canvas: Array, top: int, left: int, size: int, kinds: int) -> Array:
    """Add one task's votes to the pixels' patterns. Returns each new one's parent and vote."""
    child = np.zeros((size, kinds), np.int32)
    grown, total = np.empty((min(canvas.size, size * kinds), 2), np.int32), 0
    for row in range(canvas.shape[0]):
        line, votes = of_pixel[top + row, left:], canvas[row]
        for column in range(len(votes)):
            pattern, vote = line[column], votes[column]
            if vote >= 0:
                if not child[pattern, vote]:
                    child[pattern, vote] = size + total
                    grown[total, 0], grown[total, 1] = pattern, vote
                    total += 1
                line[column] = child[pattern, vote]
    return grown[:total].copy()


@kernel
def _total(parent: Array, task: Array, vote: Array, weights: Array) -> Array:
    sums = np.zeros((len(parent), weights.shape[2]))
    for pattern in range(1, len(parent)):
        for at in range(sums.shape[1]):
            sums[pattern, at] = (
                sums[parent[pattern], at] + weights[task[pattern], vote[pattern], at]
            )
    return sums


@kernel
def _tally(parent: Array, task: Array, vote: Array, values: Array, sums: Array) -> None:
    for pattern in range(len(parent) - 1, 0, -1):
        for at in range(values.shape[1]):
            sums[task[pattern], vote[pattern], at] += values[pattern, at]
            values[parent[pattern], at] += values[pattern, at]
