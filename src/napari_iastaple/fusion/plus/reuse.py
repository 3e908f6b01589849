"""Decides whether the last fusion's survey still holds, which makes fusing again quick."""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.survey import Survey
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import TaskKey
from napari_iastaple.votes.matching import Cover
from napari_iastaple.votes.polygons import Polygons

_MOST_CHANGE = 0.1
"""The image is learned afresh once this share of what taught it is excluded or corrected."""


@dataclass(frozen=True, eq=False)
class Reusable:
    survey: Survey
    tasks: tuple[TaskKey, ...]
    polygons: Polygons
    settings: tuple[object, ...]
    corrected_pixels: int

    @classmethod
    def of(cls, problem: Problem, survey: Survey) -> "Reusable":
        tasks = tuple(task.key for task in problem.crowd.tasks)
        # A copy, so that the spans cached on the original are let go.
        polygons = replace(problem.polygons)
        return cls(
            survey, tasks, polygons, _settings(problem), int(np.count_nonzero(problem.known))
        )


def reusable_survey(problem: Problem) -> tuple[Survey, Reusable] | None:
    """The earlier survey, cut down to today's outlines, if they are nearly all of the same ones."""
    earlier = None if problem.previous is None else problem.previous.reusable
    if not isinstance(earlier, Reusable) or earlier.settings != _settings(problem):
        return None
    today = {task.key for task in problem.crowd.tasks}
    polygons, found = earlier.polygons, earlier.survey
    kept = np.array([key in today for key in earlier.tasks], np.bool_)[polygons.task]
    points = polygons.points[np.repeat(kept, np.diff(polygons.point_starts))]
    if not np.array_equal(points, problem.polygons.points):
        return None
    corrected = abs(np.count_nonzero(problem.known) - earlier.corrected_pixels)
    if found.trust[~kept].sum() > _MOST_CHANGE * found.trust.sum():
        return None
    if corrected > _MOST_CHANGE * np.count_nonzero(problem.coverage):
        return None
    return _restricted(found, kept), earlier


def _settings(problem: Problem) -> tuple[object, ...]:
    """What a survey depends on besides the outlines."""
    pixels = float(problem.gray.sum(dtype=np.float64)), problem.gray[::7, ::7].tobytes()
    return problem.shape, problem.scales, problem.parameters.seed, pixels


def _restricted(survey: Survey, kept: Array) -> Survey:
    if kept.all():
        return survey
    renumbered, cover = (np.cumsum(kept) - 1).astype(np.int32), survey.cover
    rows = kept[cover.polygon]
    return replace(
        survey,
        trust=survey.trust[kept],
        votes=survey.votes.only(kept),
        cover=Cover(renumbered[cover.polygon[rows]], cover.cell[rows], cover.pixels[rows]),
    )
