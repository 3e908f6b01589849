"""The costly first part of a fusion, kept so that fusing again after a small change is quick."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.votes.polygons import Polygons
from napari_iastaple.votes.scales import Scales
from napari_iastaple.votes.votes import Votes

_MOST_CHANGE = 0.1
"""All is worked out afresh once this share of what it rests on is excluded or corrected."""


def settings_of(pixels: Array, parameters: Parameters) -> tuple[object, ...]:
    """What the groundwork depends on besides the outlines."""
    return (
        pixels.shape,
        zlib.crc32(np.ascontiguousarray(pixels).data),
        replace(parameters, threads=1),
    )


@dataclass(frozen=True, eq=False)
class Groundwork:
    settings: tuple[object, ...]
    tasks: tuple[object, ...]
    """See `identities`."""
    polygons: Polygons
    votes: Votes
    scales: Scales
    channel_weights: Array
    corrected_pixels: int
    survey: object = None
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


def identities(crowd: Crowd) -> tuple[object, ...]:
    return tuple(map(_identity, crowd.tasks))


def _identity(task: Task) -> tuple[object, ...]:
    rings = (ring for outline in task.outlines for ring in (outline.points, *outline.holes))
    return task.key, task.tile, task.painted, hash(tuple(ring.tobytes() for ring in rings))
