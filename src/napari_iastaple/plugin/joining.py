"""Adding annotations to a crowd that already has some."""

from dataclasses import replace
from itertools import count

import numpy as np

from napari_iastaple.crowd import Crowd, Note, Task


def joined(crowd: Crowd, added: Crowd) -> Crowd:
    """A task that is there already counts once. Another under the same name gets a new name."""
    tasks = {(task.image, task.key): task for task in crowd.tasks}
    notes = [*crowd.notes, *added.notes]
    for task in added.tasks:
        for number in count(1):
            named = task if number == 1 else replace(task, name=f"{task.name} ({number})")
            there = tasks.setdefault((named.image, named.key), named)
            if there is named:
                break
            if _same_outlines(there, task):
                reason = "This task is in the job already."
                notes.append(Note("dropped", task.source, f"task {task.name}", reason))
                break
    return Crowd(tuple(tasks.values()), tuple(notes))


def without(crowd: Crowd, part: Crowd) -> Crowd:
    """The crowd less the very tasks and notes of `part`."""
    gone = {id(each) for each in (*part.tasks, *part.notes)}
    return Crowd(
        tuple(task for task in crowd.tasks if id(task) not in gone),
        tuple(note for note in crowd.notes if id(note) not in gone),
    )


def _same_outlines(first: Task, second: Task) -> bool:
    return len(first.outlines) == len(second.outlines) and all(
        np.array_equal(a.points, b.points)
        for a, b in zip(first.outlines, second.outlines, strict=True)
    )
