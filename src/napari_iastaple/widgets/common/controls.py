"""Buttons, rows, folding sections, and labels in which a name like `<b>` stays that text."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtGui import QAction, QColor, QDropEvent, QImage
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import ORANGE, SKY_BLUE, VERMILION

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


def menu_item(menu: QMenu, text: str, on_click: Callable[[], object], tip: str = "") -> QAction:
    item = present(menu.addAction(text))
    item.setToolTip(tooltip(tip))
    item.triggered.connect(lambda: on_click())
    return item


def choice_box(titles: Mapping[Any, str], tip: str = "") -> QComboBox:
    """A box whose `currentData` is the key of the chosen title."""
    box = QComboBox()
    for key, title in titles.items():
        box.addItem(title, key)
    box.setToolTip(tooltip(tip))
    return box


def line_up(holder: QWidget, *widgets: QWidget, stretch: QWidget | None = None) -> None:
    """Fill `holder` with widgets side by side, of which `stretch` takes the spare width."""
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QWidget:
    """Widgets side by side."""
    holder = QWidget()
    line_up(holder, *widgets, stretch=stretch)
    return holder


def stack(
    holder: QWidget, *widgets: QWidget, stretch: QWidget | None = None, margin: int = 0
) -> None:
    """Fill `holder` with widgets from the top down, of which `stretch` takes the spare height."""
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))


def column(*widgets: QWidget, margin: int = 0) -> QWidget:
    """Widgets one above the other."""
    holder = QWidget()
    stack(holder, *widgets, margin=margin)
    return holder


def hide_if(widget: QWidget, hidden: bool) -> None:
    """As `setHidden`, which would make a window of a widget that has no parent yet."""
    if hidden or widget.parent():
        widget.setHidden(hidden)


def narrow(box: QComboBox) -> None:
    """Keep a box's long entries from widening the dock."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def rgb_image(pixels: Array) -> QImage:
    """An array of (row, column, 3) values from 0 to 255 as Qt's image."""
    (height, width, _), content = pixels.shape, pixels.astype(np.uint8).tobytes()
    return QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setStyleSheet("font-weight: bold; margin-top: 4px;")
    return label


class Section(QWidget):
    """Widgets that can be folded away under a title. It starts closed."""

    def __init__(self, title: str, *widgets: QWidget) -> None:
        super().__init__()
        self._content = column(*widgets)
        present(self._content.layout()).setContentsMargins(4, 0, 0, 0)
        self.toggle = QPushButton()
        self.toggle.setCheckable(True)
        self.toggle.setStyleSheet("text-align: left; background: none; padding: 2px;")
        self.toggle.toggled.connect(self._follow)
        stack(self, self.toggle, self._content)
        self.set_title(title)

    def set_title(self, title: str) -> None:
        self.title = title
        self._follow()

    def _follow(self) -> None:
        is_open = self.toggle.isChecked()
        self.toggle.setText(f"{'▾' if is_open else '▸'} {self.title}")
        self._content.setVisible(is_open)


_EDGES = {"info": SKY_BLUE, "warning": ORANGE, "error": VERMILION}


def wash(colour: str) -> QColor:
    """A background on which the text of both the light and the dark theme can be read."""
    faint = QColor(colour)
    faint.setAlpha(80)
    return faint


def tooltip(text: str) -> str:
    """Plain text as a tooltip, which Qt then also wraps."""
    return f"<qt>{escape(text).replace(chr(10), '<br>')}</qt>" if text else ""


class PlainLabel(QLabel):
    """Wrapping text that can be copied, and that never widens its dock."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setText(text)


class MessageLine(PlainLabel):
    """A message with a coloured edge, hidden while there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()

    def say(self, text: str, level: str = "info") -> None:
        self.setText(text)
        self.setStyleSheet(f"QLabel {{ border-left: 4px solid {_EDGES[level]}; padding: 3px; }}")
        self.setVisible(bool(text))


class Drops(QObject):
    dropped = Signal(list)
    """The paths of the local files and folders."""

    def __init__(self, target: QWidget) -> None:
        super().__init__(target)
        target.setAcceptDrops(True)
        target.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QDropEvent) or (content := event.mimeData()) is None:
            return False
        paths = [Path(url.toLocalFile()) for url in content.urls() if url.isLocalFile()]
        if paths:
            event.acceptProposedAction()
            if event.type() == QEvent.Type.Drop:
                self.dropped.emit(paths)
        return bool(paths)


def disconnect_on_close(
    owner: QObject, emitters: Iterable[Any], callback: Callable[..., Any]
) -> None:
    """napari's events know nothing of Qt, and would call a widget that is gone."""

    def disconnect() -> None:
        for emitter in emitters:
            # If the viewer is collected together with the widget, its emitters are already empty.
            with suppress(AttributeError):
                emitter.disconnect(callback)

    owner.destroyed.connect(disconnect)
