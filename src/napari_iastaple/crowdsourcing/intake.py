"""Entering workers' answers in the ledger, so that nothing counts twice."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Outline, Task, TaskKey
from napari_iastaple.crowdsourcing.ledger import Ledger

# A platform may round a vertex to a whole pixel of the picture that it showed.
_ROUNDING = 0.75


@dataclass(frozen=True)
class Intake:
    ledger: Ledger
    entered: tuple[Task, ...]
    """The answers that are new, or that replace their worker's earlier answer for the tile."""
    known: int
    """Answers that the ledger held already."""
    copied: int
    """Outlines left out because they repeat those of another answer, vertex for vertex."""
    foreign: int
    """Answers to no request of this job."""

    def __str__(self) -> str:
        counts = {
            "New answers": len(self.entered),
            "New outlines": sum(len(task.outlines) for task in self.entered),
            "Answers with nothing to outline": sum(not task.outlines for task in self.entered),
            "Answers that were here already": self.known,
            "Copies of earlier outlines, left out": self.copied,
            "Answers to other jobs' tiles, left out": self.foreign,
        }
        shown = (item for place, item in enumerate(counts.items()) if item[1] or not place)
        return " ".join(f"{name}: {count:,}." for name, count in shown)


def take_in(ledger: Ledger, tasks: Iterable[Task]) -> Intake:
    """Each worker has one answer to a request: their last, less any copied outlines."""
    requests = {request.tile.name: request for request in ledger.requests}
    arrived: dict[TaskKey, Task] = {}
    foreign = 0
    for task in tasks:
        if request := task.tile and requests.get(task.tile.name):
            task = Task(task.worker, request.name, task.outlines, request.tile, source=task.source)
            arrived[task.key] = task
        else:
            foreign += 1

    answers = {task.key: task for task in ledger.answers}
    tolerance = _ROUNDING / ledger.rules.zoom
    drawn = _Drawn(tolerance)
    for task in (*ledger.earlier, *ledger.answers):
        for outline in task.outlines:
            drawn.add(outline, task.key)
    entered, known, copied = [], 0, 0
    for key, task in arrived.items():
        authors = [drawn.author(outline) for outline in task.outlines]
        own = tuple(o for o, by in zip(task.outlines, authors, strict=True) if by in (None, key))
        if key in answers:
            repeated = None not in authors and len(own) == len(answers[key].outlines)
        else:
            # A renamed file gives the same answer under another worker's name.
            repeated = bool(authors) and all(by and by[1] == task.name for by in authors)
        if repeated:
            known += 1
            continue
        copied += len(task.outlines) - len(own)
        answers[key] = replace(task, outlines=own)
        entered.append(answers[key])
        for outline in own:
            drawn.add(outline, key)
    after = replace(ledger, answers=tuple(answers.values()))
    return Intake(after, tuple(entered), known, copied, foreign)


class _Drawn:
    """Finds who first drew an outline, by its number of vertices and the place of their mean."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._bins: dict[tuple[int, ...], list[tuple[Array, TaskKey]]] = defaultdict(list)

    def add(self, outline: Outline, author: TaskKey) -> None:
        x, y = outline.points.mean(axis=0)
        self._bins[len(outline.points), round(x), round(y)].append((outline.points, author))

    def author(self, outline: Outline) -> TaskKey | None:
        x, y = outline.points.mean(axis=0)
        for right, down in product((0, -1, 1), repeat=2):
            near = self._bins.get((len(outline.points), round(x) + right, round(y) + down), ())
            for points, author in near:
                if np.abs(points - outline.points).max() <= self._tolerance:
                    return author
        return None
