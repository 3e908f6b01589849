"""The costly half of fusing cells: learn the image, judge the outlines by it, and snap them."""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.emptiness import empty_space
from napari_iastaple.fusion.plus.filters import blur
from napari_iastaple.fusion.plus.fragments import Fragments, cut, open_small_cells
from napari_iastaple.fusion.plus.looks import Looks, Tally
from napari_iastaple.fusion.plus.offset import Offset
from napari_iastaple.fusion.plus.snapping import heights_under, resample, snap
from napari_iastaple.fusion.plus.trust import independence, trust_by_image, trust_by_peers
from napari_iastaple.fusion.problem import Problem, Step
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.votes.matching import Cover, cover
from napari_iastaple.votes.polygons import Polygons, owners_of
from napari_iastaple.votes.rasterize import rasterize
from napari_iastaple.votes.votes import Votes

IMAGE_WEIGHT = 2.0
"""In placing a wall, the image counts as this many outlines."""
_FEWEST_OUTLINES = 4
_WIDEST_LINE = 3.0
_DRAWN_SHARE = 0.3
"""The drawn line keeps a say, since workers also see what the network does not."""


@dataclass(frozen=True, eq=False)
class Survey:
    """On the shrunk grid. Arrays with a row for each outline follow `problem.polygons`."""

    membrane: Array
    """The chance of membrane by the image alone; 0 if it taught nothing."""
    empty: Mask
    """Where there is no tissue."""
    network: Array | None
    image_offset: Array
    trust: Array
    votes: Votes
    """The snapped outlines' votes, with each outline as a task of its own."""
    fragments: Fragments
    cover: Cover

    def only(self, kept: Array) -> "Survey":
        """Without the words of some outlines. What they taught about the image stays."""
        if kept.all():
            return self
        renumbered, old = (np.cumsum(kept) - 1).astype(np.int32), self.cover
        rows = kept[old.polygon]
        covered = Cover(renumbered[old.polygon[rows]], old.cell[rows], old.pixels[rows])
        return replace(self, trust=self.trust[kept], votes=self.votes.only(kept), cover=covered)


def survey(problem: Problem) -> Generator[Step, None, Survey]:
    polygons, width = problem.polygons, problem.scales.membrane_width
    line, cell_width = min(width, _WIDEST_LINE), problem.scales.cell_width
    yield Step("Learning the image", 0.0)
    looks, share = Looks(problem), independence(problem)
    drawn, chance = resample(polygons, 2.0), None
    if len(polygons) >= _FEWEST_OUTLINES:
        first = Tally.of(problem.votes, np.ones(problem.votes.task_count))
        chance = looks.learn_and_check(first, 300)
    taught = chance is not None
    if not taught and looks.borrow():
        chance = looks.chance()
    elsewhere = None if problem.pooled is None else problem.pooled.image_offset
    offset = Offset.uniform(elsewhere, polygons, cell_width)

    if chance is None:
        trust = trust_by_peers(problem)[0][polygons.task]
        membrane, outlines = np.zeros(problem.shape, np.float32), drawn
        votes = _own_votes(outlines, width)
    else:
        yield Step("Snapping outlines to membranes", 0.15, chance.copy)
        ridge = blur(chance, 0.6)
        lift = heights_under(drawn, ridge) - _usual(ridge, problem.coverage > 0)
        trust = trust_by_image(polygons, lift)[polygons.task]
        reach = float(np.clip(0.16 * cell_width, 2, 5))
        snapped = snap(drawn, ridge, reach, pull=0.2, bend=0.02)
        if taught:
            offset = Offset.learned(drawn, snapped, trust, cell_width)
        moved = snapped.points + offset.at(snapped.centres)[owners_of(snapped.point_starts)]
        outlines = replace(snapped, points=moved + _DRAWN_SHARE * (drawn.points - moved))
        votes = _own_votes(outlines, line)
        if taught and not problem.stop.is_set():
            yield Step("Learning the image again", 0.3)
            looks.learn(Tally.of(_own_votes(snapped, line), trust * share), 1000)
            chance = looks.chance()
        membrane = offset.applied_to(chance)

    tally, empty = Tally.of(votes, trust * share), np.zeros(problem.shape, np.bool_)
    if chance is not None:
        outlined = (tally.total > 0.5) | (problem.known != 0)
        empty = empty_space(problem.gray, outlined, cell_width)
        membrane[empty] = 0
    blend = tally.blended(membrane, IMAGE_WEIGHT if chance is not None else 0.5)
    yield Step("Finding walls", 0.45, blend.copy)
    height = blur(blend, 0.7).clip(0, 1)
    open_small_cells(height, polygons, trust * share, line)
    fragments = cut(height, membrane)
    network = None if chance is None else looks.weights
    covered = cover(outlines, fragments.labels)
    return Survey(membrane, empty, network, offset.overall, trust, votes, fragments, covered)


def _own_votes(outlines: Polygons, width: float) -> Votes:
    apart = replace(
        outlines,
        task_starts=np.arange(len(outlines) + 1),
        task_worker=outlines.worker,
        task_box=outlines.task_box[outlines.task],
    )
    return rasterize(apart, "cells", width)


def _usual(image: Array, within: Array) -> float:
    return float(image[within].mean()) if within.any() else 0.0
