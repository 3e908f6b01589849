"""Correcting who drew what on which image, and keeping that when the files are read again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_iastaple.io.annotations.files import joined, without
from napari_iastaple.model.crowd import Crowd, Exclusions, Task


def renamed(
    crowd: Crowd, exclusions: Exclusions, worker: str, name: str
) -> tuple[Crowd, Exclusions]:
    """The crowd with a worker's tasks under another name. What was excluded stays so."""
    own = crowd.by({worker}).tasks
    result = _exchanged(crowd, own, [replace(task, worker=name) for task in own])
    now = {_identity(task): task for task in result.tasks}
    tasks = {each for each in exclusions.tasks if each[1] != worker} | {
        (image, *now[_identity(task)].key)
        for image, who, which in exclusions.tasks
        for task in own
        if (who, which) == task.key and _identity(task) in now
    }
    workers = exclusions.workers - {worker}
    if worker in exclusions.workers:
        workers |= {name}
    return result, Exclusions(workers, frozenset(tasks))


def reassigned(crowd: Crowd, tasks: Sequence[Task], image: str) -> Crowd:
    """The crowd with some of its tasks on another image."""
    return _exchanged(crowd, tasks, [replace(task, image=image) for task in tasks])


def _exchanged(crowd: Crowd, old: Sequence[Task], new: Sequence[Task]) -> Crowd:
    return joined(without(crowd, Crowd(tuple(old))), Crowd(tuple(new)))


def _identity(task: Task) -> tuple[str, int]:
    """What a task keeps when it is renamed or moved."""
    return task.source, id(task.outlines)


_Origin = tuple[str, str, str | None]


def _origin(task: Task) -> _Origin:
    return task.source, task.worker, task.image


@dataclass
class Share:
    """The part of a crowd that came from some files or a layer, and can be read again."""

    read: Crowd = field(default_factory=Crowd)
    """As it was last read, before any correction."""
    _fates: dict[_Origin, tuple[str, str | None] | None] = field(default_factory=dict)
    """The worker and the image that tasks have been given since, or None if they were removed."""

    def renew(self, crowd: Crowd, read: Crowd, restore: Collection[str] = ()) -> Crowd:
        """The crowd with `read` in place of this share, corrected as the share was.

        What was removed stays so, unless its source is among those to `restore`.
        """
        present = {_identity(task): task for task in self.tasks_in(crowd)}
        self._fates |= dict.fromkeys(map(_origin, self.read.tasks))
        for task in self.read.tasks:
            if now := present.get(_identity(task)):
                self._fates[_origin(task)] = now.worker, now.image
        self._fates = {
            key: fate for key, fate in self._fates.items() if fate or key[0] not in restore
        }
        rest = without(crowd, Crowd(tuple(present.values()), self.read.notes))
        self.read = read
        tasks = tuple(
            replace(task, worker=fate[0], image=fate[1])
            for task in read.tasks
            if (fate := self._fates.get(_origin(task), (task.worker, task.image)))
        )
        return joined(rest, replace(read, tasks=tasks))

    def tasks_in(self, crowd: Crowd) -> list[Task]:
        own = set(map(_identity, self.read.tasks))
        return [task for task in crowd.tasks if _identity(task) in own]

    def matches(self, read: Crowd) -> bool:
        """Whether a new reading holds just what the last one did."""
        earlier = self.read.tasks
        return len(read.tasks) == len(earlier) and all(map(_same, read.tasks, earlier))


def _same(one: Task, other: Task) -> bool:
    def facts(task: Task) -> object:
        return _origin(task), task.tile, [outline.class_name for outline in task.outlines]

    def arrays(task: Task) -> list[np.ndarray]:
        drawn = (each.points if each.runs is None else each.runs for each in task.outlines)
        return [np.asarray(task.ignored), *drawn]

    return facts(one) == facts(other) and all(map(np.array_equal, arrays(one), arrays(other)))
