"""A small plot that draws in a millisecond, so that it can follow a running fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_iastaple.arrays import Array
from napari_iastaple.plugin.styles import SKY_BLUE
from napari_iastaple.widgets.common.controls import tooltip

_REACH = 8
_Align = Qt.AlignmentFlag


@dataclass(frozen=True, eq=False)
class Series:
    """A line, or dots if `radius` is given. Dots with `names` can be clicked."""

    x: Any
    y: Any
    colour: str = SKY_BLUE
    label: str = ""
    radius: float = 0
    names: Sequence[str] = ()


class Plot(QWidget):
    clicked = Signal(str)
    """The name of the dot that the user clicked."""

    def __init__(
        self, x_title: str, y_title: str, *, height: int | None = 130, y_format: str = "{:g}"
    ) -> None:
        super().__init__()
        self._titles, self._y_format = (x_title, y_title), y_format
        self.series: Sequence[Series] = ()
        self._ticks = [np.array([0.0, 1.0])] * 2
        if height is not None:
            self.setFixedHeight(height)
        self.setMouseTracking(True)

    def set_series(self, *series: Series) -> None:
        self.series = series
        self._ticks = [
            _round_ticks(np.concatenate([[], *(getattr(each, axis) for each in series)]))
            for axis in "xy"
        ]
        self.update()

    def positions(self, series: Series) -> Array:
        """Where a series' points are drawn, as (n, 2) x and y in the widget."""
        area, (across, up) = self._area(), self._ticks
        x = np.interp(np.asarray(series.x, float), across[[0, -1]], (area.left(), area.right()))
        y = np.interp(np.asarray(series.y, float), up[[0, -1]], (area.bottom(), area.top()))
        return np.column_stack([x, y])

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self._draw_axes(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            legend = QRectF(0, 0, self.width() - 4, self.fontMetrics().height())
            for series in self.series:
                places = self.positions(series)
                points = [QPointF(x, y) for x, y in places[np.isfinite(places).all(axis=1)]]
                pen = QPen(QColor(series.colour), 2 * series.radius or 1.5)
                pen.setCapStyle(Qt.PenCapStyle.RoundCap)
                painter.setPen(pen)
                (painter.drawPoints if series.radius else painter.drawPolyline)(QPolygonF(points))
                if series.label and points:
                    used = painter.drawText(legend, _Align.AlignRight, series.label)
                    legend.setRight(used.left() - 8)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and (name := self._name_at(event)) is not None:
            self.clicked.emit(name)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is not None:
            self.setToolTip(tooltip(self._name_at(event) or ""))

    def _name_at(self, event: QMouseEvent) -> str | None:
        nearest, reach = None, float(_REACH)
        for series in self.series:
            if len(series.names):
                offsets = self.positions(series) - (event.pos().x(), event.pos().y())
                distances = np.nan_to_num(np.hypot(*offsets.T), nan=np.inf)
                if distances.min() < reach:
                    nearest, reach = series.names[int(distances.argmin())], distances.min()
        return nearest

    def _area(self) -> QRectF:
        line = self.fontMetrics().height()
        return QRectF(self.rect()).adjusted(2.6 * line, 1.5 * line, -line, -2.2 * line)

    def _draw_axes(self, painter: QPainter) -> None:
        area, line = self._area(), self.fontMetrics().height()
        ink = self.palette().color(self.foregroundRole())
        faint = QColor(ink.red(), ink.green(), ink.blue(), 40)
        across, up = self._ticks
        for tick, y in zip(up, np.linspace(area.bottom(), area.top(), len(up)), strict=True):
            painter.setPen(faint)
            painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
            painter.setPen(ink)
            box = QRectF(0, y - line / 2, area.left() - 4, line)
            painter.drawText(box, _Align.AlignRight, self._y_format.format(tick))
        places = np.linspace(area.left(), area.right(), len(across))
        for tick, x in zip(across, places, strict=True):
            box = QRectF(x - 40, area.bottom() + 2, 80, line)
            painter.drawText(box, _Align.AlignHCenter, f"{tick:g}")
        below = QRectF(area.left(), self.height() - line, area.width(), line)
        painter.drawText(below, _Align.AlignHCenter, self._titles[0])
        painter.drawText(QRectF(0, 0, self.width(), line), _Align.AlignLeft, self._titles[1])


def _round_ticks(values: Array) -> Array:
    """A few evenly spaced round numbers that span the values."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    rough = (high - low or abs(high) or 1) / 4
    unit = 10 ** np.floor(np.log10(rough))
    step = unit * next(size for size in (1, 2, 5, 10) if unit * size >= rough * 0.999)
    first = np.floor(low / step + 1e-9)
    return np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step
