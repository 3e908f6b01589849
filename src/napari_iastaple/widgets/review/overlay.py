"""What the review draws over the cells: corrections, the cell in focus, and the stroke in hand."""

from itertools import cycle

import numpy as np
from napari.layers import Image, Layer
from napari.utils.color import ColorArray
from qtpy.QtCore import QObject, Signal

from napari_iastaple.editing.alternatives import Alternative
from napari_iastaple.editing.corrections import ACCEPTED, DELETED, EDITED, correction_map
from napari_iastaple.model.arrays import Array, Window
from napari_iastaple.plugin.drawing import segments
from napari_iastaple.plugin.layers import could_be_channels, from_same_image
from napari_iastaple.plugin.styles import BLUE, CORRECTIONS, GREEN, VERMILION, classes
from napari_iastaple.widgets.review.contrast import LocalContrast
from napari_iastaple.widgets.review.lines import FOCUS, Borders, trace_cells
from napari_iastaple.widgets.review.pictures import colours_of, outcome_of
from napari_iastaple.widgets.state.review import ReviewSession

_MARKS = {ACCEPTED: GREEN, EDITED: BLUE, DELETED: VERMILION}
TINT = 0.18
"""The opacity of a mark, through which the image and the lines can still be judged."""


class ReviewOverlay(QObject):
    """Keeps the marks, the lines and the contrast in step with a session, while it is on show."""

    image_only_changed = Signal(bool)

    def __init__(self, session: ReviewSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._layers = session.workspace.layers
        self._rings: list[Array] = []
        """The vectors round the cell in focus, or round each cell of its alternative."""
        self._stroke = np.zeros((0, 2, 2))
        self._borders, self._contrast = Borders(session, self), LocalContrast()
        self.image_only = False
        self._hidden: list[Layer] = []
        self._preview: Alternative | None = None
        self._shown = False
        # No step of the review is taken unseen.
        for signal in (session.restarted, session.corrected, session.focused):
            signal.connect(self._uncover)
        session.workspace.display.outlines_found.connect(self._keep_image_only)
        session.restarted.connect(self._redraw)
        session.corrected.connect(self._on_corrected)
        session.focused.connect(self._show_focus)
        for signal in (session.focused, self._layers.slice_changed):
            signal.connect(self._fit_contrast)
        session.workspace.image_changed.connect(self._restore_contrast)
        session.workspace.image_loaded.connect(self._on_image)

    def set_shown(self, shown: bool) -> None:
        self._shown = shown
        self._uncover()
        self._borders.set_shown(shown)
        self._redraw()
        self._restore_contrast()
        self._fit_contrast()

    def show_stroke(self, path: Array | None) -> None:
        path = np.zeros((0, 2)) if path is None else path
        self._stroke = segments(path)
        self._draw_lines()

    def show_preview(self, alternative: Alternative | None) -> None:
        """Draw the cells as an alternative would make them, or as they are."""
        if alternative is not self._preview:
            self._preview = alternative
            self._borders.set_patch(alternative.patch if alternative else None)
            self._show_focus()

    def toggle_image_only(self) -> None:
        """Hide every layer but the image, or bring them back."""
        if self.image_only:
            self._uncover()
        else:
            self.image_only = True
            self._keep_image_only()
            self.image_only_changed.emit(True)

    def _keep_image_only(self) -> None:
        if self.image_only:
            for layer in self._session.workspace.viewer.layers:
                if layer.visible and not self._shows_image(layer):
                    self._hidden.append(layer)
                    layer.visible = False

    def _shows_image(self, layer: Layer) -> bool:
        """Whether a layer is the image, or another of the channels that napari split it into."""
        image = self._layers.image
        if image is None or not isinstance(layer, Image) or self._layers.role_of(layer):
            return layer == image
        return layer == image or (could_be_channels(image, layer) and from_same_image(image, layer))

    def _fit_contrast(self) -> None:
        session, editor = self._session, self._session.editor
        if self._shown and editor is not None and session.focus and self._layers.shows_slices:
            images = filter(self._shows_image, session.workspace.viewer.layers)
            window = self._layers.window_in_view(editor.cells.shape)
            self._contrast.fit(images, window, editor.cells.shape, session.pixels)

    def _restore_contrast(self) -> None:
        self._contrast.restore()

    def _on_image(self) -> None:
        self._restore_contrast()
        self._fit_contrast()

    def _uncover(self) -> None:
        self._preview = None
        self._borders.set_patch(None)
        if self.image_only:
            hidden, self._hidden, self.image_only = self._hidden, [], False
            for layer in hidden:
                layer.visible = True
            self._draw_lines()
            self.image_only_changed.emit(False)

    def _redraw(self) -> None:
        editor = self._session.editor
        if editor is None or self._session.layer is None or not self._shown:
            for role in (CORRECTIONS, FOCUS):
                self._layers.set_visible(role, False)
            return
        marks = self._marks(tuple(slice(0, size) for size in editor.cells.shape))
        if marks.any() or self._layers.get(CORRECTIONS) is not None:
            style = classes(CORRECTIONS, *_MARKS.values())
            self._layers.show_picture(CORRECTIONS, marks, opacity=TINT, **style)
        self._show_focus()

    def _on_corrected(self, window: Window) -> None:
        layer = self._layers.get(CORRECTIONS)
        if layer is None or not self._shown:
            self._redraw()
            return
        layer.data[window] = self._marks(window)
        layer.refresh(thumbnail=False, extent=False)
        self._show_focus()

    def _marks(self, window: Window) -> Array:
        editor = self._session.editor
        assert editor is not None
        erased = None if editor.work.erased is None else editor.work.erased[window]
        return correction_map(
            editor.fused[window],
            editor.cells[window],
            editor.edited,
            editor.work.accepted,
            erased,
            walls=editor.walls,
        )

    def _show_focus(self) -> None:
        session, editor = self._session, self._session.editor
        self._rings = []
        window = session.focus_window if self._shown and session.layer else None
        if editor is not None and session.focus is not None:
            cell = session.focus.cell
            if self._shown and self._preview is not None:
                patch = self._preview.patch
                made = (patch.labels == each for each in outcome_of(editor.cells, cell, patch))
                self._rings = [trace_cells(own, patch.window, editor.walls) for own in made]
            elif window is not None:
                # A missing object has no outline, so its place gets a frame.
                own = (editor.cells[window] == cell) | (cell < 0)
                self._rings = [trace_cells(own, window, editor.walls)]
        self._draw_lines()

    def _draw_lines(self) -> None:
        rings = [] if self.image_only else self._rings  # A wall is best drawn on the bare image.
        own = cycle(colours_of(self._preview, self._session.workspace.class_layers.colours))
        coloured = (*zip(rings, own, strict=False), (self._stroke, "cyan"))
        if not (drawn := [(lines, colour) for lines, colour in coloured if len(lines)]):
            self._layers.set_visible(FOCUS, False)
            return
        parts, names = zip(*drawn, strict=True)
        vectors = np.concatenate(parts)
        colours = np.repeat(np.asarray(ColorArray(names)), [*map(len, parts)], axis=0)
        layer = self._layers.get(FOCUS)
        if not (
            self._layers.is_visible(FOCUS)
            and np.array_equal(layer.data, vectors)
            and np.allclose(layer.edge_color, colours)
        ):  # New vectors cost napari more than most edits do.
            self._layers.show_lines(FOCUS, vectors, colours, edge_width=self._borders.width(FOCUS))
