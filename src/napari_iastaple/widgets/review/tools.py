"""The correction tools, each declared once for its button, key and gesture, and the mouse."""

import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing import edits
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.edits import cells_along, trace
from napari_iastaple.editing.patches import EditError, Patch
from napari_iastaple.editing.splitting import split_between
from napari_iastaple.errors import count
from napari_iastaple.model.arrays import Array
from napari_iastaple.widgets.common.picking import LEFT, RIGHT, has_moved
from napari_iastaple.widgets.state.review import ReviewSession


@dataclass(frozen=True)
class Tool:
    """One way to correct cells with the mouse."""

    title: str
    key: str
    modifier: str
    button: int | None
    """None for a tool that has no gesture, and must be armed."""
    drags: bool
    instruction: str
    use: Callable[[Editor, Array], str | None]
    """Takes the mouse's path, as (n, 2) rows and columns. May return words for the user.

    In a volume, the slice comes first."""
    for_volumes: bool = False
    """It has no use in an image."""

    def gesture(self) -> str:
        """The gesture as the user's keyboard spells it."""
        if self.button is None:
            return ""
        mouse = f"{'left' if self.button == LEFT else 'right'}-{'drag' if self.drags else 'click'}"
        return spell(f"{self.modifier}+{mouse}" if self.modifier else mouse)


def spell(keys: str) -> str:
    """On macOS, Qt reports the Command key as Control."""
    if sys.platform == "darwin":
        return keys.replace("Control", "Cmd").replace("Alt", "Option")
    return keys.replace("Control", "Ctrl")


def _pixel_clicked(editor: Editor, path: Array) -> tuple[int, ...]:
    pixels = trace(path[:1], editor.cells.shape)
    if not len(pixels):
        raise EditError("Click within the image.")
    return tuple(pixels[0])


def _split_in_three(editor: Editor, path: Array) -> None:
    if not (cell := int(editor.cells[_pixel_clicked(editor, path)])):
        raise EditError("To split a clump in three, click inside it.")
    editor.split(cell, parts=3)


def _on_slice(edit: Callable[..., Patch], editor: Editor, path: Array) -> None:
    editor.apply(edits.on_slice(edit, editor.cells, path, editor.fresh_ids(), walls=editor.walls))


def _delete(editor: Editor, path: Array) -> str:
    editor.apply(edits.delete(editor.cells, path))
    return f"The cell is deleted. {spell('Control+Z')} brings it back."


def accept_all(editor: Editor, cells: Collection[int]) -> str:
    """Accept some cells, and say so."""
    editor.accept(*_some(cells))
    return f"Accepted {count(len(cells), 'cell')}."


def delete_all(editor: Editor, cells: Collection[int]) -> str:
    """Delete some cells, and say so."""
    editor.delete(*_some(cells))
    return f"Deleted {count(len(cells), 'cell')}. {spell('Control+Z')} takes that back."


def _some(cells: Collection[int]) -> Collection[int]:
    if not cells:
        raise EditError("There is no cell there.")
    return cells


TOOLS = (
    Tool(
        "Merge",
        "J",
        "Control",
        LEFT,
        True,
        "Drag from one cell into its neighbour.",
        lambda editor, path: editor.apply(edits.merge(editor.cells, path, walls=editor.walls)),
    ),
    Tool(
        "Split",
        "W",
        "Control",
        RIGHT,
        True,
        "Drag from the middle of one half to the middle of the other. A watershed finds the wall.",
        lambda editor, path: editor.apply(
            split_between(editor.cells, path, editor.evidence, editor.fresh_ids())
        ),
    ),
    Tool("Split in three", "T", "", None, False, "Click a clump of three.", _split_in_three),
    Tool(
        "Cut",
        "Q",
        "Alt",
        RIGHT,
        True,
        "Draw a line across a cell, to split it there.",
        lambda editor, path: editor.apply(
            edits.split_along(editor.cells, path, editor.fresh_ids(), walls=editor.walls)
        ),
    ),
    Tool(
        "Redraw wall",
        "8",
        "Alt",
        LEFT,
        True,
        "Draw where a wall should run.",
        partial(
            _on_slice, lambda cells, path, _, walls: edits.redraw_wall(cells, path, walls=walls)
        ),
    ),
    Tool(
        "Add",
        "9",
        "Shift",
        LEFT,
        True,
        "Draw round a new cell, or click in a gap.",
        partial(_on_slice, edits.add),
    ),
    Tool(
        "Delete",
        "0",
        "",
        RIGHT,
        False,
        "Click the cell to delete.",
        _delete,
    ),
    Tool(
        "Merge across slices",
        "Shift+J",
        "",
        None,
        False,
        "Click a cell on its first or last slice, to join it to the one that goes on from there.",
        lambda editor, path: editor.apply(
            edits.merge_across(editor.cells, path, walls=editor.walls)
        ),
        for_volumes=True,
    ),
    Tool(
        "Split after this slice",
        "Shift+W",
        "",
        None,
        False,
        "Click a cell. Its later slices become another cell.",
        lambda editor, path: editor.apply(
            edits.split_after(editor.cells, path, editor.fresh_ids(), walls=editor.walls)
        ),
        for_volumes=True,
    ),
    Tool(
        "Accept all in a region",
        "A",
        "",
        None,
        True,
        "Draw round the cells to keep as they are.",
        lambda editor, path: accept_all(editor, editor.cells_in(path)),
    ),
    Tool(
        "Delete all in a region",
        "R",
        "",
        None,
        True,
        "Draw round the cells to delete.",
        lambda editor, path: delete_all(editor, editor.cells_in(path)),
    ),
    Tool(
        "Release",
        "U",
        "Shift",
        RIGHT,
        False,
        "Click a hatched cell to take back its edits and leave it to the fusion.",
        lambda editor, path: editor.release_at(_pixel_clicked(editor, path)),
    ),
)


class Gestures(QObject):
    """A tool works by its modifier, or by one plain drag after its button or key armed it."""

    armed_changed = Signal()
    drawing = Signal(object)
    """The path so far, or None when the gesture has ended."""

    def __init__(self, session: ReviewSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._layer: Labels | None = None
        self.armed: Tool | None = None
        self._listening = False
        session.restarted.connect(self._attach)

    def listen(self, listening: bool) -> None:
        """Take the mouse on the cells layer, or leave it alone."""
        self._listening = listening
        self._attach()

    def toggle(self, tool: Tool) -> None:
        """Arm a tool for the next plain drag, or disarm it."""

        def arm(_: Editor) -> None:
            if tool.for_volumes and not self._session.workspace.layers.volume:
                raise EditError(f"“{tool.title}” is for volumes, and this is a 2D image.")
            if not self._session.workspace.layers.shows_slices:
                raise EditError("The tools work on slices. Go back to the 2D view of those.")
            if (layer := self._session.layer) is not None:
                layer.mode = "pan_zoom"
            self.armed = tool
            self._session.say(f"{tool.title}: {tool.instruction}")

        again, self.armed = self.armed is tool, None
        self._session.attempt((lambda _: None) if again else arm)
        self.armed_changed.emit()

    def use(self, tool: Tool, path: Array) -> None:
        """Correct the cells with a tool along a path, and tell the user if that cannot be done."""
        self._session.attempt(lambda editor: self._session.say(tool.use(editor, path) or ""))

    def _attach(self) -> None:
        if self._layer is not None:
            self._layer.mouse_drag_callbacks.remove(self._on_press)
        self._layer = self.armed = None
        if self._listening and self._session.layer is not None:
            self._layer = self._session.layer
            self._layer.mouse_drag_callbacks.append(self._on_press)
        self.armed_changed.emit()

    def _tool_for(self, event: Any) -> Tool | None:
        # The match is exact: on macOS a Ctrl+click arrives as a right click with Meta, and must
        # not delete a cell.
        held = "+".join(modifier.name for modifier in event.modifiers)
        if self.armed is not None and (held, event.button) == ("", LEFT):
            return self.armed
        return next((t for t in TOOLS if (t.modifier, t.button) == (held, event.button)), None)

    def _on_press(self, layer: Labels, event: Any) -> Iterator[None]:
        # napari's own tools have the mouse, or its camera does.
        if layer.mode != "pan_zoom" or not self._session.workspace.layers.shows_slices:
            return
        session, tool = self._session, self._tool_for(event)
        picks = tool is None and event.button == LEFT and not event.modifiers
        draws = tool is not None and tool.drags
        start, moved = np.array(event.pos, float), False
        points = [session.workspace.layers.to_pixel(event.position)]
        if draws:
            layer.mouse_pan = False
        try:
            # The release counts too: a busy window drops the last moves of a quick drag.
            while event.type != "mouse_release":
                yield
                moved |= has_moved(event, start)
                points.append(session.workspace.layers.to_pixel(event.position))
                if draws and event.type == "mouse_move":
                    self.drawing.emit(np.array(points))
        finally:
            if draws:
                layer.mouse_pan = layer.mode == "pan_zoom"
                self.drawing.emit(None)
        path = np.array(points if moved else points[:1])
        if tool is not None and (draws or not moved):
            self.armed = None
            self.use(tool, path)
            self.armed_changed.emit()
        elif picks and not moved:
            under = cells_along(layer.data, trace(path, layer.data.shape))
            session.workspace.select_cell(under[0] if under else 0)
            session.links.pick(session.workspace.cell)
