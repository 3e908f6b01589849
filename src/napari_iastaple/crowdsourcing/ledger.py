"""The record of a crowd job: what was asked in each round, and what came back."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from napari_iastaple.arrays import Mask, Shape
from napari_iastaple.crowd import Crowd, Exclusions, Outline, Task, Tile
from napari_iastaple.crowdsourcing.rules import Rules

Box = tuple[int, int, int, int]
"""x, y, width and height."""


@dataclass(frozen=True, eq=False)
class Request:
    """One task to be done. Its tile's name is a file name that no other request has."""

    tile: Tile
    cells: int
    """How many cells to outline, at most."""
    shown: tuple[Outline, ...] = ()
    """Earlier outlines, whose cells the worker leaves alone."""
    marks: tuple[tuple[float, float], ...] = ()
    """If there are any, the worker outlines just the cells under these (x, y) points."""

    @property
    def name(self) -> str:
        return PurePath(self.tile.name).stem

    @property
    def box(self) -> Box:
        return self.tile.x, self.tile.y, self.tile.width, self.tile.height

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
    """None for a round that goes where the fusion is in doubt."""
    requests: tuple[Request, ...]


@dataclass(frozen=True, eq=False)
class Ledger:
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

    @cached_property
    def crowd(self) -> Crowd:
        return Crowd(tuple(task for task in (*self.earlier, *self.answers) if task.outlines))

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
        return self._answers_by_tile.get(request.tile, [])

    def outlines_for(self, request: Request) -> list[Outline]:
        return [outline for task in self.answers_to(request) for outline in task.outlines]

    def new_tile(self, index: int, box: Box) -> Tile:
        """The tile for a request of the next round."""
        return Tile(f"{self.prefix}-r{len(self.rounds) + 1:02}-{index + 1:04}.png", *box)

    def with_round(self, planned: Round) -> "Ledger":
        return replace(self, rounds=(*self.rounds, planned))

    def without(self, exclusions: Exclusions) -> "Ledger":
        """As if the excluded tasks had never come back."""
        answers, earlier = (
            Crowd(each).without(exclusions) for each in (self.answers, self.earlier)
        )
        return replace(self, answers=answers.tasks, earlier=earlier.tasks)
