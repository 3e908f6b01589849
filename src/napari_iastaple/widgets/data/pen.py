"""Outlining on the canvas, freehand or by clicks.

It needs no layer to be selected, and no Shapes layer, the first of which freezes napari.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal
from skimage.measure import approximate_polygon

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Outline
from napari_iastaple.plugin.drawing import segments
from napari_iastaple.widgets.common.picking import LEFT, RIGHT, has_moved
from napari_iastaple.widgets.data.strokes import LINE_COLOUR, LINE_WIDTH, Strokes
from napari_iastaple.widgets.state.workspace import Workspace

STROKE = "outline in hand"
_SNAP = 5
"""A click within this many screen pixels of the first one closes the outline."""
_TOLERANCE = 0.25
"""In pixels of the image. Points that bend an outline by less are left out."""


class Pen(QObject):
    """While it is down, it has the mouse unless one of napari's own tools has."""

    outlined = Signal(object)
    right_clicked = Signal(object)
    """With the point (x, y)."""
    changed = Signal()
    """An outline was begun, or is no longer in hand."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._layers = workspace.viewer, workspace.layers
        self.down = False
        self.points: list[Array] = []
        """Of the outline in hand, as (x, y)."""
        self._double_clicks: list[Any] = []
        self._strokes = Strokes(self._viewer, lambda: self._has_mouse, self)
        # A window that is busy showing a result would lose part of the stroke.
        self._strokes.pressed.connect(workspace.background.hold)
        self._strokes.drawn.connect(self._on_stroke)
        workspace.image_changed.connect(self.cancel)
        workspace.layers.slice_changed.connect(self.cancel)

    def put_down(self) -> None:
        if not self.down:
            self.down, viewer = True, self._viewer
            if (active := viewer.layers.selection.active) is not None:
                active.mode = "pan_zoom"
            viewer.mouse_drag_callbacks.append(self._on_press)
            self._strokes.listen(True)
            # napari would zoom in on the double click that closes an outline.
            self._double_clicks = list(viewer.mouse_double_click_callbacks)
            viewer.mouse_double_click_callbacks[:] = [self._on_double_click]
            self.cancel()

    def lift(self) -> None:
        if self.down:
            self.down = False
            self.cancel()
            self._strokes.listen(False)
            self._viewer.mouse_drag_callbacks.remove(self._on_press)
            self._viewer.mouse_double_click_callbacks[:] = self._double_clicks

    def cancel(self) -> None:
        self._strokes.cancel()
        self._hold([])

    def take_back(self) -> None:
        self._hold(self.points[:-1])

    def close(self) -> None:
        """Finish the outline in hand."""
        self._finish(self.points)

    def _finish(self, points: list[Array]) -> None:
        self.cancel()
        if len(points) > 2:
            ring = approximate_polygon(np.array(points), _TOLERANCE)
            self.outlined.emit(Outline(ring, z=self._layers.slice_in_view))

    def _hold(self, points: list[Array]) -> None:
        was_empty, self.points = not self.points, points
        if not self.down:
            self._layers.set_visible(STROKE, False)
        elif not points and not was_empty:
            # A hidden layer would be removed after each fusion, which is slow in napari.
            self._layers.show_lines(STROKE, np.zeros((0, 2, self._layers.ndim)), LINE_COLOUR)
        elif points:
            # A square marks where a click closes the outline.
            square = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1], [-1, -1]]) * _SNAP
            paths = points[0] + square * self._layers.screen_pixel, np.array(points)
            lines = np.concatenate([segments(path) for path in paths])
            lines = lines[..., ::-1] - [[0.5], [0]]
            if (z := self._layers.slice_in_view) is not None:
                lines = np.insert(lines, 0, [z, 0], axis=2)
            layer = self._layers.show_lines(STROKE, lines, LINE_COLOUR)
            if was_empty:
                layer.edge_width = LINE_WIDTH * self._layers.screen_pixel
        if was_empty != (not points):
            self.changed.emit()

    @property
    def _has_mouse(self) -> bool:
        active = self._viewer.layers.selection.active
        return self._layers.shows_slices and (active is None or active.mode == "pan_zoom")

    def _point(self, position: Sequence[float]) -> Array:
        return np.array(self._layers.to_pixel(position)[:-3:-1]) + 0.5

    def _on_double_click(self, _viewer: Any, event: Any) -> None:
        if self._has_mouse and event.button == LEFT and len(self.points) > 2:
            self.close()

    def _on_press(self, _viewer: Any, event: Any) -> Iterator[None]:
        if not self._has_mouse:
            return
        if event.button == LEFT and "Shift" in event.modifiers:
            yield from self._pan(event)
        elif event.button == RIGHT:
            start, point = np.array(event.pos), self._point(event.position)
            while event.type != "mouse_release":
                yield
            if not has_moved(event, start):
                self.right_clicked.emit(point)

    def _on_stroke(self, positions: list[Sequence[float]]) -> None:
        stroke = [self._point(position) for position in positions]
        gap = np.inf if len(stroke) > 1 else _SNAP * self._layers.screen_pixel
        if _comes_round(stroke):
            self._finish(stroke)  # Whatever was in hand before was a stray click.
        elif _comes_round(points := self.points + stroke, gap):
            self._finish(points)
        else:
            self._hold(points)

    def _pan(self, event: Any) -> Iterator[None]:
        camera, last = self._viewer.scene.camera, np.array(event.pos)
        while event.type != "mouse_release":
            yield
            step, last = (event.pos - last)[::-1] / camera.zoom, np.array(event.pos)
            camera.center = (*camera.center[:-2], *(camera.center[-2:] - step))


def _comes_round(points: list[Array], gap: float = np.inf) -> bool:
    """Whether a path has come most of the way back to its start, and to within `gap` of it."""
    if len(points) < 4:
        return False
    distances = np.linalg.norm(np.array(points) - points[0], axis=1)
    return bool(distances[-1] < min(distances.max() / 2, gap))
