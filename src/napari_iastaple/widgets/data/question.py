"""A question about how to read something, with its answers as choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QFrame, QLabel, QPushButton, QVBoxLayout, QWidget

from napari_iastaple.errors import OptionError, Remedy
from napari_iastaple.io.annotations.mask_values import UNLABELLED
from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import ORANGE
from napari_iastaple.widgets.common.controls import PlainLabel, button, rgb_image, row, tooltip

_SIDE = 72
_PAINTS = np.array([(86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167)], np.uint8)
_UNSEEN = 128


@dataclass(frozen=True, eq=False)
class Choice:
    text: str
    choose: Callable[[], object]
    preview: Array | None = None
    """The labels that this reading would give."""
    verb: str = "Choose"


def remedy_text(remedy: Remedy) -> str:
    """A remedy's condition as a statement: "If these are tiles," becomes "These are tiles"."""
    text = remedy.lead.rstrip(",").removeprefix("If ").removeprefix("For ")
    return text[0].upper() + text[1:]


class Question(QFrame):
    """Hidden while nothing is asked."""

    def __init__(self) -> None:
        super().__init__()
        self.setStyleSheet(f"Question {{ border-left: 4px solid {ORANGE}; }}")
        self.text = PlainLabel()
        self.buttons: list[QPushButton] = []
        self._rows: list[QWidget] = []
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(6, 0, 0, 0)
        self._layout.setSpacing(3)
        self._layout.addWidget(self.text)
        self.hide()

    def ask_axes(self, read: Callable[[str], object], error: OptionError) -> None:
        """Ask what a stack's axes are, and `read` it again with the answer."""
        choices = [Choice(remedy_text(r), partial(read, str(r.value))) for r in error.remedies]
        self.ask(error.cause, choices, self.hide)

    def ask(
        self, text: str, choices: Sequence[Choice], give_up: Callable[[], object] | None = None
    ) -> None:
        for each in self._rows:
            each.hide()
            each.deleteLater()
        if give_up is not None:
            choices = [*choices, Choice("None of these", give_up, verb="Leave out")]
        self.text.setText(text)
        self.text.setVisible(bool(text))
        self.buttons = [button(choice.verb, choice.choose) for choice in choices]
        self._rows = []
        for choice, chooser in zip(choices, self.buttons, strict=True):
            label = PlainLabel(choice.text)
            pictures = [] if choice.preview is None else [_picture(choice.preview)]
            self._rows.append(row(*pictures, label, chooser, stretch=label))
            self._layout.addWidget(self._rows[-1])
        self.show()


def _picture(labels: Array) -> QLabel:
    pixels = _PAINTS[labels.astype(np.int64) % len(_PAINTS)] * (labels != 0)[..., None]
    pixels[labels == UNLABELLED] = _UNSEEN
    image = rgb_image(pixels)
    label = QLabel()
    label.setPixmap(
        QPixmap.fromImage(image).scaled(_SIDE, _SIDE, Qt.AspectRatioMode.KeepAspectRatio)
    )
    label.setToolTip(tooltip("Black is background, gray was not annotated, and colours are paint."))
    return label
