"""Turning the mouse on the cells layer into edits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing.edits import cells_along, trace
from napari_iastaple.widgets.review.editor import Editor
from napari_iastaple.widgets.review.session import Session
from napari_iastaple.widgets.review.tools import LEFT, TOOLS, Tool

CLICK_SLOP = 4
"""A press that moves fewer screen pixels than this is a click."""


class Gestures(QObject):
    """A tool works by its modifier, or by one plain drag after its button or key armed it."""

    armed_changed = Signal()
    drawing = Signal(object)
    """The path so far, or None when the gesture has ended."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._layer: Labels | None = None
        self.armed: Tool | None = None
        self._listening = False
        session.restarted.connect(self._attach)

    def listen(self, listening: bool) -> None:
        self._listening = listening
        self._attach()

    def toggle(self, tool: Tool) -> None:
        def arm(editor: Editor) -> None:
            editor.layer.mode = "pan_zoom"
            self.armed = tool
            self._session.workspace.report(f"{tool.title}: {tool.instruction}")

        again, self.armed = self.armed is tool, None
        self._session.attempt((lambda _: None) if again else arm)
        self.armed_changed.emit()

    def _attach(self) -> None:
        if self._layer is not None:
            self._layer.mouse_drag_callbacks.remove(self._on_press)
        self._layer = self.armed = None
        if self._listening and (editor := self._session.editor) is not None:
            self._layer = editor.layer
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
        if layer.mode != "pan_zoom":  # napari's own tools have the mouse.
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
                moved |= bool(np.abs(event.pos - start).max() >= CLICK_SLOP)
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
            session.attempt(lambda editor: tool.use(session, editor, path))
            self.armed_changed.emit()
        elif picks and not moved:
            under = cells_along(layer.data, trace(path, layer.data.shape))
            session.workspace.select_cell(under[0] if under else 0)
