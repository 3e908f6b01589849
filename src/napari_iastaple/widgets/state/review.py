"""The review of a workspace's current image: its editor, the cells layer, and the cell in focus."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing.alternatives import Alternative
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.patches import EditError, locate
from napari_iastaple.editing.queue import QueueEntry, slice_to_review
from napari_iastaple.errors import InputError, count
from napari_iastaple.model.arrays import Array, Window
from napari_iastaple.widgets.state.links import LinkMender

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

VIEW_IN_CELLS = 4
"""How many typical cells fit across the view of a cell under review."""
FEW_ERRORS = 0.95
"""With fewer wrong cells expected, a review may stop."""
_OFFER = "find alternatives"


def about(errors: float) -> str:
    """An expected number of wrong cells, in words."""
    if errors < FEW_ERRORS:
        return "less than 1 wrong cell"
    return f"about {count(round(errors), 'wrong cell')}"


class ReviewSession(QObject):
    """Joins the project's editor to the cells layer, and leads through the editor's queue.

    It outlives the Review page, since brush strokes need mending with or without one.
    """

    restarted = Signal()
    """There is another editor or layer, or none."""
    corrected = Signal(object)
    """Corrections have changed within this window."""
    focused = Signal()
    offered = Signal()
    """The cell in focus, its surroundings or its `alternatives` have changed."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.editor: Editor | None = None
        self.layer: Labels | None = None
        """The layer that shows the editor's cells, unless the user has deleted it."""
        self.focus: QueueEntry | None = None
        self.links = LinkMender(workspace)
        self._followed: tuple[int, int] | None = None
        """The image and the cell that were last selected."""
        self._started = self._painted = self._offering = self._deciding = False
        self._offers: dict[int, list[Alternative]] = {}
        self._came_from: dict[int, int] = {}
        workspace.result_changed.connect(self._restart)
        workspace.inner_selected.connect(self._restart)
        workspace.cell_filter_changed.connect(self._restart)
        workspace.layers.added.connect(self._on_layer)
        workspace.layers.deleted.connect(self._on_layer)
        workspace.cells_edited.connect(self.mend_strokes)
        workspace.cell_selected.connect(self._follow_selection)
        workspace.exclusions_changed.connect(self._renew_offers)
        workspace.crowd_changed.connect(self._renew_offers)
        workspace.project_replaced.connect(self._follow_nothing)
        workspace.fusion.state_changed.connect(self._follow_nothing)
        self.focused.connect(self._offer)
        self._restart()

    @property
    def pixels(self) -> Array | None:
        """The image, unless it cannot be read."""
        with suppress(InputError):
            return self.workspace.pixels
        return None

    @property
    def alternatives(self) -> list[Alternative] | None:
        """What the cell in focus might be instead; None while that is being worked out."""
        return [] if self.focus is None else self._offers.get(self.focus.cell)

    @property
    def focus_window(self) -> Window | None:
        """Where the cell in focus is; None once it has been merged away or deleted."""
        if self.editor is None or self.focus is None:
            return None
        if self.focus.cell < 0:
            return self.editor.queue.missing_object(self.focus.cell, self.editor.cells.shape)[0]
        return locate(self.editor.cells, self.focus.cell)

    def attempt(self, action: Callable[[Editor], object]) -> None:
        """Run an action with the editor, and tell the user if it cannot be done."""
        self.say("")
        try:
            action(self._ready_editor())
        except EditError as error:
            self.say(str(error), "warning")
        except InputError as error:
            self.workspace.report(str(error), "warning")

    def say(self, text: str, level: str = "info") -> None:
        """Report on cells, or on objects if the result is of those."""
        self.workspace.report(self.workspace.worded(text), level)

    def set_offering(self, offering: bool) -> None:
        """Work out alternatives from now on, or stop, since nobody sees them."""
        self._offering = offering
        self._offer()

    def resume(self, *, move: bool) -> None:
        """Bring the place where the review stands into focus, unless a cell is in focus."""
        editor, layer = self.editor, self.layer
        cell_in_focus = self.focus is not None and self.focus.cell > 0
        if editor is None or layer is None or self.workspace.fusion.running:
            return
        if cell_in_focus or (self.focus and not move):
            return
        position = editor.queue.next_open(editor.work.queue_position - 1, editor.reviewed)
        if position is not None:
            self._show(editor, position, move=move)

    def follow_track(self) -> bool:
        """Select what the last selected cell is in this frame, and tell whether a cell is."""
        workspace, now = self.workspace, self.workspace.job.current
        if not workspace.cell and self._followed is not None and self._followed[0] != now:
            for cell in workspace.tracks.relatives(*self._followed, now)[:1]:
                workspace.select_cell(cell)
        return bool(workspace.cell)

    def _follow_nothing(self) -> None:
        self._followed = None

    def go_to(self, position: int) -> None:
        """Bring the cell at a place in the queue into focus."""
        self.attempt(lambda editor: self._show(editor, position))

    def next(self) -> None:
        """Go to the next cell that is not reviewed."""
        self.attempt(self._advance)

    def previous(self) -> None:
        """Go back to the cell that Next left, past those that it skipped."""

        def go_back(editor: Editor) -> None:
            here = editor.work.queue_position
            self._show(editor, self._came_from.get(here, here - 1))

        self.attempt(go_back)

    def accept(self) -> None:
        """Accept the cell in focus, and go to the next."""

        def accept(editor: Editor) -> None:
            if self.focus is not None and self.focus_window is not None:
                self._decide(partial(editor.accept, self.focus.cell))
            self._advance(editor)

        self.attempt(accept)

    def choose(self, index: int) -> None:
        """Make the cells as in one of the alternatives, and go to the next."""

        def choose(editor: Editor) -> None:
            if self.focus is None:
                raise EditError("Go to a cell first.")
            offers = self.alternatives
            offers = editor.alternatives(self.focus) if offers is None else offers
            if index >= len(offers):
                raise EditError("There is no such picture. Keep the cell, or use a tool on it.")
            self._decide(partial(editor.choose, self.focus, offers[index]))
            self._advance(editor)

        self.attempt(choose)

    def set_class(self, name: str) -> None:
        """Give the selected cell a class. If the queue led to it, go to the next."""

        def set_class(editor: Editor) -> None:
            if not (cell := self.workspace.cell):
                raise EditError("Click a cell first.")
            editor.set_class(cell, name)
            if self._started and editor.queue.position_of(cell) == editor.work.queue_position:
                self._advance(editor)

        self.attempt(set_class)

    def look_at(self, window: Window, z: int | None) -> None:
        """Move the camera to a place, with some cells around it."""
        if self.editor is not None:
            size = max(side.stop - side.start for side in window[-2:])
            context = max(VIEW_IN_CELLS * self.editor.result.model.cell_width / size, 1.5)
            self.workspace.layers.centre_on_window(window, context, z)

    def bring_into_view(self, window: Window, z: int | None) -> None:
        """Go to slice `z`. The camera moves only if it does not see the whole window."""
        top, left, bottom, right = self.workspace.layers.view_box()
        *_, rows, columns = window
        if (
            top <= rows.start < rows.stop <= bottom
            and left <= columns.start < columns.stop <= right
        ):
            self.workspace.layers.go_to_slice(z)
        else:
            self.look_at(window, z)

    def undo(self) -> None:
        """Take back the last step, and show where it was."""
        if self.links.undo_steps and not self._painted:
            self.links.undo()
        else:
            self._replay(Editor.undo)

    def redo(self) -> None:
        """Make the last undone step again, and show where it is."""
        if self.links.redo_steps and not self._painted:
            self.links.redo()
        else:
            self._replay(Editor.redo)

    def mend_strokes(self) -> None:
        """Turn what napari's brush, eraser or fill left behind into whole cells."""
        if self._painted and self.editor is not None and (layer := self.layer) is not None:
            # A fill runs along every wall that it reaches, and must not eat into the cells there.
            gently = layer.mode == "fill" or layer.preserve_labels
            # If the paint became a new cell, the next stroke continues it.
            became = self.editor.mend_strokes(layer.selected_label, gently=gently)
            if became != layer.selected_label:
                layer.selected_label = became
            self._painted = False

    def _ready_editor(self) -> Editor:
        workspace = self.workspace
        if workspace.fusion.running:
            raise EditError("Wait for the fusion to end, or stop it, before you correct cells.")
        if workspace.layers.cells is None:
            workspace.display.show_result()
        if workspace.inner is not None and self.layer is None:
            workspace.class_layers.set_visible(True)
        if self.editor is None or self.layer is None:
            raise EditError("Fuse the image first.")
        if workspace.layers.image is None and not workspace.background.awaits("image"):
            with suppress(InputError):  # The cells can be corrected without it.
                workspace.display.show_image(self.editor.evidence.pixels)
        if not self.layer.editable:
            raise EditError("The cells cannot be edited in this view. Go back to 2D.")
        self.mend_strokes()
        # napari sends undo, and the gestures, to the active layer.
        workspace.viewer.layers.selection.active = self.layer
        return self.editor

    def _decide(self, step: Callable[[], object]) -> None:
        """Take a step without drawing its place again, since the review moves on at once."""
        self._deciding = True
        try:
            step()
        finally:
            self._deciding = False

    def _offer(self) -> None:
        if self._offering and not self._deciding:
            self._work_ahead()
            self.offered.emit()

    def _work_ahead(self) -> None:
        """Find the alternatives for the cell in focus, and then those for the next."""
        editor, focus = self.editor, self.focus
        if editor is None or focus is None:
            return
        ahead = editor.queue.next_open(editor.work.queue_position, editor.reviewed)
        wanted = [focus] if ahead is None else [focus, editor.queue[ahead]]
        entry = next((entry for entry in wanted if entry.cell not in self._offers), None)
        if entry is None:
            return

        def store(offers: list[Alternative]) -> None:
            self._offers[entry.cell] = offers
            self._work_ahead()
            if self.focus is not None and self.focus.cell == entry.cell:
                self.offered.emit()

        self.workspace.background.run(_OFFER, partial(editor.alternatives, entry), store)

    def _renew_offers(self) -> None:
        self._offers = {}
        self.workspace.background.cancel(_OFFER)
        self._offer()

    def _advance(self, editor: Editor) -> None:
        start = editor.work.queue_position - (not self._started)
        position = editor.queue.next_open(start, editor.reviewed)
        if position is None:
            self.say("Every cell of this image has been reviewed.")
            self._offer()
        else:
            if self._started:
                self._came_from[position] = start
            self._show(editor, position)

    def _show(self, editor: Editor, position: int, *, move: bool = True) -> None:
        self.focus, self._started = editor.go_to(position), True
        if move:
            was = locate(editor.fused, self.focus.cell)
            if window := self.focus_window or was:
                cells = editor.cells if self.focus_window else editor.fused
                z = slice_to_review(editor.result, cells, self.focus, window)
                self.look_at(window, z)
        self.focused.emit()
        self.workspace.select_cell(max(self.focus.cell, 0))

    def _replay(self, move: Callable[[Editor], Window | None]) -> None:
        self.mend_strokes()
        editor, layer = self.editor, self.layer
        if editor is None or layer is None or not layer.editable or not (window := move(editor)):
            return
        if self._started:
            self._show(editor, editor.work.queue_position, move=False)
        # An undo that cannot be seen looks like one that failed.
        layers = self.workspace.layers
        top, left, bottom, right = layers.view_box()
        *_, row, column = ((side.start + side.stop) / 2 for side in window)
        if (z := layers.slice_in_view) is not None and not window[0].start <= z < window[0].stop:
            layers.go_to_slice((window[0].start + window[0].stop) // 2)
        if not (top < row < bottom and left < column < right):
            self.look_at(window, None)

    def _restart(self) -> None:
        self._detach()
        work = self.workspace.edited_work
        layer = self.workspace.layers.get(self.workspace.edited_role)
        if work is not None and work.result is not None:
            self.editor = self.workspace.project.editor(self.workspace.inner)
            self.editor.changed.connect(self._on_change)
            if layer is not None and layer.data is work.cells:
                self.layer, self.editor.write_pixels = layer, layer.data_setitem
                # napari's keys call these two. Its own history holds nothing but pixels, and would
                # part a stroke from its mending.
                layer.undo, layer.redo = self.undo, self.redo
                layer.events.paint.connect(self._on_paint)
                layer.events.data.connect(self._on_new_data)
        self.restarted.emit()

    def _detach(self) -> None:
        if self.editor is not None:
            self.editor.changed.disconnect(self._on_change)
            self.editor.write_pixels = self.editor.cells.__setitem__
        if self.layer is not None:
            del self.layer.undo, self.layer.redo
            self.layer.events.paint.disconnect(self._on_paint)
            self.layer.events.data.disconnect(self._on_new_data)
        self.editor = self.layer = self.focus = None
        self._started, self._painted, self._came_from = False, False, {}
        self._renew_offers()

    def _on_change(self, window: Window) -> None:
        self.links.forget_steps()
        self.workspace.background.cancel(_OFFER)
        self._offers = {
            cell: offers
            for cell, offers in self._offers.items()
            if offers and not any(_overlap(offer.patch.window, window) for offer in offers)
        }
        self.corrected.emit(window)
        self._offer()

    def _on_paint(self) -> None:
        self._painted = True

    def _on_layer(self, role: str) -> None:
        if role == self.workspace.edited_role:
            self._restart()

    def _on_new_data(self) -> None:
        """napari's "Convert data type", or a script, would part the layer from the job's cells."""
        editor, layer, work = self.editor, self.layer, self.workspace.edited_work
        if editor is None or layer is None or work is None:
            return
        if layer.data is work.cells or layer.data is editor.cells:
            return
        given, layer.data = np.asarray(layer.data), editor.cells
        if not np.array_equal(given, editor.cells):
            self.attempt(lambda editor: editor.set_cells(given))

    def _follow_selection(self) -> None:
        """A cell that the user picks comes into focus, and the place in the queue stays."""
        cell = self.workspace.cell
        self._followed = None if self.workspace.inner else (self.workspace.job.current, cell)
        if self.editor is not None and cell != (max(self.focus.cell, 0) if self.focus else 0):
            position = self.editor.queue.position_of(cell)
            self.focus = None if position is None else self.editor.queue[position]
            self.focused.emit()


def _overlap(first: Window, second: Window) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
