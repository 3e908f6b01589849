"""The record of a crowd job: what was asked in each round, and what came back."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import PurePath

import numpy as np

from napari_iastaple.crowdsourcing.rules import Rules
from napari_iastaple.io.annotations.seams import join_tiles, joined_name, outranked, precedence
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Box, Crowd, Exclusions, Outline, Task, TaskKey, Tile


@dataclass(frozen=True, eq=False)
class Request:
    """One task to be done. Its tile's name is a file name that no other request has."""

    tile: Tile
    cells: int
    """How many cells to outline, at most; or with a `core`, how many are expected."""
    shown: tuple[Outline, ...] = ()
    """Earlier outlines, whose cells the worker leaves alone."""
    marks: tuple[tuple[float, float], ...] = ()
    """If there are any, the worker outlines just the cells under these (x, y) points."""
    core: Box | None = None
    """If there is one, the worker outlines all that reaches into it."""
    worker: str = ""
    """Whose page it is on. On a platform anybody may take it."""

    @property
    def name(self) -> str:
        return PurePath(self.tile.name).stem

    @property
    def box(self) -> Box:
        return self.tile.box

    @property
    def wording(self) -> str:
        """What the worker is asked, in a sentence."""
        if len(self.marks) == 1:
            return "Outline the cell that holds the orange dot."
        if self.marks:
            return f"Outline each cell that holds an orange dot. There are {len(self.marks)} dots."
        fresh = " that have no blue outline yet" if self.shown else ""
        return f"Outline {self.cells} whole cells{fresh}, or all of them if there are fewer."


@dataclass(frozen=True, eq=False)
class Round:
    """The requests that go out together."""

    number: int
    pass_number: int | None
    """None for a round that asks for suspect cells."""
    requests: tuple[Request, ...]


@dataclass(frozen=True, eq=False)
class Ledger:
    """All that a job has asked and received on one image. Each change gives a new ledger."""

    shape: Shape
    rules: Rules
    tissue: Mask | None = None
    """Where there are cells to outline; everywhere by default."""
    prefix: str = "tile"
    """Starts each tile's name, so that the answers to different jobs are told apart."""
    rounds: tuple[Round, ...] = ()
    answers: tuple[Task, ...] = ()
    """Each has its request's tile. One without outlines found nothing left to outline."""
    earlier: tuple[Task, ...] = ()
    """What workers had drawn on the image before this job began."""
    image: str | None = None
    """The image's name, if the job has several."""

    @cached_property
    def crowd(self) -> Crowd:
        return Crowd((*(task for task in self.earlier if task.outlines), *self.votes))

    @cached_property
    def votes(self) -> tuple[Task, ...]:
        """The answers as a fusion takes them."""
        from_platforms = (task for task in self.answers if task.outlines and not task.saved)
        return *from_platforms, *join_tiles(task for task in self.answers if task.saved)

    @cached_property
    def waiting(self) -> tuple[Request, ...]:
        """The requests of the latest round that nobody has answered."""
        latest = self.rounds[-1].requests if self.rounds else ()
        return tuple(request for request in latest if not self.answers_to(request))

    @cached_property
    def requests(self) -> tuple[Request, ...]:
        return tuple(request for each in self.rounds for request in each.requests)

    @cached_property
    def _answers_by_tile(self) -> dict[Tile | None, list[Task]]:
        found: dict[Tile | None, list[Task]] = {}
        for task in self.answers:
            found.setdefault(task.tile, []).append(task)
        return found

    def answers_to(self, request: Request) -> list[Task]:
        """The answers to a request, one for each worker who took it. A core must be finished."""
        answers = self._answers_by_tile.get(request.tile, [])
        return [task for task in answers if task.core or not request.core]

    def outlines_for(self, request: Request) -> list[Outline]:
        """The outlines of all answers to a request."""
        return [outline for task in self.answers_to(request) for outline in task.outlines]

    def new_tile(self, index: int, box: Box) -> Tile:
        """The tile for a request of the next round."""
        return Tile(
            f"{self.prefix}-r{len(self.rounds) + 1:02}-{index + 1:04}.png", *box, self.image
        )

    def with_round(self, planned: Round) -> "Ledger":
        return replace(self, rounds=(*self.rounds, planned))

    def without(self, exclusions: Exclusions, image: str | None = None) -> "Ledger":
        """As if what is excluded on the named image had never come back."""
        named = ((task, replace(task, name=joined_name(task))) for task in self.answers)
        answers = tuple(task for task, vote in named if not exclusions.excludes(vote, image))
        earlier = Crowd(self.earlier).without(exclusions, image).tasks
        return replace(self, answers=answers, earlier=earlier)


# A platform may round a vertex to a whole pixel of the picture that it showed.
_ROUNDING = 0.75


@dataclass(frozen=True)
class RecordedAnswers:
    """What became of the answers that were offered."""

    entered: tuple[Task, ...]
    """The answers that are new, or that replace their worker's earlier answer for the tile."""
    known: int
    """Answers that the ledger held already."""
    copied: int
    """Outlines left out because they repeat those of another answer, vertex for vertex."""
    foreign: int
    """Answers to no request of this job."""
    outranked: int
    """Later versions of tiles that are unfinished or empty, and so replace nothing."""

    def __str__(self) -> str:
        counts = {
            "New answers": len(self.entered),
            "New outlines": sum(len(task.outlines) for task in self.entered),
            "Answers with nothing to outline": sum(not task.outlines for task in self.entered),
            "Answers that were here already": self.known,
            "Copies of earlier outlines, left out": self.copied,
            "Answers to other jobs' tiles, left out": self.foreign,
            "Unfinished or empty tiles, left out for their earlier work": self.outranked,
        }
        shown = (item for place, item in enumerate(counts.items()) if item[1] or not place)
        return " ".join(f"{name}: {count:,}." for name, count in shown)


def record_answers(ledger: Ledger, tasks: Iterable[Task]) -> tuple[Ledger, RecordedAnswers]:
    """Each worker has one answer to a request: the first in `precedence`, less any copies."""
    requests = {request.tile.name: request for request in ledger.requests}
    arrived: dict[TaskKey, Task] = {}
    versions = list(ledger.answers)
    foreign = 0
    for task in sorted(tasks, key=lambda task: precedence(task) if task.saved else ()):
        if request := task.tile and requests.get(task.tile.name):
            task = replace(
                task, name=request.name, tile=request.tile, image=ledger.image, canvas=None
            )
            arrived[task.key] = task
            versions.append(task)
        else:
            foreign += 1

    passed_over = outranked([task for task in versions if task.saved])
    answers = {task.key: task for task in ledger.answers}
    tolerance = _ROUNDING / ledger.rules.zoom
    drawn = _FirstAuthors(tolerance)
    for task in (*ledger.earlier, *ledger.answers):
        for outline in () if task.saved else task.outlines:
            drawn.add(outline, task.key)
    entered, known, copied = [], 0, 0
    for key, task in arrived.items():
        # A page sends back nothing that it showed, and says who drew, and when.
        if task.saved:
            if key in answers and not _supersedes(task, answers[key]):
                known += task not in passed_over
            else:
                answers[key] = task
                entered.append(task)
            continue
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
    return after, RecordedAnswers(tuple(entered), known, copied, foreign, len(passed_over))


def _supersedes(new: Task, old: Task) -> bool:
    def content(task: Task) -> object:
        drawn = [(each.class_name, each.points.tolist()) for each in task.outlines]
        return task.saved[:1], task.core, task.seconds, drawn

    return precedence(new) >= precedence(old) and content(new) != content(old)


class _FirstAuthors:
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
