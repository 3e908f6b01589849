"""What the workers drew.

Coordinates are (x, y) in pixels of the full image, whose top-left corner is (0, 0). The centre of
the pixel in row 0, column 0 is therefore (0.5, 0.5).
"""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.grid import Grid
from napari_iastaple.model.parameters import Target

TaskKey = tuple[str, str]
"""A worker's name and the name of one of their tasks."""

Box = tuple[int, int, int, int]
"""x, y, width and height."""

PLATFORM_IDS = (
    *("platform", "user_id", "assignment_id", "hit_id", "classification_id", "subject_id"),
    *("annotation_id", "platform_task_id", "job_id"),
)
"""By these a crowdsourcing platform knows an answer. They are columns of tables too."""
PlatformIds = tuple[tuple[str, str], ...]
"""Those of `PLATFORM_IDS` that are known, each with its value."""

MOST_CLASSES = 64

_NO_POINTS = np.empty((0, 2))


def class_key(name: str) -> str:
    """The same for names that differ only in letter case, spaces or how accents are stored."""
    return "".join(unicodedata.normalize("NFC", name).split()).casefold()


@dataclass(frozen=True, eq=False, slots=True)
class Outline:
    """One instance: a polygon if it was drawn as one, and runs of pixels if it was painted."""

    points: Array = field(default_factory=lambda: _NO_POINTS)
    """The outer ring: (n, 2) floats, without the closing vertex. Empty if it was painted."""
    holes: tuple[Array, ...] = ()
    runs: Array | None = None
    """The painted pixels, in as many dimensions as the image has; see `geometry.runs`."""
    class_name: str = ""
    """Such as "nucleus", where the source gives one."""
    z: int | None = None
    """The slice that a polygon was drawn on, counted from 0, where the source gives one."""
    paint: str = ""
    """Its value or colour in a mask that has few, which may turn out to be its class."""
    label: int = 0
    """Its id in the label image that it was read from, if it was."""

    @property
    def rings(self) -> tuple[Array, ...]:
        """The outer ring and the holes; none if it was painted."""
        return (self.points, *self.holes) if self.runs is None else ()

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and the highest (x, y) that it reaches."""
        if self.runs is None:
            return self.points.min(axis=0), self.points.max(axis=0)
        *_, row, start, stop = self.runs.T
        low, high = [start.min(), row.min()], [stop.max(), row.max() + 1]
        return np.array(low, float), np.array(high, float)


@dataclass(frozen=True, slots=True)
class Tile:
    """The box of the full image that a worker was shown."""

    name: str
    x: int
    y: int
    width: int
    height: int
    image: str | None = None

    @property
    def box(self) -> Box:
        return self.x, self.y, self.width, self.height


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """One worker's answer to one request.

    The region that they saw is the tile, or else the whole image, less what is `ignored`.
    """

    worker: str
    name: str
    outlines: tuple[Outline, ...]
    tile: Tile | None = None
    image: str | None = None
    """The name of the image drawn on, where the source gives one."""
    painted: bool = False
    """The answer is a whole mask. The target decides whether it shows insides or membranes."""
    canvas: Shape | None = None
    """The shape of the image drawn on, where the source gives it."""
    source: str = ""
    """The file or layer that it came from."""
    ignored: Array | None = None
    """Runs of the pixels that the worker did not annotate, and that cast no vote."""
    incomplete: bool = False
    """Some of its shapes could not be read, so the gaps between its outlines say nothing."""
    ids: PlatformIds = ()
    grid: Grid | None = None
    """Where a mask's file says that its pixels lie."""
    complete: bool | None = None
    """Whether the worker marked everything in what they saw, if the user has said."""
    seconds: float | None = None
    """How long the worker took, where that was measured."""
    core: Box | None = None
    """The part of a page's tile that the worker finished, until their tiles are joined."""
    saved: tuple[float, ...] = ()
    """When a page's tile was last changed, and when saved, until the latest answer is chosen."""
    final: bool = False
    """A page's tile was finished with outlines, or was emptied of finished ones on purpose."""
    target: Target | None = None
    """What the worker was asked to outline, if a job says so."""

    @property
    def key(self) -> TaskKey:
        return self.worker, self.name

    @property
    def is_complete(self) -> bool:
        """Whether what it leaves blank says "nothing here". A mask's does, unless told not to."""
        return self.painted if self.complete is None else self.complete


@dataclass(frozen=True, slots=True)
class Note:
    """One line of the import summary."""

    outcome: Literal["kept", "repaired", "dropped"]
    source: str
    place: str
    reason: str


@dataclass(frozen=True)
class Exclusions:
    """Workers and single tasks that the fusion leaves out."""

    workers: frozenset[str] = frozenset()
    tasks: frozenset[tuple[str, str, str]] = frozenset()
    """Each as the name of the job's image, the worker, and the name of the task."""

    def excludes(self, task: Task, image: str | None = None) -> bool:
        """Without the image's name, only the task's worker is looked at."""
        return task.worker in self.workers or (image, *task.key) in self.tasks


PREDICTIONS = "predictions"
"""The `worker` of a draft that was found among the annotations, and that the user did not name."""


@dataclass(frozen=True, eq=False, repr=False)
class Crowd:
    """Every task of a job. No two tasks on one image share a key."""

    tasks: tuple[Task, ...] = ()
    notes: tuple[Note, ...] = ()
    drafts: tuple[Task, ...] = ()
    """A machine's segmentations: a starting point that workers overrule, and no worker's."""

    @cached_property
    def workers(self) -> tuple[str, ...]:
        return tuple(sorted({task.worker for task in self.tasks}))

    @cached_property
    def images(self) -> tuple[str, ...]:
        return tuple(sorted({task.image for task in self.tasks if task.image is not None}))

    @cached_property
    def draft(self) -> "Crowd":
        """The drafts as a crowd of their own, to place and to read as tasks are."""
        return Crowd(self.drafts)

    @property
    def has_predictions(self) -> bool:
        """Whether its draft merely came along with the workers' outlines."""
        return bool(self.tasks) and any(each.worker == PREDICTIONS for each in self.drafts)

    @cached_property
    def polygon_count(self) -> int:
        return sum(len(task.outlines) for task in self.tasks)

    def without(self, exclusions: Exclusions, image: str | None = None) -> "Crowd":
        """Less the excluded workers, and the tasks that are excluded on the named image."""
        if not exclusions.workers and all(each[0] != image for each in exclusions.tasks):
            return self
        kept = tuple(task for task in self.tasks if not exclusions.excludes(task, image))
        return self if len(kept) == len(self.tasks) else replace(self, tasks=kept)

    def declared(self, complete: bool | None) -> "Crowd":
        """With the user's word on whether the workers marked everything that they saw.

        If they did not, a blank mask says nothing, and is left out.
        """
        if complete is None or all(task.complete == complete for task in self.tasks):
            return self
        kept = (task for task in self.tasks if complete or task.outlines)
        return replace(self, tasks=tuple(replace(task, complete=complete) for task in kept))

    def by(self, workers: Collection[str]) -> "Crowd":
        return replace(self, tasks=tuple(task for task in self.tasks if task.worker in workers))

    def __repr__(self) -> str:
        workers, tasks = len(self.workers), len(self.tasks)
        draft = ", and a draft" * bool(self.drafts)
        return f"<Crowd: {workers} workers, {tasks} tasks, {self.polygon_count} polygons{draft}>"
