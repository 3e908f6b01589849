"""Many suspect places at once, so that a page of right ones is accepted in one go."""

from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QGridLayout, QMainWindow, QVBoxLayout, QWidget

from napari_iastaple.editing.patches import among, locate
from napari_iastaple.editing.queue import QueueEntry, slice_to_review
from napari_iastaple.widgets.common.controls import PlainLabel, button, present, row, tooltip
from napari_iastaple.widgets.review.pictures import CloseUp, PictureButton
from napari_iastaple.widgets.state.review import ReviewSession

_ROWS, _COLUMNS = 3, 4


class Gallery(QWidget):
    """The most suspect cells that are not reviewed. Those marked wrong wait to be corrected."""

    opened = Signal(int)
    """The user wants a closer look at the cell at this place in the queue."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self.entries: list[QueueEntry] = []
        self._marked: set[int] = set()
        self._passed: set[int] = set()
        """The marked cells of earlier pages."""
        self.tiles = [PictureButton(lines=1, least_height=76) for _ in range(_ROWS * _COLUMNS)]
        self.sheet = QWidget()
        self.sheet.setAutoFillBackground(True)
        self._canvas: QWidget | None = None
        """The middle of napari's window, while the sheet of tiles lies over it."""
        self.destroyed.connect(self.sheet.deleteLater)
        grid = QGridLayout(self.sheet)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for at, tile in enumerate(self.tiles):
            tile.setCheckable(True)
            tile.clicked.connect(partial(self._mark, at))
            tile.double_clicked.connect(partial(self._open, at))
            grid.addWidget(tile, *divmod(at, _COLUMNS))
        self.correct = button("", self._open_marked, "Go through the marked cells one by one.")
        self.accept = button(
            "", self._accept_rest, "Keep the cells that are not marked, and show the next page."
        )
        for widget in (self.correct, self.accept):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            widget.setMinimumWidth(150)
        layout = self._layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(PlainLabel("Click each wrong yellow outline. A double click opens it."))
        layout.addWidget(row(self.correct, self.accept, stretch=self.accept))
        layout.addWidget(self.sheet, 1)
        layout.addStretch()
        self.sheet.hide()
        session.restarted.connect(self._restart)
        session.corrected.connect(self._fill)

    def set_spread(self, spread: bool) -> None:
        """Lay the tiles over all of the window beside the dock, or take them back into it."""
        window = self.window()
        if self._canvas is not None:
            self._canvas.removeEventFilter(self)
            self._canvas = None
            self._layout.insertWidget(2, self.sheet, 1)
        if spread and isinstance(window, QMainWindow) and (canvas := window.centralWidget()):
            self._canvas = canvas
            self.sheet.setParent(window)
            canvas.installEventFilter(self)
            self._place_sheet(canvas)
        self.sheet.setVisible(spread)  # Or else it would claim room under the other tab too.

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() in (QEvent.Type.Move, QEvent.Type.Resize) and self._canvas:
            self._place_sheet(self._canvas)
        return False

    def _place_sheet(self, canvas: QWidget) -> None:
        room, window = canvas.geometry(), present(canvas.window())
        dock = self.mapTo(window, self.rect().center()).x()
        if dock > room.right():
            room.setLeft(0)
        elif dock < room.left():
            room.setRight(window.width() - 1)
        self.sheet.setGeometry(room)
        self.sheet.raise_()

    def showEvent(self, event: QShowEvent | None) -> None:
        self._fill()

    def _restart(self) -> None:
        self._marked, self._passed = set(), set()
        self._fill()

    def _fill(self) -> None:
        if not self.isVisible():
            return
        editor, self.entries = self._session.editor, []
        if editor is not None:
            self._marked -= editor.reviewed
            self._passed &= self._marked
            waiting = ~among(editor.queue.cells, editor.reviewed | self._passed)
            # A missing object has no outline to judge at a glance.
            waiting &= editor.queue.cells > 0
            for position in waiting.nonzero()[0][: len(self.tiles)]:
                entry = editor.queue[position]
                if (box := locate(editor.cells, entry.cell)) is not None:
                    z = slice_to_review(editor.result, editor.cells, entry, box)
                    close_up = CloseUp(editor, self._session.pixels, entry.cell, box, 0.4, z)
                    self.tiles[len(self.entries)].picture = close_up.picture()
                    self.entries.append(entry)
        self._show_marks()

    def _show_marks(self) -> None:
        for tile, entry in zip(self.tiles, self.entries, strict=False):
            wrong = entry.cell in self._marked
            tile.show_picture(
                tile.picture, "✗ Wrong" if wrong else f"{entry.suspicion:.0%} suspicion"
            )
            tile.setChecked(wrong)
            tile.setToolTip(
                tooltip(self._session.workspace.worded(f"Cell {entry.cell}. {entry.reason}"))
            )
        for tile in self.tiles[len(self.entries) :]:
            tile.show_picture(None)
            tile.setChecked(False)
            tile.setToolTip("")
        rest = len(self._unmarked())
        which = "all" if rest == len(self.entries) else "the other"
        self.accept.setText(f"Accept {which} {rest}" if rest else "Next page")
        self.accept.setEnabled(bool(self.entries))
        self.correct.setText(f"Correct {len(self._marked)} marked")
        self.correct.setEnabled(bool(self._marked))

    def _unmarked(self) -> list[int]:
        return [entry.cell for entry in self.entries if entry.cell not in self._marked]

    def _mark(self, at: int, _checked: bool = False) -> None:
        self._marked ^= {self.entries[at].cell}
        self._show_marks()

    def _accept_rest(self) -> None:
        rest, self._passed = self._unmarked(), set(self._marked)
        self._session.attempt(lambda editor: editor.accept(*rest))
        if not rest:
            self._fill()

    def _open(self, at: int) -> None:
        self._open_first_of({self.entries[at].cell})

    def _open_marked(self) -> None:
        self._open_first_of(self._marked)

    def _open_first_of(self, cells: set[int]) -> None:
        if (editor := self._session.editor) is not None:
            self.opened.emit(int(among(editor.queue.cells, cells).argmax()))
