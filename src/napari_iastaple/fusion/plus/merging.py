"""Keeps or drops each wall as a whole, weakest first, so that every cell stays closed."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.fusion.plus.testimony import Testimony, hear
from napari_iastaple.fusion.plus.wall_model import wall_features
from napari_iastaple.model.arrays import Array
from napari_iastaple.votes.matching import Cover

_PLAINLY_FALSE = -3.0
IMAGE_LIMIT = 6.0
"""The most log odds that the image has, so that it cannot overrule several good workers."""


@dataclass(frozen=True, eq=False)
class Decision:
    region: Array
    """For each fragment, the cell that it ended in; 0 stays 0."""
    graph: Graph
    testimony: Testimony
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
        testimony = hear(cover, region, graph)
        heard = np.subtract(*testimony.log_odds(words, len(graph.lower)))
        features = wall_features(graph, cell_width)
        seen = -0.5 if wall_weights is None else np.einsum("wf,f->w", features, wall_weights)
        log_odds = heard + IMAGE_LIMIT * np.tanh(seen / IMAGE_LIMIT)
        dropped = _weakest(graph, log_odds)
        if not len(dropped):
            return Decision(region, graph, testimony, log_odds, hidden)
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
