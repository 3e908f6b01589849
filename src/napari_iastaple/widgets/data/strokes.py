"""Freehand strokes on the canvas, taken from Qt before napari sees them.

vispy drops each move that comes within 10 ms of the last, and napari passes on only the latest.
The window system merges the moves that arrive while the window is busy, so a stroke is shown
without drawing napari's layers again.
"""

from collections.abc import Callable
from typing import Any

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject, QPointF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_iastaple.widgets.canvas.workarounds import canvas_of
from napari_iastaple.widgets.common.picking import CLICK_SLOP

LINE_COLOUR, LINE_WIDTH = "cyan", 2
"""The width is in screen pixels."""
_LEFT = Qt.MouseButton.LeftButton


class Strokes(QObject):
    """Takes each plain press of the left button while `wanted`, and the moves until its release."""

    pressed = Signal(bool)
    """A stroke has begun, or has ended in any way."""
    drawn = Signal(object)
    """With the stroke's positions in the world. A click has one."""

    def __init__(self, viewer: ViewerModel, wanted: Callable[[], bool], parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._wanted = viewer, wanted
        self._trail: _Trail | None = None

    def listen(self, listening: bool) -> None:
        if (canvas := canvas_of(self._viewer)) is not None:
            (canvas.installEventFilter if listening else canvas.removeEventFilter)(self)

    def cancel(self) -> None:
        if (trail := self._trail) is not None:
            self._trail = None
            trail.hide()
            trail.deleteLater()
            self.pressed.emit(False)

    def eventFilter(self, canvas: Any, event: Any) -> bool:
        kind, trail = event.type(), self._trail
        if kind == QEvent.Type.MouseButtonPress and event.button() == _LEFT:
            self.cancel()
            if event.modifiers() == Qt.KeyboardModifier.NoModifier and self._wanted():
                self._trail = _Trail(canvas, event.position())
                self.pressed.emit(True)
            return self._trail is not None
        if trail is None:
            return False
        if kind in (QEvent.Type.MouseMove, QEvent.Type.MouseButtonRelease):
            # A move without the button means that another window took the release.
            if event.buttons() & _LEFT or event.button() == _LEFT:
                trail.extend(event.position())
            if not event.buttons() & _LEFT:
                self._finish(trail.spots)
            return True
        if kind == QEvent.Type.KeyPress and event.key() == Qt.Key.Key_Escape:
            self.cancel()
        # Zooming would move the image under the stroke.
        return kind in (QEvent.Type.Wheel, QEvent.Type.NativeGesture, QEvent.Type.MouseButtonPress)

    def _finish(self, spots: list[QPointF]) -> None:
        self.cancel()
        steps = (spot - spots[0] for spot in spots)
        if all(max(abs(step.x()), abs(step.y())) < CLICK_SLOP for step in steps):
            spots = spots[:1]
        to_world, viewbox = self._viewer.canvas_to_world, self._viewer.cursor.viewbox
        self.drawn.emit([to_world((spot.y(), spot.x()), viewbox) for spot in spots])


class _Trail(QWidget):
    """A line that lies over the canvas."""

    def __init__(self, canvas: QWidget, start: QPointF) -> None:
        super().__init__(canvas)
        self.spots = [start]
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent;")
        self.setGeometry(canvas.rect())
        self.show()

    def extend(self, spot: QPointF) -> None:
        self.spots.append(spot)
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setPen(QPen(QColor(LINE_COLOUR), LINE_WIDTH))
            painter.drawPolyline(QPolygonF(self.spots))
