"""The cells as smooth lines, which stay thin on the screen at any zoom."""

import numpy as np
from napari.layers import Labels as LabelsLayer
from qtpy.QtCore import QObject
from scipy import ndimage
from skimage.measure import find_contours

from napari_iastaple.editing.patches import Patch
from napari_iastaple.model.arrays import Array, Labels, Window, corner
from napari_iastaple.plugin.drawing import segments
from napari_iastaple.plugin.styles import BORDERS, SHOWN, SKY_BLUE, YELLOW
from napari_iastaple.widgets.state.review import ReviewSession
from napari_iastaple.widgets.timers import delayed

FOCUS = "cell in review"
AS_IT_IS = YELLOW
PROPOSED = "#ff70e0", "#70ff90", "#ffffff"
"""For the cells of an alternative. On one slice, only colour tells two cells from two parts."""
_BESIDE_WORKERS = "#8f6bff"
"""For the other cells while the workers' outlines show, since no worker has it."""
_WIDTHS = {BORDERS: 1.2, SHOWN: 1.5, FOCUS: 2.4}
"""In pixels of the screen."""
_MOST_CELLS = 500
"""More take too long to trace, and are so small on the screen that their own layer will do."""
_CAMERA_REST_MS = 80
_SMOOTHING = 0.8


def contours(labels: Labels, walls: bool) -> list[tuple[int, Array]]:
    """Smooth rings of (row, column) round the cells of one slice, each with its cell's id."""
    # With walls the line lies half a pixel outside a cell, so that two neighbours share it.
    level = 0.27 if walls else 0.5
    cells = np.union1d(labels, [0])
    ranks = np.searchsorted(cells, labels)  # Ids may be too high for `find_objects`.
    rings = []
    for rank, box in enumerate(ndimage.find_objects(ranks), 1):
        smooth = ndimage.gaussian_filter(np.pad(ranks[box] == rank, 3).astype(float), _SMOOTHING)
        for ring in find_contours(smooth, min(level, smooth.max() / 2)):
            rings.append((int(cells[rank]), ring + corner(box) - 3))
    return rings


def patched(labels: Labels, window: Window, patch: Patch) -> Labels:
    """A copy of the labels of a window, with as much of a patch as lies in it."""
    labels = labels.copy()
    low = np.maximum(corner(window), corner(patch.window))
    high = np.maximum(
        low, np.minimum(corner(window) + labels.shape, corner(patch.window) + patch.labels.shape)
    )
    here, there = (
        tuple(map(slice, low - corner(each), high - corner(each)))
        for each in (window, patch.window)
    )
    labels[here] = patch.labels[there]
    return labels


def trace_cells(labels: Labels, window: Window, walls: bool, step: int = 1) -> Array:
    """Vectors round the cells of a window, on each slice. `labels` has every `step`-th pixel."""
    vectors = [np.zeros((0, 2, labels.ndim))]
    for z in np.ndindex(labels.shape[:-2]):
        for _, ring in contours(labels[z], walls):
            ring = np.r_[ring[:-1:2], ring[-1:]] * step
            vectors.append(segments(np.c_[np.tile(z, (len(ring), 1)), ring] + corner(window)))
    return np.concatenate(vectors)


class Borders(QObject):
    """Draws the cells in view in place of their own layer, whose lines grow with the zoom.

    That layer stays selected, and shows again for the brush, for filled cells, and in 3D.
    """

    def __init__(self, session: ReviewSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self._layers = session, session.workspace.layers
        self._shown, self._colour = False, SKY_BLUE
        self._patch: Patch | None = None
        self._watched: LabelsLayer | None = None
        self._cleared: tuple[LabelsLayer, float] | None = None
        """The layer that was made transparent, and its opacity before."""
        self._timer = delayed(self, self._draw)
        viewer = session.workspace.viewer
        events = viewer.scene.camera.events
        for event in (events.zoom, events.center, viewer.dims.events.ndisplay):
            event.connect(self._on_camera)
        viewer.dims.events.order.connect(self._on_camera)
        for signal in (session.corrected, session.focused, self._layers.slice_changed):
            signal.connect(self.renew)
        session.workspace.display.outlines_found.connect(self._follow_workers)
        session.restarted.connect(self._watch)

    def set_shown(self, shown: bool) -> None:
        self._shown = shown
        self._watch()
        if not shown:
            self._timer.stop()
            self._give_way()

    def set_patch(self, patch: Patch | None) -> None:
        """Draw the cells as a patch would make them, or as they are."""
        self._patch = patch
        self.renew()

    def renew(self, *_: object) -> None:
        if self._shown:
            self._timer.start(0)

    def width(self, role: str) -> float:
        """The width of a layer's lines, in pixels of the image."""
        return _WIDTHS[role] * self._layers.screen_pixel

    def _follow_workers(self) -> None:
        shown = self._session.workspace.display.workers_shown
        earlier, self._colour = self._colour, _BESIDE_WORKERS if shown else SKY_BLUE
        if shown or earlier != self._colour:
            self.renew()

    def _on_camera(self) -> None:
        if self._shown:
            self._timer.start(_CAMERA_REST_MS)

    def _watch(self) -> None:
        earlier, self._watched = self._watched, self._session.layer if self._shown else None
        for name in ("visible", "mode", "contour"):
            if earlier is not None:
                earlier.events[name].disconnect(self.renew)
            if self._watched is not None:
                self._watched.events[name].connect(self.renew)
        self.renew()

    def _draw(self) -> None:
        layers, layer = self._layers, self._session.layer
        vectors = self._trace()
        if vectors is None or layer is None:
            self._give_way()
        else:
            if layer.opacity:
                self._restore_opacity()
                self._cleared, layer.opacity = (layer, layer.opacity), 0
            layers.show_lines(BORDERS, vectors, self._colour, edge_width=self.width(BORDERS))
        for role in filter(layers.is_visible, _WIDTHS):
            if (lines := layers.get(role)).edge_width != self.width(role):
                lines.edge_width = self.width(role)

    def _trace(self) -> Array | None:
        """None if the cells' own layer is to draw them."""
        editor, layer = self._session.editor, self._session.layer
        if editor is None or layer is None or not self._layers.shows_slices:
            return None
        flat = self._session.workspace.viewer.dims.ndisplay == 2
        if not (flat and layer.visible and layer.contour and layer.mode == "pan_zoom"):
            return None
        window = self._layers.window_in_view(editor.cells.shape, margin=0.25)
        labels, step = editor.cells[window], max(int(self._layers.screen_pixel), 1)
        if self._patch is not None:
            labels = patched(labels, window, self._patch)
        labels = labels[..., ::step, ::step]
        if not labels.any() or len(np.unique(labels)) > _MOST_CELLS:
            return None
        vectors = trace_cells(labels, window, editor.walls, step)
        # Cells that run out of the window have no wall at its edge.
        low, size = corner(window)[-2:], step * (np.array(labels.shape[-2:]) - 1)
        open_low, open_high = low > 0, low + size + step < editor.cells.shape[-2:]
        starts = vectors[:, 0, -2:] - low
        return vectors[~((starts < 0) & open_low | (starts > size) & open_high).any(axis=1)]

    def _give_way(self) -> None:
        self._layers.set_visible(BORDERS, False)
        self._restore_opacity()

    def _restore_opacity(self) -> None:
        if self._cleared is not None:
            (layer, opacity), self._cleared = self._cleared, None
            layer.opacity = layer.opacity or opacity
