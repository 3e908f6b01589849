"""napari's undo history, extended to the things that are not pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from napari.layers import Labels

from napari_iastaple.arrays import Mask, Window
from napari_iastaple.editing.patches import Patch
from napari_iastaple.job import ImageWork

NAPARI_HISTORY = 100
"""How many changes to its pixels a Labels layer remembers."""


@dataclass(frozen=True, eq=False)
class Marks:
    """The corrections that the pixels do not show, and the place in the queue."""

    accepted: frozenset[int]
    erased: Mask | None
    queue_position: int

    @classmethod
    def of(cls, work: ImageWork) -> "Marks":
        return cls(frozenset(work.accepted), work.erased, work.queue_position)

    def restore(self, work: ImageWork) -> None:
        work.accepted, work.erased = set(self.accepted), self.erased
        work.queue_position = self.queue_position


@dataclass(frozen=True, eq=False)
class Step:
    """What one press of undo takes back."""

    window: Window
    strokes: int
    """How many entries of the layer's own history it spans."""
    marks: Marks
    """As they are on the other side of the step."""


class History:
    """Stands in front of a layer's `undo` and `redo`, which napari's keys call.

    napari has no event for either, and no way to record a step that changes no pixel. It still
    holds and replays the pixels; this adds accepting and releasing, and joins a brush stroke to the
    mending that follows it.
    """

    def __init__(
        self,
        layer: Labels,
        work: ImageWork,
        before_move: Callable[[], None],
        after_move: Callable[[Step], None],
    ) -> None:
        self._layer, self._work = layer, work
        self._before_move, self._after_move = before_move, after_move
        self.done: list[Step] = []
        self.undone: list[Step] = []
        self.loose_strokes = 0
        """Entries that napari's own tools have added since the last step."""
        layer.undo, layer.redo = self.undo, self.redo
        layer.events.paint.connect(self._on_paint)
        layer.events.editable.connect(self._on_editable)

    def detach(self) -> None:
        del self._layer.undo, self._layer.redo
        self._layer.events.paint.disconnect(self._on_paint)
        self._layer.events.editable.disconnect(self._on_editable)

    def write(self, patch: Patch) -> None:
        """Change pixels, as part of the step that the next `record` closes."""
        indices, values = patch.pixels(self._layer.data)
        if len(values):
            self._layer.data_setitem(indices, values)

    def record(self, window: Window, marks: Marks) -> None:
        """Close a step that changed things within a window. `marks` are those from before it."""
        self.done.append(Step(window, self.loose_strokes, marks))
        self.undone, self.loose_strokes = [], 0
        while sum(step.strokes for step in self.done) > NAPARI_HISTORY:
            del self.done[0]

    def undo(self) -> None:
        self._before_move()
        self._move(self.done, self.undone, type(self._layer).undo)

    def redo(self) -> None:
        self._before_move()
        self._move(self.undone, self.done, type(self._layer).redo)

    def _move(self, source: list[Step], target: list[Step], replay: Callable[..., None]) -> None:
        if source:
            step = source.pop()
            target.append(replace(step, marks=Marks.of(self._work)))
            for _ in range(step.strokes):
                replay(self._layer)
            step.marks.restore(self._work)
            self._after_move(step)

    def _on_paint(self) -> None:
        self.loose_strokes += 1

    def _on_editable(self) -> None:
        if not self._layer.editable:  # napari has just cleared its own history.
            self.done, self.undone, self.loose_strokes = [], [], 0
