"""What whole outlines say about walls, and how each worker tends to err about them.

An outline that holds both sides of a wall votes against it; one that holds a single side votes
for it. A worker's confusion matrix here counts walls and cells, not pixels.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.packed.fragments import Graph
from napari_iastaple.geometry.outlines import Cover, starts_of
from napari_iastaple.model.arrays import Array
from napari_iastaple.runtime.parallel import kernel

_USUAL_COUNTS = np.array([[20.0, 1.0], [1.0, 40.0]])
"""Pseudo-counts, [wall is real, drawn]: workers split or merge a few cells in a hundred."""
_DISCOUNT, _MOST = 0.7, 2.5
"""Workers tend to err at the same faint walls, so a vote is discounted, and has a limit."""
_SAME_ACT = 0.7
"""A task's outlines on the two sides of a wall are, by this share, one act of seeing it."""
_WHOLE = 0.65
"""An outline that holds less of a cell than this has split it."""


@dataclass(frozen=True, eq=False)
class BoundaryVotes:
    """A row for each outline and each wall of the regions that it holds."""

    outline: Array
    wall: Array
    stance: Array
    """From -1, against the wall, to 1, for it."""

    def total(self, weights: Array, walls: int) -> Array:
        """For each wall, the sum of the stances, given (outlines, 2) weights against and for."""
        weight = weights.take(2 * self.outline + (self.stance > 0))
        return np.bincount(self.wall, weight * self.stance, walls)


@dataclass(frozen=True, eq=False)
class Voters:
    """Outlines, as far as they lie over the regions of a graph."""

    cover: Cover
    task: Array
    """For each outline."""
    aim: Array
    """For each outline, the area in pixels that it may hold or miss without meaning to."""

    @classmethod
    def aiming(cls, cover: Cover, task: Array, most: Array | float) -> "Voters":
        """Outlines that stray by a share of their area, of which at most `most` counts."""
        enclosed = np.bincount(cover.outline, cover.pixels, len(task))
        return cls(cover, task, 0.3 * np.minimum(enclosed, most).clip(min=1))

    def over(self, region: Array) -> "Voters":
        """The same outlines, after the regions are renumbered."""
        return replace(self, cover=self.cover.over(region))

    def vote(self, graph: Graph, region: Array) -> BoundaryVotes:
        """The votes on a graph's walls; `region` says which of its regions each of ours is in."""
        ends = np.concatenate([graph.lower, graph.higher])
        order = np.argsort(ends, kind="stable")
        starts = starts_of(np.bincount(ends, minlength=len(graph.moments)))
        across = np.concatenate([graph.higher, graph.lower])[order]
        links = starts, across, order % max(len(graph.lower), 1)
        cover, area = self.cover, graph.moments[:, 0].copy()
        rows = cover.outline, region[cover.cell], cover.pixels
        return BoundaryVotes(*_vote(*rows, self.task, self.aim, area, *links))

    def count_errors(self, graph: Graph, region: Array, worker: Array, workers: int) -> Array:
        """(workers, 2, 2) confusion counts if these regions are the cells.

        `worker` is that of each outline.
        """
        cover, votes = self.over(region).cover, self.vote(graph, region)
        within = cover.pixels > np.bincount(cover.outline, cover.pixels)[cover.outline] / 2
        whole = cover.pixels > _WHOLE * graph.moments[cover.cell, 0]
        drawer, voter = worker[cover.outline], worker[votes.outline]
        counts = [
            np.bincount(drawer, within & whole, workers),
            np.bincount(drawer, within & ~whole, workers),
            np.bincount(voter, (-votes.stance).clip(min=0), workers),
            np.bincount(voter, votes.stance.clip(min=0), workers),
        ]
        return np.stack(counts, axis=1).reshape(-1, 2, 2).astype(np.float64)


def vote_log_odds(counts: Array) -> Array:
    """(workers, 2): the log odds that a worker's vote carries against a wall, and for one."""
    padded = counts + _USUAL_COUNTS
    rates = padded / padded.sum(axis=2, keepdims=True)
    return (np.log(rates[:, 1] / rates[:, 0]) * [-_DISCOUNT, _DISCOUNT]).clip(0, _MOST)


@kernel
def _vote(
    outline: Array,
    region: Array,
    pixels: Array,
    task: Array,
    aim: Array,
    area: Array,
    starts: Array,
    across: Array,
    wall: Array,
) -> tuple[Array, Array, Array]:
    most = 0
    for row in range(len(outline)):
        most += starts[region[row] + 1] - starts[region[row]] if pixels[row] else 0
    voters, walls = np.empty(most, np.int32), np.empty(most, np.int32)
    stances, shared = np.empty(most, np.float32), np.zeros(len(area))
    visited, latest = np.empty(len(area), np.int32), np.empty(len(wall), np.int32)
    visited[:] = latest[:] = -1
    total = last = 0
    while last < len(outline):
        first, voter = last, outline[last]
        while last < len(outline) and outline[last] == voter:
            shared[region[last]] += pixels[last]
            last += 1
        for row in range(first, last):
            own = region[row]
            if visited[own] == voter or shared[own] <= area[own] / 2:
                continue
            visited[own] = voter
            for link in range(starts[own], starts[own + 1]):
                other = across[link]
                # A sliver in or out of an outline is a matter of aim, not of intent.
                if shared[other] <= area[other] / 2:
                    stance = min(1, shared[own] / aim[voter])
                    stance *= min(1, 1.2 * area[other] / aim[voter])
                    twin = latest[wall[link]]
                    if twin >= 0 and task[voters[twin]] == task[voter]:
                        stance -= _SAME_ACT * min(stance, stances[twin])
                    latest[wall[link]] = total
                elif own < other:
                    stance = -min(1, min(area[own], area[other]) / aim[voter])
                else:
                    continue
                voters[total], walls[total], stances[total] = voter, wall[link], stance
                total += 1
        for row in range(first, last):
            shared[region[row]] = 0
    return voters[:total], walls[:total], stances[:total]
