"""Mending the links between the frames of a movie."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing.patches import EditError
from napari_iastaple.errors import InputError

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace


class LinkMender(QObject):
    """Takes the selected cell, steps a frame on, and links it to the cells picked there."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.origin: tuple[int, int] | None = None
        """The image and the cell that wait for a pick in the next frame."""
        self._picked = 0
        self.undo_steps = self.redo_steps = 0
        """Those since cells were last corrected, which the usual keys undo and redo first."""
        workspace.image_changed.connect(self.finish)
        workspace.fusion.state_changed.connect(self.forget_steps)
        workspace.project_replaced.connect(self.forget_steps)

    def toggle(self) -> None:
        if self.origin is None:
            self._attempt(self._begin)
        else:
            self.finish()

    def finish(self) -> None:
        if self.origin is not None:
            self.origin = None
            self._workspace.report("")
            self.changed.emit()

    def pick(self, cell: int) -> None:
        """The first pick is what the cell becomes, and a second makes that a division."""
        if self.origin is not None and cell and cell != self._picked:
            self._attempt(lambda: self._link(cell))

    def cut(self) -> None:
        """Begin a new track with the selected cell."""

        def cut() -> str:
            self.finish()
            self._set(cell := self._selected(), 0)
            return f"Cell {cell} now begins a new track."

        self._attempt(cut)

    def undo(self) -> None:
        self._replay(self._workspace.project.undo_link, -1, "undo")

    def redo(self) -> None:
        self._replay(self._workspace.project.redo_link, 1, "redo")

    def forget_steps(self) -> None:
        self.finish()
        self.undo_steps = self.redo_steps = 0
        self.changed.emit()

    def _replay(self, move: Callable[[], bool], by: int, verb: str) -> None:
        def replay() -> str:
            self.finish()
            works = self._workspace.job.images
            earlier = [work.links for work in works]
            if not move():
                self.forget_steps()
                raise EditError(f"There is no link to {verb}.")
            self.undo_steps = max(self.undo_steps + by, 0)
            self.redo_steps = max(self.redo_steps - by, 0)
            # An undo that cannot be seen looks like one that failed.
            image = next(at for at, work in enumerate(works) if work.links is not earlier[at])
            cell, _ = min(works[image].links.items() ^ earlier[image].items())
            self._workspace.project.set_current(image)
            self._workspace.select_cell(cell)
            return f"The change to the link of cell {cell} is {verb}ne."

        self._attempt(replay)

    def _begin(self) -> str:
        workspace, cell = self._workspace, self._selected()
        image = workspace.job.current
        if workspace.movie is None:
            raise EditError("Links are for movies, and this is a single image.")
        if image + 1 not in workspace.movie:
            raise EditError("This is the last frame. Pick the cell in the frame before.")
        workspace.project.set_current(image + 1)
        self.origin, self._picked = (image, cell), 0
        return f"This is the next frame. Click what cell {cell}, outlined in white, becomes."

    def _link(self, cell: int) -> str:
        assert self.origin is not None
        image, origin = self.origin
        if self._picked:
            self._set(cell, origin)
            self.finish()
            return f"Cell {origin} divides into cells {self._picked} and {cell}."
        for other, source in self._workspace.job.images[image + 1].links.items():
            if source == origin and other != cell:
                self._set(other, None)
        self._set(cell, origin)
        self._picked = cell
        return f"Cell {origin} becomes cell {cell}. Click its sister if it divided, or press Done."

    def _set(self, cell: int, origin: int | None) -> None:
        project = self._workspace.project
        revision = project.revision
        project.set_link(project.job.current, cell, origin)
        if project.revision != revision:
            self.undo_steps, self.redo_steps = self.undo_steps + 1, 0

    def _selected(self) -> int:
        workspace = self._workspace
        if workspace.inner is not None:
            raise EditError("Links join cells. Choose to correct the cells first.")
        if not workspace.cell:
            raise EditError("Click a cell first.")
        return workspace.cell

    def _attempt(self, action: Callable[[], str]) -> None:
        try:
            if self._workspace.fusion.running:
                raise EditError("Wait for the fusion to end, or stop it, before you mend links.")
            self._workspace.review.say(action())
        except EditError as error:
            self._workspace.review.say(str(error), "warning")
        except InputError as error:
            self._workspace.report(str(error), "warning")
        self.changed.emit()
