"""The review of a workspace's current image: the queue, the cell in focus, and the editor."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_iastaple.arrays import Window
from napari_iastaple.editing.corrections import reviewed_ids
from napari_iastaple.editing.patches import HIGHEST_ID, EditError, Patch, locate
from napari_iastaple.editing.queue import Entry, Queue
from napari_iastaple.editing.splitting import Evidence, apply_fix
from napari_iastaple.errors import InputError
from napari_iastaple.plugin.styles import CELLS
from napari_iastaple.widgets.project.keeper import keeper_for
from napari_iastaple.widgets.review.editor import Editor
from napari_iastaple.widgets.workspace import Workspace

VIEW_IN_CELLS = 5
"""How many typical cells fit across the view of a cell under review."""
NOT_FUSED = "Fuse the image first, in the Fuse dock."


class Session(QObject):
    """It outlives the Review dock, since brush strokes need mending with or without one."""

    restarted = Signal()
    """There is another queue, or none."""
    corrected = Signal(object)
    """Corrections have changed within this window."""
    focused = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        keeper_for(workspace)  # Whatever can be edited must be autosaved.
        self.editor: Editor | None = None
        self.queue: Queue | None = None
        self.focus: Entry | None = None
        self._started = False
        self._came_from: dict[int, int] = {}
        workspace.result_changed.connect(self._restart)
        workspace.layers.added.connect(self._on_layer)
        workspace.layers.deleted.connect(self._on_layer)
        workspace.cells_edited.connect(self._mend)
        workspace.cell_selected.connect(self._follow_selection)
        self._restart()

    @property
    def reviewed(self) -> set[int]:
        if self.editor is not None:
            return self.editor.reviewed
        return set() if self.workspace.work is None else reviewed_ids(self.workspace.work)

    @property
    def focus_window(self) -> Window | None:
        """Where the cell in focus is now; None once it has been merged away or deleted."""
        if self.editor is None or self.focus is None:
            return None
        return locate(self.editor.cells, self.focus.cell, self.focus.centre)

    @property
    def evidence(self) -> Evidence:
        work, pixels = self.workspace.work, self.workspace.pixels
        if work is None or work.result is None or pixels is None:
            raise EditError(NOT_FUSED)
        return Evidence(pixels, work.result)

    def attempt(self, action: Callable[[Editor], object]) -> None:
        """Run an action with the editor, and tell the user if it cannot be done."""
        self.workspace.report("")
        try:
            action(self._ready_editor())
        except (EditError, InputError) as error:
            self.workspace.report(str(error), "warning")

    def go_to(self, position: int) -> None:
        self.attempt(lambda editor: self._show(editor, position))

    def next(self) -> None:
        self.attempt(self._advance)

    def previous(self) -> None:
        """Go back to the cell that Next left, past those that it skipped."""

        def go_back(editor: Editor) -> None:
            here = editor.work.queue_position
            self._show(editor, self._came_from.get(here, max(here - 1, 0)))

        self.attempt(go_back)

    def accept(self) -> None:
        def accept(editor: Editor) -> None:
            if self.focus is not None and (window := self.focus_window) is not None:
                editor.accept(self.focus.cell, window)
            self._advance(editor)

        self.attempt(accept)

    def fix(self) -> None:
        self.attempt(lambda editor: editor.apply(self.proposal(editor)))

    def proposal(self, editor: Editor) -> Patch:
        """What the proposed fix would make of the cell in focus."""
        if self.focus is None:
            raise EditError("Go to a cell first, with Next.")
        entry = replace(self.focus, fix="") if self.focus.cell in editor.reviewed else self.focus
        return apply_fix(editor.cells, entry, self.evidence, editor.fresh_ids())

    def _ready_editor(self) -> Editor:
        workspace = self.workspace
        if workspace.fusion.running:
            raise EditError("Wait for the fusion to end, or stop it, before you correct cells.")
        if workspace.layers.cells is None:
            workspace.display.show_result()
        if self.editor is None:
            raise EditError(NOT_FUSED)
        if workspace.layers.image is None and not workspace.background.awaits("image"):
            with suppress(InputError):  # The cells can be corrected without it.
                workspace.display.show_image(self.evidence.pixels)
        if not self.editor.layer.editable:
            raise EditError("The cells cannot be edited in this view. Go back to 2D.")
        self.editor.mend_strokes()
        # napari sends undo, and the gestures, to the active layer.
        workspace.viewer.layers.selection.active = self.editor.layer
        return self.editor

    def _advance(self, editor: Editor) -> None:
        assert self.queue is not None
        start = editor.work.queue_position - (not self._started)
        position = self.queue.next_open(start, editor.reviewed)
        if position is None:
            self.workspace.report("Every cell of this image has been reviewed.")
        else:
            if self._started:
                self._came_from[position] = start
            self._show(editor, position)

    def _show(self, editor: Editor, position: int, *, move: bool = True) -> None:
        if not self.queue:
            return
        position = editor.work.queue_position = min(position, len(self.queue) - 1)
        self.focus, self._started = self.queue[position], True
        if move:
            was = locate(editor.fused, self.focus.cell, self.focus.centre)
            self._look_at(self.focus_window or was)
        self.focused.emit()
        self.workspace.select_cell(self.focus.cell)

    def _look_at(self, window: Window | None) -> None:
        work = self.workspace.work
        if window is not None and work is not None and work.result is not None:
            rows, columns = window
            size = max(rows.stop - rows.start, columns.stop - columns.start)
            context = max(VIEW_IN_CELLS * work.result.model.cell_width / size, 1.5)
            box = rows.start, columns.start, rows.stop, columns.stop
            self.workspace.layers.centre_on(box, context)

    def _restart(self) -> None:
        work, layer = self.workspace.work, self.workspace.layers.cells
        if self.editor is not None:
            self.editor.history.detach()
            self.editor.layer.events.data.disconnect(self._on_new_data)
        self.editor = self.queue = self.focus = None
        self._started, self._came_from = False, {}
        if work is not None and work.result is not None:
            self.queue = Queue(work.result.cell_table)
            if layer is not None and layer.data is work.cells:
                self.editor = Editor(layer, work, work.result.cells, self._on_change)
                layer.events.data.connect(self._on_new_data)
        self.restarted.emit()

    def _on_layer(self, role: str) -> None:
        if role == CELLS:
            self._restart()

    def _on_new_data(self) -> None:
        """napari's "Convert data type", or a script, would part the layer from the job's cells."""
        editor, work = self.editor, self.workspace.work
        if editor is None or work is None or editor.layer.data is work.cells:
            return
        given = np.asarray(editor.layer.data)
        editor.layer.data = editor.cells
        if given.shape != editor.cells.shape or given.min() < 0 or given.max() > HIGHEST_ID:
            self.workspace.report("Those labels do not fit, so the cells are unchanged.", "warning")
        elif not np.array_equal(given, editor.cells):
            self.attempt(lambda _: editor.take_over(given.astype(np.int32)))

    def _mend(self) -> None:
        if self.editor is not None:
            self.editor.mend_strokes()

    def _on_change(self, window: Window, replayed: bool) -> None:
        assert self.editor is not None
        if replayed:
            if self._started:
                self._show(self.editor, self.editor.work.queue_position, move=False)
            top, left, bottom, right = self.workspace.layers.view_box()
            row, column = ((side.start + side.stop) / 2 for side in window)
            if not (top < row < bottom and left < column < right):
                self._look_at(window)  # An undo that cannot be seen looks like one that failed.
        self.corrected.emit(window)
        self.workspace.project.note_edit(window)

    def _follow_selection(self) -> None:
        """A cell that the user picks comes into focus, and the place in the queue stays."""
        cell = self.workspace.cell
        if self.queue is not None and cell != (self.focus.cell if self.focus else 0):
            position = self.queue.position_of(cell)
            self.focus = None if position is None else self.queue[position]
            self.focused.emit()


def session_for(workspace: Workspace) -> Session:
    return workspace.findChild(Session) or Session(workspace)
