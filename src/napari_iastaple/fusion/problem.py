"""What every method is given, and what it must give back."""

import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event
from typing import Any

import numpy as np

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.crowd import Crowd, Task
from napari_iastaple.fusion.scales import Scales
from napari_iastaple.geometry.filters import enlarge, repeat, sample, shrink
from napari_iastaple.geometry.labels import watershed
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.geometry.votes import Votes, rasterize
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import LearnedModel, Result


class FusionCache:
    """The costly first part of the last fusion of an image."""


@dataclass(frozen=True, eq=False)
class Groundwork:
    settings: tuple[object, ...]
    tasks: tuple[object, ...]
    """See `identities`."""
    polygons: Outlines
    votes: Votes
    scales: Scales
    channel_weights: Array
    corrected_pixels: int
    oversegmentation: object = None
    """What iastaple-plus learned of the image and the outlines."""

    def tasks_kept(
        self, today: tuple[object, ...], settings: tuple[object, ...], corrected: int
    ) -> Array | None:
        """Which of its tasks the crowd still has, if it has nearly all and no others."""
        if settings != self.settings or not len(self.polygons):
            return None
        outlined = min(self.polygons.area.sum(), np.prod(self.polygons.shape))
        if abs(corrected - self.corrected_pixels) > _MOST_CHANGE * outlined:
            return None
        present = set(today)
        if tuple(task for task in self.tasks if task in present) != today:
            return None
        kept = np.array([task in present for task in self.tasks], np.bool_)
        return kept if np.mean(~kept[self.polygons.task]) <= _MOST_CHANGE else None


@dataclass(frozen=True, eq=False)
class Problem:
    gray: Array
    crowd: Crowd
    polygons: Outlines
    votes: Votes
    scales: Scales
    parameters: Parameters
    known: Array
    """int8: 1 where the user's corrections fix membrane or foreground, -1 the other label, or 0."""
    corrected: Labels | None
    pooled: LearnedModel | None
    previous: Result | None
    stop: Event
    groundwork: Groundwork
    kept: Array | None
    """Which of the groundwork's tasks are in `crowd`, if it comes from an earlier fusion."""

    @property
    def shape(self) -> Shape:
        return self.gray.shape

    @property
    def packed(self) -> bool:
        """Whether the target is packed cells, and not separate objects."""
        return self.parameters.target == "cells"

    @cached_property
    def coverage(self) -> Array:
        return self.votes.coverage()

    @property
    def step(self) -> int:
        """How much to shrink the image, to come near cells of 20 px with membranes of 3."""
        cell, membrane = self.scales.cell_width, self.scales.membrane_width
        if not self.packed:
            return max(1, int(cell / 24))
        return max(1, min(round(np.sqrt(cell / 20 * membrane / 3)), int(cell / 14)))

    def shrunk(self) -> "Problem":
        step, scales = self.step, self.scales
        if step == 1:
            return self
        polygons = self.polygons.shrunk(step)
        return replace(
            self,
            gray=shrink(self.gray, step),
            polygons=polygons,
            votes=rasterize(polygons, self.parameters.target, scales.membrane_width / step),
            scales=Scales(
                scales.membrane_width / step, scales.cell_width / step, scales.shading_scale / step
            ),
            known=sample(self.known, step),
            corrected=None if self.corrected is None else sample(self.corrected, step),
        )

    def model(self, kind: type[LearnedModel] = LearnedModel, **parts: Any) -> LearnedModel:
        return kind(
            **vars(self.scales),
            workers=self.polygons.workers,
            channel_weights=self.groundwork.channel_weights,
            outlines_seen=len(self.polygons),
            **parts,
        )

    def vote_share(self) -> Array:
        """The share of the votes that are for membrane; NaN where there are none."""
        weights = np.ones((self.votes.task_count, 2))
        share = self.votes.total(weights * [0, 1])
        with np.errstate(invalid="ignore"):
            share /= self.votes.total(weights)
        return share


@dataclass(frozen=True, eq=False)
class Step:
    """A method's report in mid-run."""

    phase: str
    fraction: float
    probability: Callable[[], Array] | None = None
    change: float | None = None


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What a method that decides walls as wholes made of them, as log odds."""

    lower: Array
    higher: Array
    """The cells on the two sides of each kept wall, in rising order of pair."""
    kept: Array
    hidden: Array
    """For each cell, the likeliest wall that was dropped inside it."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A method's answer. What it leaves as None follows from the probability."""

    probability: Array
    model: LearnedModel
    cells: Labels | None = None
    background: Mask | None = None
    """For each id in `cells`, whether it is empty space and no cell."""
    landscape: Array | None = None
    """The uint8 heights along whose ridges the walls run."""
    verdicts: Verdicts | None = None
    trust: Array | None = None
    """For each polygon, how much its word counts, from 0 to 1."""
    messages: tuple[str, ...] = ()
    oversegmentation: object = None
    """For the groundwork."""


Steps = Generator[Step, None, Estimate]


_MOST_CHANGE = 0.1
"""All is worked out afresh once this share of what it rests on is excluded or corrected."""


def settings_of(pixels: Array, parameters: Parameters) -> tuple[object, ...]:
    """What the groundwork depends on besides the outlines."""
    return (
        pixels.shape,
        zlib.crc32(np.ascontiguousarray(pixels).data),
        replace(parameters, threads=1),
    )


def identities(crowd: Crowd) -> tuple[object, ...]:
    return tuple(map(_identity, crowd.tasks))


def _identity(task: Task) -> tuple[object, ...]:
    rings = (ring for outline in task.outlines for ring in (outline.points, *outline.holes))
    return task.key, task.tile, task.painted, hash(tuple(ring.tobytes() for ring in rings))


def on_working_grid(method: Callable[[Problem], Steps], problem: Problem) -> Steps:
    """The models' neighbourhoods are in pixels, so large cells are made small enough for them."""
    step, shape = problem.step, problem.shape
    if step == 1:
        return (yield from method(problem))

    def full_size(small: Callable[[], Array]) -> Callable[[], Array]:
        return lambda: enlarge(small(), step, shape)

    with closing(method(problem.shrunk())) as steps:
        while True:
            try:
                report = next(steps)
            except StopIteration as end:
                return _enlarged(end.value, problem)
            shown = report.probability and full_size(report.probability)
            yield replace(report, probability=shown)


def _enlarged(estimate: Estimate, problem: Problem) -> Estimate:
    step, shape = problem.step, problem.shape
    estimate = replace(
        estimate,
        probability=enlarge(estimate.probability, step, shape),
        model=replace(estimate.model, **vars(problem.scales), step=step),
    )
    if estimate.cells is None or estimate.landscape is None:
        return estimate
    landscape = enlarge(estimate.landscape, step, shape).astype(np.uint8)
    return replace(estimate, cells=watershed(repeat(estimate.cells, step, shape), landscape))
