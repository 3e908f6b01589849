"""Small plots that draw in a millisecond, so that they can follow a running fusion."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from napari.utils.colormaps import ensure_colormap
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QLabel, QWidget

from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import SKY_BLUE, VERMILION
from napari_iastaple.widgets.common.controls import tooltip

_REACH = 8
_Align = Qt.AlignmentFlag
_SCALE = ensure_colormap("viridis")


def shades(shares: Array) -> Array:
    """The colour scale from 0 to 1, as uint8 RGBA along a last axis. NaN is a faint gray."""
    colours = 255 * _SCALE.map(np.nan_to_num(shares).clip(0, 1).ravel())
    colours[np.isnan(shares).ravel()] = 128, 128, 128, 40
    return colours.round().astype(np.uint8).reshape(*shares.shape, 4)


def _draw_shades(painter: QPainter, box: QRectF, shares: Array) -> None:
    (height, width), pixels = shares.shape, shades(shares).tobytes()
    painter.drawImage(box, QImage(pixels, width, height, QImage.Format.Format_RGBA8888))


class Legend(QLabel):
    def __init__(self) -> None:
        super().__init__()
        self.setWordWrap(True)
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setMinimumWidth(1)  # Or else a long name would widen the dock.

    def set_keys(self, keys: Iterable[tuple[str, str]]) -> None:
        """Each key is a colour and its meaning."""
        square = "<nobr><span style='color:{}'>■</span>&nbsp;{}</nobr>"
        self.setText(" ".join(square.format(colour[:7], escape(name)) for colour, name in keys))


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

    _BELOW = 9
    """Room between the plot and the numbers below it, which keeps those off the other axis's."""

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
        return QRectF(self.rect()).adjusted(
            2.6 * line, 1.5 * line, -line, -2.2 * line - self._BELOW
        )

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
            box = QRectF(x - 40, area.bottom() + 2 + self._BELOW, 80, line)
            painter.drawText(box, _Align.AlignHCenter, f"{tick:g}")
        below = QRectF(area.left(), self.height() - line, area.width(), line)
        painter.drawText(below, _Align.AlignHCenter, self._titles[0])
        painter.drawText(QRectF(0, 0, self.width(), line), _Align.AlignLeft, self._titles[1])


class Histogram(Plot):
    """With a colour bar along its axis, while `limits` says which values the colours span."""

    def __init__(self) -> None:
        super().__init__("", "", height=150)
        self.counts, self.edges = np.zeros(0), np.zeros(1)
        self.limits: tuple[float, float] | None = None
        self._mark = np.nan

    def set_values(self, values: Array, title: str, unit: str) -> None:
        finite = values[np.isfinite(values)]
        bins: Any = int(np.clip(2 * len(finite) ** (1 / 3), 5, 40))
        if len(finite) and (finite == finite.round()).all() and np.ptp(finite) <= 40:
            bins = np.arange(finite.min() - 0.5, finite.max() + 1)
        elif len(finite) and np.allclose(finite, finite[0], rtol=1e-9, atol=0):
            bins = 1
        self.counts, self.edges = np.histogram(finite, bins)
        self._titles = title, unit
        self._ticks = [_round_ticks(self.edges), _round_ticks(np.r_[0, 4, self.counts])]
        self.update()

    def set_limits(self, limits: tuple[float, float] | None) -> None:
        self.limits = limits
        self.update()

    def set_mark(self, value: float) -> None:
        """Draw a line at one value; none at NaN."""
        self._mark = value
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        area = self._area()
        with QPainter(self) as painter:
            self._draw_axes(painter)
            x, y = self.positions(Series(self.edges, np.r_[self.counts, 0])).T
            for left, right, top in zip(x, x[1:], y, strict=False):
                bar = QRectF(left, top, max(right - left - 1, 1), area.bottom() - top)
                painter.fillRect(bar, QColor(SKY_BLUE))
            if self.limits is not None:
                along = np.linspace(self._ticks[0][0], self._ticks[0][-1], 256)
                shares = np.asarray(np.interp(along, self.limits, (0, 1)))
                box = QRectF(area.left(), area.bottom() + 1, area.width(), self._BELOW)
                _draw_shades(painter, box, shares[None])
            if np.isfinite(self._mark):
                ((at, _),) = self.positions(Series([self._mark], [0]))
                painter.setPen(QPen(QColor(VERMILION), 2))
                painter.drawLine(QPointF(at, area.top()), QPointF(at, area.bottom()))


class HeatMap(QWidget):
    """A square for each pair of names, on a scale from 0 to 1, with a colour bar at its side."""

    clicked = Signal(str, str)

    def __init__(self) -> None:
        super().__init__()
        self.names: Sequence[str] = ()
        self.values = np.zeros((0, 0))
        self._chosen: Sequence[str] = ()
        self.setMinimumHeight(150)
        self.setMouseTracking(True)

    def set_values(self, names: Sequence[str], values: Array) -> None:
        """NaN marks a pair that has no value, and cannot be clicked."""
        self.names, self.values = names, values
        self.update()

    def choose(self, *pair: str) -> None:
        self._chosen = pair
        self.update()

    def square(self, row: int, column: int) -> QRectF:
        area = self._area()
        width, height = area.width() / len(self.names), area.height() / len(self.names)
        return QRectF(area.left() + column * width, area.top() + row * height, width, height)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not self.names:
            return
        area, line = self._area(), self.fontMetrics().height()
        with QPainter(self) as painter:
            _draw_shades(painter, area, self.values)
            bar = QRectF(area.right() + 8, area.top(), 10, area.height())
            _draw_shades(painter, bar, np.linspace(1, 0, 128)[:, None])
            scale = QRectF(bar.right() + 3, bar.top(), 2 * line, bar.height())
            for text, side in (
                ("1", _Align.AlignTop),
                ("0.5", _Align.AlignVCenter),
                ("0", _Align.AlignBottom),
            ):
                painter.drawText(scale, side, text)
            if self.square(0, 0).height() >= line - 2:
                self._write(painter)
            if self._chosen and set(self._chosen) <= set(self.names):
                painter.setPen(QPen(QColor(VERMILION), 3))
                painter.drawRect(self.square(*map(self.names.index, self._chosen)))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and (pair := self._pair_at(event)):
            self.clicked.emit(*(self.names[each] for each in pair))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        pair, shapes = event and self._pair_at(event), Qt.CursorShape
        self.setCursor(shapes.PointingHandCursor if pair else shapes.ArrowCursor)
        text = ""
        if pair:
            text = f"{self.names[pair[0]]} and {self.names[pair[1]]}: {self.values[pair]:.2f}"
        self.setToolTip(tooltip(text))

    def _pair_at(self, event: QMouseEvent) -> tuple[int, int] | None:
        area, size = self._area(), len(self.names)
        row = int((event.pos().y() + 0.5 - area.top()) * size // area.height())
        column = int((event.pos().x() + 0.5 - area.left()) * size // area.width())
        inside = 0 <= row < size and 0 <= column < size
        return (row, column) if inside and np.isfinite(self.values[row, column]) else None

    def _area(self) -> QRectF:
        metrics = self.fontMetrics()
        line, left = metrics.height(), 0.0
        if self.names and (self.height() - line - 2) / len(self.names) >= line - 2:
            left = min(max(map(metrics.horizontalAdvance, self.names)) + 28, 0.3 * self.width())
        return QRectF(self.rect()).adjusted(left, line if left else 2, -22 - 1.5 * line, -2)

    def _write(self, painter: QPainter) -> None:
        """The rows are numbered and named, and the columns bear those numbers."""
        metrics, area = self.fontMetrics(), self._area()
        for index, name in enumerate(self.names if area.left() else ()):
            box = self.square(index, index)
            text = metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, int(area.left()) - 26)
            margin = QRectF(0, box.top(), area.left() - 4, box.height())
            painter.drawText(margin, _Align.AlignVCenter, f"{index + 1}  {text}")
            above = QRectF(box.left(), 0, box.width(), area.top())
            painter.drawText(above, _Align.AlignCenter, str(index + 1))
        if self.square(0, 0).width() > metrics.horizontalAdvance("-0.00"):
            for row, column in np.argwhere(np.isfinite(self.values)):
                value = self.values[row, column]
                painter.setPen(QColor("black" if value > 0.55 else "white"))
                painter.drawText(self.square(row, column), _Align.AlignCenter, f"{value:.2f}")


def _round_ticks(values: Array) -> Array:
    """A few evenly spaced round numbers that span the values."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    rough = (high - low or abs(high) or 1) / 4
    unit = 10 ** np.floor(np.log10(rough))
    step = unit * next(size for size in (1, 2, 5, 10) if unit * size >= rough * 0.999)
    first = np.floor(low / step + 1e-9)
    return np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step
