"""Labels and tooltips in which a name like `<b>` stays that text."""

from html import escape

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_iastaple.plugin.styles import ORANGE, SKY_BLUE, VERMILION

_EDGES = {"info": SKY_BLUE, "warning": ORANGE, "error": VERMILION}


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
        self.level = "info"
        self.hide()

    def say(self, text: str, level: str = "info") -> None:
        self.level = level
        self.setText(text)
        self.setStyleSheet(f"QLabel {{ border-left: 4px solid {_EDGES[level]}; padding: 3px; }}")
        self.setVisible(bool(text))
