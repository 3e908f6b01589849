"""Keeps or drops each wall as a whole, by the outlines, the image and the cells' shapes.

An outline that holds both sides of a wall votes against it; one that holds a single side votes
for it. A worker's confusion matrix here counts walls and cells, not pixels.
"""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.geometry.outlines import Cover, Outlines, starts_of
from napari_iastaple.parallel import kernel

_USUAL_COUNTS = np.array([[20.0, 1.0], [1.0, 40.0]])
"""Pseudo-counts, [wall is real, drawn]: people split or merge a few cells in a hundred."""
_DISCOUNT = 0.7
"""People tend to err at the same faint walls, so their words are not quite independent."""
_WHOLE = 0.65
"""An outline that holds less of a cell than this has split it."""


@dataclass(frozen=True, eq=False)
class BoundaryVotes:
    """A row for each outline and each wall of the regions that it holds."""

    polygon: Array
    wall: Array
    stance: Array
    """From -1, against the wall, to 1, for it."""

    def log_odds(self, weights: Array, walls: int) -> tuple[Array, Array]:
        """The evidence for and against each wall, from (polygons, 2) weights against and for."""
        agrees = self.stance > 0
        strength = weights[self.polygon, agrees.view(np.uint8)] * abs(self.stance)
        return (
            np.bincount(self.wall, strength * agrees, walls),
            np.bincount(self.wall, strength * ~agrees, walls),
        )


def boundary_votes_of(cover: Cover, region: Array, graph: Graph) -> BoundaryVotes:
    """`cover` is over fragments, and `region` says which of the graph's regions each is in."""
    ends = np.concatenate([graph.lower, graph.higher])
    order = np.argsort(ends, kind="stable")
    starts = starts_of(np.bincount(ends, minlength=len(graph.moments)))
    across, wall = (
        np.concatenate([graph.higher, graph.lower])[order],
        order % max(len(graph.lower), 1),
    )
    area = graph.moments[:, 0].copy()
    return BoundaryVotes(
        *_boundary_votes(
            cover.polygon, region[cover.cell], cover.pixels, area, starts, across, wall
        )
    )


def wall_counts(
    boundary_votes: BoundaryVotes, cover: Cover, graph: Graph, polygons: Outlines
) -> Array:
    """Each worker's confusion counts, given the decided walls and the cover of the cells."""
    workers = len(polygons.workers)
    within = cover.pixels > np.bincount(cover.polygon, cover.pixels)[cover.polygon] / 2
    whole = cover.pixels > _WHOLE * graph.moments[cover.cell, 0]
    drawer = polygons.worker[cover.polygon]
    by_worker = boundary_votes.polygon < len(polygons)
    speaker, stance = (
        polygons.worker[boundary_votes.polygon[by_worker]],
        boundary_votes.stance[by_worker],
    )
    counts = [
        np.bincount(drawer, within & whole, workers),
        np.bincount(drawer, within & ~whole, workers),
        np.bincount(speaker, (-stance).clip(min=0), workers),
        np.bincount(speaker, stance.clip(min=0), workers),
    ]
    return np.stack(counts, axis=1).reshape(-1, 2, 2).astype(np.float64)


def word_weights(counts: Array) -> Array:
    """(workers, 2): the log odds that a worker's word carries against a wall, and for one."""
    padded = counts + _USUAL_COUNTS
    rates = padded / padded.sum(axis=2, keepdims=True)
    return (np.log(rates[:, 1] / rates[:, 0]) * [-_DISCOUNT, _DISCOUNT]).clip(min=0)


@kernel
def _boundary_votes(
    polygon: Array,
    region: Array,
    pixels: Array,
    area: Array,
    starts: Array,
    across: Array,
    wall: Array,
) -> tuple[Array, Array, Array]:
    most = 0
    for row in range(len(polygon)):
        most += starts[region[row] + 1] - starts[region[row]] if pixels[row] else 0
    speakers, walls = np.empty(most, np.int32), np.empty(most, np.int32)
    stances, shared = np.empty(most, np.float32), np.zeros(len(area))
    heard = np.full(len(area), -1, np.int32)
    total = last = 0
    while last < len(polygon):
        first, enclosed = last, 0
        while last < len(polygon) and polygon[last] == polygon[first]:
            shared[region[last]] += pixels[last]
            enclosed += pixels[last]
            last += 1
        for row in range(first, last):
            own = region[row]
            if heard[own] == polygon[first] or shared[own] <= area[own] / 2:
                continue
            heard[own] = polygon[first]
            for link in range(starts[own], starts[own + 1]):
                other = across[link]
                # A sliver in or out of an outline is a matter of aim, not of intent.
                if shared[other] <= area[other] / 2:
                    stance = min(1, shared[own] / (0.3 * enclosed))
                    stance *= min(1, area[other] / (0.25 * enclosed))
                elif own < other:
                    stance = -min(1, min(area[own], area[other]) / (0.3 * enclosed))
                else:
                    continue
                speakers[total], walls[total], stances[total] = polygon[first], wall[link], stance
                total += 1
        for row in range(first, last):
            shared[region[row]] = 0
    return speakers[:total], walls[:total], stances[:total]


WALL_WEIGHTS = np.array([0.9, 0.5, 1.1, 2.4, -1.2, -0.9, 2.9, 1.1, 1.9, -0.9, 0.7, 0.4, -0.6, 1.2])
"""One for each feature, as fitted and printed by `benchmarks/fit_walls.py`."""


def wall_features(graph: Graph, cell_width: float) -> Array:
    """(walls, features), each near 0 for a doubtful wall between cells of the usual size."""
    length = graph.sums[:, 0]
    mean, mean_log, mean_odds = (graph.sums[:, 1:] / length[:, None]).T
    area = graph.moments[:, 0].clip(min=1)
    flip = area[graph.lower] > area[graph.higher]
    small, large = (
        np.where(flip, graph.higher, graph.lower),
        np.where(flip, graph.lower, graph.higher),
    )
    log_area = np.log(area / cell_width**2).clip(-5, 2)
    ends = np.concatenate([small, large])
    around = np.bincount(ends, np.r_[log_area[large] * length, log_area[small] * length], len(area))
    around = around / np.bincount(ends, np.r_[length, length], len(area)).clip(min=1)
    stretch, hollow = _shape(graph.moments)
    joined_stretch, joined_hollow = _shape(graph.moments[small] + graph.moments[large])
    contact = np.log(length / np.sqrt(area[small])).clip(-2, 1)
    return np.stack(
        [
            np.ones(len(length)),
            mean - 0.7,
            mean_log - np.log(mean),
            mean_odds - 1,
            contact,
            log_area[small].clip(max=0) + 1,
            (log_area[small] + 2).clip(max=0),
            (log_area[small] - around[small]).clip(-3, 0),
            np.logaddexp(log_area[small], log_area[large]).clip(-2, 1),
            joined_stretch - stretch[large],
            stretch[small],
            10 * (joined_hollow - np.maximum(hollow[small], hollow[large])).clip(-0.2, 0.2),
            graph.moments[small, 6] / area[small] - 0.3,
            np.bincount(ends, minlength=len(area))[small].clip(max=5) - 4.0,
        ],
        axis=1,
    )


def _shape(moments: Array) -> tuple[Array, Array]:
    """Log of the axes' ratio, and log of how much an ellipse of the same moments is larger."""
    area = moments[:, 0].clip(min=1)
    y, x, yy, xx, xy = (moments[:, 1:6] / area[:, None]).T
    yy, xx, xy = yy - y * y + 1 / 12, xx - x * x + 1 / 12, xy - x * y
    spread = np.sqrt((yy * xx - xy * xy).clip(min=1e-3))
    return np.arccosh(((yy + xx) / (2 * spread)).clip(1, 8)), np.log(4 * np.pi * spread / area)


_PLAINLY_FALSE = -3.0
IMAGE_LIMIT = 6.0
"""The most log odds that the image has, so that it cannot overrule several good workers."""


@dataclass(frozen=True, eq=False)
class Decision:
    region: Array
    """For each fragment, the cell that it ended in; 0 stays 0."""
    graph: Graph
    boundary_votes: BoundaryVotes
    kept: Array
    """The log odds of each wall of `graph`."""
    hidden: Array
    """For each cell, the highest log odds of a wall that was dropped inside it."""


def decide(
    graph: Graph, cover: Cover, words: Array, wall_weights: Array | None, cell_width: float
) -> Decision:
    """Merge regions until each wall left is more likely real than not.

    `words` is each outline's weight against and for a wall. Without `wall_weights` the image has
    no say, and a wall stands only where outlines speak for it.
    """
    region = np.arange(len(graph.moments))
    hidden = np.full(len(region), -np.inf)
    while True:
        boundary_votes = boundary_votes_of(cover, region, graph)
        heard = np.subtract(*boundary_votes.log_odds(words, len(graph.lower)))
        features = wall_features(graph, cell_width)
        seen = -0.5 if wall_weights is None else np.einsum("wf,f->w", features, wall_weights)
        log_odds = heard + IMAGE_LIMIT * np.tanh(seen / IMAGE_LIMIT)
        dropped = _weakest(graph, log_odds)
        if not len(dropped):
            return Decision(region, graph, boundary_votes, log_odds, hidden)
        renumbered = _join(graph, dropped)
        inside = np.full(renumbered.max() + 1, -np.inf)
        np.maximum.at(inside, renumbered, hidden)
        np.maximum.at(inside, renumbered[graph.lower[dropped]], log_odds[dropped])
        graph = graph.merged(renumbered)
        region, hidden = renumbered[region], inside


def _weakest(graph: Graph, log_odds: Array) -> Array:
    """Walls that can all go at once: each is the weakest of the smaller region that it bounds."""
    false = np.flatnonzero(log_odds < 0)
    false = false[np.argsort(log_odds[false], kind="stable")]
    small, large = _by_size(graph, false)
    rank, first = np.arange(len(false)), np.full(len(graph.moments), len(false))
    np.minimum.at(first, small, rank)
    np.minimum.at(first, large, rank)
    patient = (first[large] == rank) | (log_odds[false] < _PLAINLY_FALSE)
    return false[(first[small] == rank) & patient]


def _by_size(graph: Graph, walls: Array) -> tuple[Array, Array]:
    lower, higher = graph.lower[walls], graph.higher[walls]
    flip = graph.moments[lower, 0] > graph.moments[higher, 0]
    return np.where(flip, higher, lower), np.where(flip, lower, higher)


def _join(graph: Graph, dropped: Array) -> Array:
    """New numbers for the regions, once each smaller side has joined the larger."""
    small, large = _by_size(graph, dropped)
    parent = np.arange(len(graph.moments))
    parent[small] = large
    while not np.array_equal(further := parent[parent], parent):
        parent = further
    return (np.cumsum(parent == np.arange(len(parent))) - 1)[parent]
