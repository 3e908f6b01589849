"""Buttons, rows and folding sections."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_iastaple.widgets.common.text import tooltip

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


class Section(QWidget):
    """Widgets that can be folded away under a title."""

    def __init__(self, title: str, widgets: Sequence[QWidget]) -> None:
        super().__init__()
        self._content = QWidget()
        inner = QVBoxLayout(self._content)
        inner.setContentsMargins(4, 0, 0, 0)
        for widget in widgets:
            inner.addWidget(widget)
        self.toggle = QPushButton()
        self.toggle.setCheckable(True)
        self.toggle.setStyleSheet("text-align: left; background: none; padding: 2px;")
        self.toggle.toggled.connect(self._follow)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.toggle)
        layout.addWidget(self._content)
        self.set_title(title)

    def set_title(self, title: str) -> None:
        self.title = title
        self._follow()

    def _follow(self) -> None:
        is_open = self.toggle.isChecked()
        self.toggle.setText(f"{'▾' if is_open else '▸'} {self.title}")
        self._content.setVisible(is_open)


def folded(title: str, *widgets: QWidget) -> Section:
    """A section that starts closed."""
    return Section(title, widgets)
