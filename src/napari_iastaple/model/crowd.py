"""What the workers drew.

Coordinates are (x, y) in pixels of the full image, whose top-left corner is (0, 0). The centre of
the pixel in row 0, column 0 is therefore (0.5, 0.5).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from napari_iastaple.model.arrays import Array, Shape

TaskKey = tuple[str, str]
"""A worker's name and the name of one of their tasks."""


@dataclass(frozen=True, eq=False, slots=True)
class Outline:
    """One polygon as drawn. Each ring is an (n, 2) float array that omits the closing vertex."""

    points: Array
    holes: tuple[Array, ...] = ()


@dataclass(frozen=True, slots=True)
class Tile:
    """The box of the full image that a worker was shown."""

    name: str
    x: int
    y: int
    width: int
    height: int
    image: str | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """One worker's answer to one request."""

    worker: str
    name: str
    outlines: tuple[Outline, ...]
    tile: Tile | None = None
    image: str | None = None
    """The name of the image drawn on, where the source gives one."""
    painted: bool = False
    """The outlines trace a mask's pixel edges; the target decides what that mask means."""
    canvas: Shape | None = None
    """The (height, width) of the image drawn on, where the source gives it."""
    source: str = ""
    """The file or layer that it came from."""

    @property
    def key(self) -> TaskKey:
        return self.worker, self.name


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
    tasks: frozenset[TaskKey] = frozenset()

    def __contains__(self, task: Task) -> bool:
        return task.worker in self.workers or task.key in self.tasks


@dataclass(frozen=True, eq=False, repr=False)
class Crowd:
    """Every task of a job. No two tasks on one image share a key."""

    tasks: tuple[Task, ...] = ()
    notes: tuple[Note, ...] = ()

    @cached_property
    def workers(self) -> tuple[str, ...]:
        return tuple(sorted({task.worker for task in self.tasks}))

    @cached_property
    def images(self) -> tuple[str, ...]:
        return tuple(sorted({task.image for task in self.tasks if task.image is not None}))

    @cached_property
    def polygon_count(self) -> int:
        return sum(len(task.outlines) for task in self.tasks)

    def without(self, exclusions: Exclusions) -> "Crowd":
        return replace(self, tasks=tuple(task for task in self.tasks if task not in exclusions))

    def by(self, workers: Collection[str]) -> "Crowd":
        return replace(self, tasks=tuple(task for task in self.tasks if task.worker in workers))

    def __repr__(self) -> str:
        workers, tasks = len(self.workers), len(self.tasks)
        return f"<Crowd: {workers} workers, {tasks} tasks, {self.polygon_count} polygons>"
