"""What whole outlines say about walls, and how each worker tends to err about them.

An outline that holds both sides of a wall speaks against it; one that holds a single side speaks
for it. A worker's confusion matrix here counts walls and cells, not pixels.
"""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.plus.fragments import Graph
from napari_iastaple.model.arrays import Array
from napari_iastaple.parallel import kernel
from napari_iastaple.votes.matching import Cover
from napari_iastaple.votes.polygons import Polygons, starts_of

_USUAL_COUNTS = np.array([[20.0, 1.0], [1.0, 40.0]])
"""Pseudo-counts, [wall is real, drawn]: people split or merge a few cells in a hundred."""
_DISCOUNT = 0.7
"""People tend to err at the same faint walls, so their words are not quite independent."""
_WHOLE = 0.65
"""An outline that holds less of a cell than this has split it."""


@dataclass(frozen=True, eq=False)
class Testimony:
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


def hear(cover: Cover, region: Array, graph: Graph) -> Testimony:
    """`cover` is over fragments, and `region` says which of the graph's regions each is in."""
    ends = np.concatenate([graph.lower, graph.higher])
    order = np.argsort(ends, kind="stable")
    starts = starts_of(np.bincount(ends, minlength=len(graph.moments)))
    across, wall = (
        np.concatenate([graph.higher, graph.lower])[order],
        order % max(len(graph.lower), 1),
    )
    area = graph.moments[:, 0].copy()
    return Testimony(
        *_hear(cover.polygon, region[cover.cell], cover.pixels, area, starts, across, wall)
    )


def wall_counts(testimony: Testimony, cover: Cover, graph: Graph, polygons: Polygons) -> Array:
    """Each worker's confusion counts, given the decided walls and the cover of the cells."""
    workers = len(polygons.workers)
    within = cover.pixels > np.bincount(cover.polygon, cover.pixels)[cover.polygon] / 2
    whole = cover.pixels > _WHOLE * graph.moments[cover.cell, 0]
    drawer = polygons.worker[cover.polygon]
    by_worker = testimony.polygon < len(polygons)
    speaker, stance = polygons.worker[testimony.polygon[by_worker]], testimony.stance[by_worker]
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
def _hear(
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
