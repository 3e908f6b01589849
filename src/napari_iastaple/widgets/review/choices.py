"""One suspect place at a time: the cell as it is, and what it might be instead."""

from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QGridLayout, QVBoxLayout, QWidget

from napari_iastaple.editing.alternatives import Alternative, reason_for
from napari_iastaple.editing.queue import SUSPECT_CLASS
from napari_iastaple.errors import count
from napari_iastaple.widgets.common.controls import PlainLabel, button, line_up, row, tooltip
from napari_iastaple.widgets.common.plot import Legend
from napari_iastaple.widgets.review.pictures import CloseUp, PictureButton, colours_of
from napari_iastaple.widgets.state.review import ReviewSession

KEEP_KEY = "K"
CHOICE_KEYS = ("G", "D", "S")
"""napari's Labels layer has no use for these."""


class Choices(QWidget):
    """The canvas shows the picture that is pointed at, or stepped to with the keys.

    A click on a picture makes the cells so, and goes on to the next place.
    """

    previewed = Signal(object)
    """The alternative to show on the canvas, or None."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self._hovered: int | None = None
        self._stepped = 0
        """The picture that the keys have come to. The first is the cell as it is."""
        self._previewed: Alternative | None = None
        self.caption = PlainLabel()
        # A steady height keeps the pictures from moving under the pointer.
        # Three lines of napari's font, which is larger than the one measured here.
        self.caption.setFixedHeight(4 * self.fontMetrics().lineSpacing() + 2)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.previous = button("◀", session.previous, "Back to the place before (Shift+N)")
        self.next = button("Skip ▶", session.next, "Leave this undecided, and go on (N)")
        for widget in (self.previous, self.next):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.pictures = [PictureButton(lines=2, least_height=76) for _ in (KEEP_KEY, *CHOICE_KEYS)]
        self.keep, *self.alternatives = self.pictures
        self.keep.setToolTip(tooltip("Keep the yellow cell as it is for good, and go on."))
        self.keep.clicked.connect(lambda: session.accept())
        for index, picture in enumerate(self.alternatives):
            picture.clicked.connect(lambda _=False, index=index: session.choose(index))
        for index, picture in enumerate(self.pictures):
            picture.hovered.connect(partial(self._on_hover, index))
        self._hint = PlainLabel("Point at one, or press ↓ or ↑, to see it large.")

        grid = self._grid = QGridLayout()
        grid.setSpacing(3)
        for at, picture in enumerate(self.pictures):
            grid.addWidget(picture, *divmod(at, 2))
            grid.setRowStretch(at // 2, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.setSpacing(2)
        layout.addWidget(row(self.caption, self.previous, self.next, stretch=self.caption))
        layout.addLayout(grid, 1)
        layout.addWidget(self._hint)
        for signal in (session.restarted, session.focused, session.corrected):
            signal.connect(self._start_over)
        for signal in (session.restarted, session.offered):
            signal.connect(self._show)
        session.workspace.layers.slice_changed.connect(self._follow_slice)
        self._show()

    def step(self, by: int) -> None:
        """Show the next picture on the canvas, or the one before."""
        self._stepped = (self._lit + by) % (1 + len(self._session.alternatives or ()))
        self._hovered = None
        self._preview()

    @property
    def _lit(self) -> int:
        at = self._stepped if self._hovered is None else self._hovered
        return at if at <= len(self._session.alternatives or ()) else 0

    def _start_over(self) -> None:
        """Each place is first seen as it is, wherever the pointer was left."""
        self._stepped, self._hovered, self._previewed = 0, None, None

    def _follow_slice(self) -> None:
        if self.isVisible():
            self._show()

    def _show(self) -> None:
        session, worded = self._session, self._session.workspace.worded
        editor, entry, box = session.editor, session.focus, session.focus_window
        self.caption.setText(worded(self._caption()))
        self._hint.setVisible(session.workspace.movie is None)  # The frames need its room.
        for picture in self.alternatives:
            picture.show_picture(None)
            picture.setToolTip("")
        if editor is None or entry is None or box is None:
            self.keep.show_picture(None)
        else:
            z = session.workspace.layers.slice_in_view
            close_up = CloseUp(editor, session.pixels, entry.cell, box, margin=0.5, z=z)
            found = editor.class_of(entry.cell) if entry.reason == SUSPECT_CLASS else None
            text = f"Keep ({KEEP_KEY})\nas {found.name if found and found.name else 'it is now'}"
            self.keep.show_picture(close_up.picture(side=True), text)
            offers = zip(self.alternatives, CHOICE_KEYS, session.alternatives or (), strict=False)
            for picture, key, offer in offers:
                title = offer.title if offer.class_name else worded(offer.title)
                text = f"{title} ({key})\n{_credit(offer)}"
                colours = colours_of(offer, session.workspace.class_layers.colours)
                picture.show_picture(close_up.picture(offer.patch, side=True), text, colours)
                picture.setToolTip(tooltip("\n".join([title, ", ".join(offer.workers)])))
            if not session.alternatives:
                waiting = session.alternatives is None
                self.alternatives[0].show_picture(None, "…" if waiting else "Nothing else to offer")
        if session.alternatives is not None:
            # An empty second row leaves its room to the first.
            second_row = len(session.alternatives) > 1
            self._grid.setRowStretch(1, int(second_row))
            for picture in self.pictures[2:]:
                picture.setVisible(second_row)
        self._preview()

    def _caption(self) -> str:
        editor, entry = self._session.editor, self._session.focus
        if editor is None:
            return ""
        if entry is None:
            return "Click a cell in the image, or skip to the next suspect one."
        if entry.cell < 0:
            done = entry.cell in editor.reviewed
            return "You have decided this place." if done else entry.reason
        if entry.cell in editor.reviewed:
            deed = "edited" if entry.cell in editor.edited else "accepted"
            return f"Cell {entry.cell}: you have {deed} it."
        reason = reason_for(entry, self._session.alternatives or [])
        return f"Cell {entry.cell}, {entry.suspicion:.0%} suspicion. {reason}"

    def _on_hover(self, index: int, inside: bool) -> None:
        self._hovered = index if inside else None
        self._preview()

    def _preview(self) -> None:
        lit, earlier = self._lit, self._previewed
        for at, picture in enumerate(self.pictures):
            picture.set_lit(at == lit)
        offer = self._previewed = [None, *(self._session.alternatives or ())][lit]
        self.previewed.emit(offer)
        if offer is not None and offer is not earlier and (shown := self.pictures[lit].picture):
            self._session.bring_into_view(offer.patch.window, shown.z)


class WorkerLegend(QWidget):
    """A switch for the workers' outlines of the cell in focus, and who has which colour."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._display = session.workspace.display
        self.switch = QCheckBox("Who drew it")
        self.switch.setToolTip(tooltip("Show the workers' own outlines of this cell."))
        self.switch.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.switch.toggled.connect(self._display.set_workers_shown)
        self.names = Legend()
        line_up(self, self.switch, self.names, stretch=self.names)
        self._display.outlines_found.connect(self._name)

    def _name(self) -> None:
        colours = self._display.colours if self.switch.isChecked() else {}
        self.names.set_keys((colour, name) for name, colour in colours.items())
        if self.switch.isChecked() and not colours:
            self.names.setText("nobody")


def _credit(offer: Alternative) -> str:
    if not offer.workers:
        return "with the same outline" if offer.class_name else "proposed by the fusion"
    names = ", ".join(offer.workers)
    return f"drawn by {names if len(names) <= 18 else count(len(offer.workers), 'worker')}"
