"""Joins the sections of packed cells that were found slice by slice.

Two sections that touch are one cell if the workers' label volumes say so. Where those are silent,
as outlines on slices are, two sections are one if each is the other's best match.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from napari_iastaple.fusion.plus.packed.agglomeration import Partition, agglomerate
from napari_iastaple.fusion.plus.packed.fragments import Graph
from napari_iastaple.geometry.labels import (
    areas,
    unique_pairs,
    wall_contacts,
)
from napari_iastaple.geometry.outlines import cover, pack
from napari_iastaple.geometry.slices import (
    as_sheet,
    section_matches,
    sheet_runs,
)
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.runtime import parallel

_SHAPE_SAY = 0.3
"""How two sections overlap counts as this share of one worker's word."""


@dataclass(frozen=True, eq=False)
class _Links:
    """Pairs of sections that lie one over the other, or side by side."""

    lower: Array
    higher: Array
    contact: Array
    alike: Array
    """What their shapes say, from -1 for two instances to 1 for one."""


@dataclass(frozen=True, eq=False)
class _Bodies:
    """One task's label volume, as it lies over the sections."""

    owner: Array
    """For each section, the task's instance that holds most of it, or -1."""
    say: float


def link_sections(parts: Labels, answered: Array, crowd: Crowd, says: Array) -> Partition:
    """The cell of each of the numbered `parts` on the `answered` slices. `says` is by task."""
    links, area = _links(parts, answered), areas(parts)
    return _agglomerated(links, _votes(links, _bodies(parts, area, crowd, says)), area)


def _links(parts: Labels, answered: Array) -> _Links:
    beside = parallel.each(wall_contacts, list(parts))
    first, second, _ = map(np.concatenate, zip(*beside, strict=True))
    lower, higher, index = unique_pairs(first, second)
    sideways = lower, higher, np.bincount(index, minlength=len(lower)), -np.ones(len(lower))
    upward = parallel.each(
        lambda z: section_matches(parts[z[0]], parts[z[1]]), [*pairwise(answered)]
    )
    return _Links(*map(np.concatenate, zip(sideways, *upward, strict=True)))


def _bodies(parts: Labels, area: Array, crowd: Crowd, says: Array) -> list[_Bodies]:
    sheet, found = as_sheet(parts, parts.shape), []
    says = np.r_[says, np.full(len(crowd.drafts), 0.5)]
    for task, say in zip((*crowd.tasks, *crowd.drafts), says, strict=True):
        runs = [each.runs for each in task.outlines if each.runs is not None]
        # Whoever painted single slices says nothing on what belongs together.
        if any(each[0, 0] != each[-1, 0] for each in runs):
            flat = tuple(Outline(runs=sheet_runs(each, parts.shape)) for each in runs)
            under = cover(pack(Crowd((Task("", "", flat),)), sheet.shape), sheet)
            held = under.pixels > area[under.cell] / 2
            owner = np.full(len(area), -1)
            owner[under.cell[held]] = under.outline[held]
            found.append(_Bodies(owner, say))
    return found


def _votes(links: _Links, workers: list[_Bodies]) -> Array:
    """For each link, from -1 if all part its sections to 1 if all join them."""
    total, weight = _SHAPE_SAY * links.alike, np.full(len(links.alike), _SHAPE_SAY)
    for worker in workers:
        a, b = worker.owner[links.lower], worker.owner[links.higher]
        heard = worker.say * ((a >= 0) & (b >= 0))
        total += heard * np.where(a == b, 1, -1)
        weight += heard
    return total / weight


def _agglomerated(links: _Links, votes: Array, area: Array) -> Partition:
    sums = np.c_[links.contact, np.zeros((len(votes), 4))]
    graph = Graph(1.0 * area[:, None], links.lower, links.higher, sums).carrying(-votes)
    return agglomerate(graph, lambda graph, _: graph.carried())
