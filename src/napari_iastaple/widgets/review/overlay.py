"""What the review draws over the cells: corrections, the cell in focus, and the stroke in hand."""

from contextlib import suppress

import numpy as np
from napari.utils.color import ColorArray
from qtpy.QtCore import QObject

from napari_iastaple.arrays import Array, Mask, Window, corner
from napari_iastaple.editing.corrections import ACCEPTED, DELETED, EDITED, correction_map
from napari_iastaple.editing.patches import EditError
from napari_iastaple.errors import InputError
from napari_iastaple.plugin.styles import CELLS, GREEN, ORANGE, SHOWN, VERMILION, classes
from napari_iastaple.widgets.review_session import ReviewSession

CORRECTIONS = "corrections"
FOCUS = "cell in review"
HATCHES = {ACCEPTED: GREEN, EDITED: ORANGE, DELETED: VERMILION}
_HATCH_SPACING = 8
_FOCUS_STYLE = {"vector_style": "line", "edge_width": 0.5, "opacity": 1}
_FOCUS_COLOURS = ("white", "magenta", "cyan")
"""For the cell, for the change that its fix would make, and for the stroke in hand."""


class ReviewOverlay(QObject):
    """Keeps the hatching and the lines in step with a session, while the dock is on show."""

    def __init__(self, session: ReviewSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._layers = session.workspace.layers
        self._lines = [np.zeros((0, 2, 2))] * len(_FOCUS_COLOURS)
        self._hidden: list[str] = []
        self._shown = False
        session.restarted.connect(self._redraw)
        session.corrected.connect(self._on_corrected)
        session.focused.connect(self._show_focus)

    def set_shown(self, shown: bool) -> None:
        self._shown = shown
        self._redraw()

    def show_stroke(self, path: Array | None) -> None:
        path = np.zeros((0, 2)) if path is None else path
        self._lines[2] = np.stack([path[:-1], np.diff(path, axis=0)], axis=1)
        self._draw_lines()

    def toggle_image_only(self) -> None:
        """Hide all that covers the image, or bring it back."""
        roles = (CELLS, CORRECTIONS, FOCUS, SHOWN)
        shown = [role for role in roles if (layer := self._layers.get(role)) and layer.visible]
        hide = CELLS in shown
        for role in shown if hide else {*self._hidden, CELLS}:
            self._layers.set_visible(role, not hide)
        self._hidden = shown if hide else []

    def _redraw(self) -> None:
        editor = self._session.editor
        if editor is None or self._session.layer is None or not self._shown:
            for role in (CORRECTIONS, FOCUS):
                self._layers.set_visible(role, False)
            return
        height, width = editor.cells.shape
        hatching = self._hatch((slice(0, height), slice(0, width)))
        style = classes(CORRECTIONS, *HATCHES.values())
        self._layers.show(CORRECTIONS, "image", hatching, opacity=0.8, **style)
        self._layers.set_visible(CORRECTIONS, True)
        if self._layers.get(FOCUS) is None:
            # Adding a layer would double the time that the first step takes.
            self._layers.show(FOCUS, "vectors", np.zeros((0, 2, 2)), visible=False, **_FOCUS_STYLE)
        self._show_focus()

    def _on_corrected(self, window: Window) -> None:
        layer = self._layers.get(CORRECTIONS)
        if layer is None or not self._shown:
            self._redraw()
            return
        layer.data[window] = self._hatch(window)
        layer.refresh(thumbnail=False, extent=False)
        self._show_focus()

    def _hatch(self, window: Window) -> Array:
        editor = self._session.editor
        assert editor is not None
        erased = None if editor.work.erased is None else editor.work.erased[window]
        kinds = correction_map(
            editor.fused[window], editor.cells[window], editor.edited, editor.work.accepted, erased
        )
        # The direction tells the kinds apart without their colours: /, \ and both.
        rows, columns = np.nonzero(kinds)
        y, x, kind = rows + window[0].start, columns + window[1].start, kinds[rows, columns]
        rising, falling = (y + x) % _HATCH_SPACING == 0, (y - x) % _HATCH_SPACING == 0
        drawn = rising & (kind != EDITED) | falling & (kind != ACCEPTED)
        kinds[rows, columns] = kind * drawn
        return kinds

    def _show_focus(self) -> None:
        session = self._session
        self._lines[:2] = [np.zeros((0, 2, 2))] * 2
        window = session.focus_window if self._shown and session.layer else None
        if session.editor is not None and session.focus is not None and window is not None:
            cells = session.editor.cells
            self._lines[0] = _edges(cells[window] == session.focus.cell, window)
            with suppress(EditError, InputError):
                patch = session.proposal(session.editor)
                changed = (patch.labels == 0) != (cells[patch.window] == 0)
                self._lines[1] = _edges(changed, patch.window)
        self._draw_lines()

    def _draw_lines(self) -> None:
        vectors = np.concatenate(self._lines)
        # First, since napari fails when a hidden layer gets fewer vectors and then colours.
        self._layers.set_visible(FOCUS, bool(len(vectors)))
        layer = self._layers.get(FOCUS)
        # New vectors cost napari more than most edits do.
        if len(vectors) and (layer is None or not np.array_equal(layer.data, vectors)):
            layer = self._layers.show(FOCUS, "vectors", vectors, **_FOCUS_STYLE)
            counts = [len(lines) for lines in self._lines]
            layer.edge_color = np.repeat(np.asarray(ColorArray(_FOCUS_COLOURS)), counts, axis=0)


def _edges(mask: Mask, window: Window) -> Array:
    """The pixel edges around a mask, as napari's vectors of start and step."""
    padded = np.pad(mask, 1)
    level = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])
    upright = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])
    starts = np.concatenate([level, upright]) + corner(window) - 0.5
    steps = np.repeat([[0, 1], [1, 0]], [len(level), len(upright)], axis=0)
    return np.stack([starts, steps], axis=1)
