"""The class of the selected cell, the votes behind it, and a button and key for each class."""

from functools import partial

from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel, QPushButton, QSizePolicy, QWidget
from superqt import QElidingLabel

from napari_iastaple.plugin.styles import class_colours
from napari_iastaple.widgets.common.controls import button, hide_if, line_up, stack
from napari_iastaple.widgets.state.review import ReviewSession

CLASS_KEYS = "1234567"
"""They replace napari's number keys for its brush and other tools, which have letters too."""
_COLUMNS = 4


class InnerChooser(QWidget):
    """Whether the tools act on the cells or on an inner class. Hidden unless there is one."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        workspace = self._workspace = session.workspace
        self.choice = QComboBox()
        self.choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.choice.activated.connect(lambda: workspace.select_inner(self.choice.currentData()))
        line_up(self, QLabel("Correct"), self.choice, stretch=self.choice)
        session.restarted.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        result, inner = self._workspace.result, self._workspace.inner
        names, cells = list(result.inner) if result else [], self._workspace.worded("the cells")
        self.choice.clear()
        self.choice.addItem(cells)
        for name in names:
            self.choice.addItem(f"{name}, inside {cells}", name)
        self.choice.setCurrentIndex(names.index(inner) + 1 if inner else 0)
        hide_if(self, not names)


class ClassBar(QWidget):
    """Hidden unless there are classes to choose from."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self._listening = False
        self._bound: Labels | None = None
        self.buttons: dict[str, QPushButton] = {}
        self.votes = QElidingLabel()
        self.votes.setTextFormat(Qt.TextFormat.PlainText)
        choices = QWidget()
        self._grid = QGridLayout(choices)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        stack(self, choices, self.votes)
        session.restarted.connect(self._restart)
        session.corrected.connect(self._show)
        session.workspace.cell_selected.connect(self._show)
        self._restart()

    def listen(self, listening: bool) -> None:
        """Take the number keys on the cells layer, or give them back."""
        self._listening = listening
        if self._bound is not None:
            for key in CLASS_KEYS:
                self._bound.bind_key(key, None, overwrite=True)
        self._bound = self._session.layer if listening and self.buttons else None
        if self._bound is not None:
            for key, name in zip(CLASS_KEYS, self.buttons, strict=False):
                self._bound.bind_key(key, lambda _, name=name: self._set(name), overwrite=True)

    def _restart(self) -> None:
        editor = self._session.editor
        names = editor.result.class_names if editor else ()
        names = names if len(names) > 1 else ()
        if names != tuple(self.buttons):
            for each in self.buttons.values():
                each.hide()
                each.deleteLater()
            colours = class_colours(names)
            self.buttons = {
                name: self._add(at, name, colours[name]) for at, name in enumerate(names)
            }
        hide_if(self, not names)
        self.listen(self._listening)
        self._show()

    def _add(self, place: int, name: str, colour: str) -> QPushButton:
        key = f" ({CLASS_KEYS[place]})" if place < len(CLASS_KEYS) else ""
        tip = f"Make the selected one {name}, and accept it{key}."
        choice = button(name.replace("&", "&&") + key, partial(self._set, name), tip)
        swatch = QPixmap(10, 10)
        swatch.fill(QColor(colour))
        choice.setIcon(QIcon(swatch))
        choice.setCheckable(True)
        choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        choice.setStyleSheet("QPushButton:checked { background: rgba(86, 180, 233, 140); }")
        self._grid.addWidget(choice, *divmod(place, _COLUMNS))
        return choice

    def _set(self, name: str) -> None:
        self._session.set_class(name)
        self._show()

    def _show(self) -> None:
        editor, cell = self._session.editor, self._session.workspace.cell
        found = editor.class_of(cell) if editor and self.buttons else None
        for name, choice in self.buttons.items():
            choice.setChecked(found is not None and found.name == name)
        if editor is None or found is None:
            self.votes.setText(
                self._session.workspace.worded("Click a cell to see or set its class.")
            )
            return
        sure = "set by you" if cell in editor.work.classes else f"{found.probability:.0%} sure"
        verdict = f"{found.name}, {sure}" if found.name else "No class"
        self.votes.setText(
            f"{verdict}. " + (f"Votes: {found.votes}" if found.votes else "No votes.")
        )
