"""What every method is given, and what it must give back."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event
from typing import Any

import numpy as np

from napari_iastaple.fusion.grid import sample, shrink
from napari_iastaple.fusion.groundwork import Groundwork
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.votes.polygons import Polygons
from napari_iastaple.votes.rasterize import rasterize
from napari_iastaple.votes.scales import Scales
from napari_iastaple.votes.votes import Votes


@dataclass(frozen=True, eq=False)
class Problem:
    gray: Array
    crowd: Crowd
    polygons: Polygons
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

    def model(self, **parts: Any) -> LearnedModel:
        return LearnedModel(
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
    survey: object = None
    """For the groundwork."""


Steps = Generator[Step, None, Estimate]
