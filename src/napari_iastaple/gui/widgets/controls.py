"""Buttons, rows and folding sections."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap, QPolygon
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QWidget
from superqt import QCollapsible

from napari_iastaple.gui.widgets.text import tooltip
from napari_iastaple.plugin.styles import GRAY

T = TypeVar("T")


def present(part: T | None) -> T:
    """A part of a widget that is always there, though Qt's signatures allow for None."""
    assert part is not None
    return part


def button(text: str, on_click: Callable[[], object], tip: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tooltip(tip))
    widget.clicked.connect(lambda: on_click())
    return widget


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    """Widgets side by side, of which `stretch` takes the spare width."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return holder


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setStyleSheet("font-weight: bold; margin-top: 4px;")
    return label


def folded(title: str, *widgets: QWidget) -> QCollapsible:
    """A section that starts closed."""
    section = QCollapsible(title)
    section.setCollapsedIcon(_triangle((8, 4), (24, 16), (8, 28)))
    section.setExpandedIcon(_triangle((4, 8), (28, 8), (16, 24)))
    section.toggleButton().setStyleSheet("text-align: left; background: none; padding: 2px;")
    section.setDuration(0)
    present(section.layout()).setContentsMargins(0, 0, 0, 0)
    present(section.content().layout()).setContentsMargins(4, 0, 0, 0)
    for widget in widgets:
        section.addWidget(widget)
    section.collapse(animate=False)
    return section


def _triangle(*corners: tuple[int, int]) -> QIcon:
    """superqt's own arrows are black, which is lost on napari's dark theme."""
    picture = QPixmap(32, 32)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(GRAY))
        painter.drawPolygon(QPolygon([QPoint(*corner) for corner in corners]))
    return QIcon(picture.scaled(10, 10, transformMode=Qt.TransformationMode.SmoothTransformation))
