"""Close-ups of a doubtful place, and the button that shows one."""

from dataclasses import dataclass

import numpy as np
from qtpy.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QAbstractButton, QSizePolicy
from scipy import ndimage
from skimage.measure import find_contours

from napari_iastaple.arrays import Array, Labels, Shape, Window, corner
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.patches import Patch, ids_in
from napari_iastaple.plugin.styles import SKY_BLUE, VERMILION, YELLOW, displayable

_MOST_PIXELS = 256
"""A wider place is thinned out to this."""
_SMOOTHING = 0.8
_CONTOUR_LEVEL = {"cells": 0.27, "objects": 0.5}
"""The first lies half a pixel outside a cell, so that two neighbours share one line."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image, with lines in its pixels: round the cells in question, and round the others."""

    image: QImage
    subjects: list[QPolygonF]
    others: list[QPolygonF]


class CloseUp:
    """The square round one cell, with `margin` typical cells beside it, at local contrast."""

    def __init__(
        self, editor: Editor, pixels: Array | None, cell: int, box: Window, margin: float
    ) -> None:
        self._cells, self._cell = editor.cells, cell
        self._level = _CONTOUR_LEVEL[editor.result.parameters.target]
        size = max(side.stop - side.start for side in box)
        side = round(size + 2 * margin * editor.result.model.cell_width)
        self._window = _square(box, side, editor.cells.shape)
        self._thinned = (slice(None, None, side // _MOST_PIXELS + 1),) * 2
        shown = np.zeros(editor.cells.shape, np.uint8) if pixels is None else pixels
        self._image = _stretched(shown[self._window][self._thinned])

    def picture(self, patch: Patch | None = None) -> Picture:
        """The cells as they are, or as a patch would make them."""
        labels, subjects = self._cells[self._window], {self._cell}
        if patch is not None:
            labels = _patched(labels, self._window, patch)
            subjects = outcome_of(self._cells, self._cell, patch)
        lines = _contours(labels[self._thinned], self._level)
        return Picture(
            self._image,
            [line for cell, line in lines if cell in subjects],
            [line for cell, line in lines if cell not in subjects],
        )


def outcome_of(cells: Labels, cell: int, patch: Patch) -> set[int]:
    """The cells that a patch puts in the place of `cell`, or changes by more than a graze."""
    before, after = cells[patch.window], patch.labels
    own = before == cell
    taken = own | (before != after)
    return {
        each
        for each in ids_in(after[taken])
        if taken[after == each].mean() > 0.2 or (after[own] == each).sum() > 0.2 * own.sum()
    }


def _square(box: Window, side: int, shape: Shape) -> Window:
    starts = (
        max(min((span.start + span.stop - side) // 2, limit - side), 0)
        for span, limit in zip(box, shape, strict=True)
    )
    rows, columns = (slice(start, start + side) for start in starts)
    return rows, columns


def _patched(labels: Labels, window: Window, patch: Patch) -> Labels:
    places = np.indices(patch.labels.shape).reshape(2, -1).T + corner(patch.window) - corner(window)
    inside = ((places >= 0) & (places < labels.shape)).all(axis=1)
    labels = labels.copy()
    labels[tuple(places[inside].T)] = patch.labels.ravel()[inside]
    return labels


def _stretched(pixels: Array) -> QImage:
    values = np.atleast_3d(displayable(pixels)).astype(float)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (1, 99.5)) if finite.size else (0, 1)
    levels = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    height, width = levels.shape[:2]
    colours = np.broadcast_to(255 * levels, (height, width, 3)).astype(np.uint8).tobytes()
    return QImage(colours, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def _contours(labels: Labels, level: float) -> list[tuple[int, QPolygonF]]:
    cells = np.union1d(labels, [0])
    ranks = np.searchsorted(cells, labels)  # Ids may be too high for `find_objects`.
    lines = []
    for rank, box in enumerate(ndimage.find_objects(ranks), 1):
        smooth = ndimage.gaussian_filter(np.pad(ranks[box] == rank, 3).astype(float), _SMOOTHING)
        for contour in find_contours(smooth, min(level, smooth.max() / 2)):
            points = (contour + corner(box) - 2.5).tolist()
            lines.append((int(cells[rank]), QPolygonF([QPointF(x, y) for y, x in points])))
    return lines


class PictureButton(QAbstractButton):
    """A picture above some lines of text, of which the first is bold. Blank without a picture."""

    hovered = Signal(bool)
    double_clicked = Signal()

    def __init__(self, lines: int, height: int) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._bare = False
        self._text_height = lines * self.fontMetrics().height()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(height * 2 // 3)
        self.setMaximumHeight(height)

    def show_picture(self, picture: Picture | None, text: str = "") -> None:
        self.picture = picture
        self.setText(text.replace("&", "&&"))  # Qt would make a shortcut of a name's "&".
        self.setEnabled(picture is not None)
        self.update()

    def set_bare(self, bare: bool) -> None:
        """Leave out the outlines, or draw them."""
        self._bare = bare
        self.update()

    def event(self, event: QEvent | None) -> bool:
        if event is not None and event.type() in (QEvent.Type.Enter, QEvent.Type.Leave):
            self.hovered.emit(event.type() == QEvent.Type.Enter)
        return super().event(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        # Not a second click, which would choose for a place that the user has not seen.
        self.double_clicked.emit()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        frame = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        painter.fillRect(frame, QColor(128, 128, 128, 50 if self.picture else 15))
        if self.picture is not None:
            self._draw_picture(painter, self.picture, frame.adjusted(0, 0, 0, -self._text_height))
        self._draw_text(painter, frame)
        if self.isChecked() or (self.underMouse() and self.isEnabled()):
            painter.setPen(QPen(QColor(VERMILION if self.isChecked() else SKY_BLUE), 3))
            painter.drawRect(frame)
        painter.end()

    def _draw_picture(self, painter: QPainter, picture: Picture, room: QRectF) -> None:
        image = picture.image
        scale = min(room.width() / image.width(), room.height() / image.height())
        painter.save()
        painter.translate(room.center())
        painter.scale(scale, scale)
        painter.translate(-image.width() / 2, -image.height() / 2)
        painter.drawImage(0, 0, image)
        # Cells that run out of the picture have no wall at its edge.
        painter.setClipRect(QRectF(image.rect()).adjusted(0.6, 0.6, -0.6, -0.6))
        styles = (picture.others, SKY_BLUE, 0.6), (picture.subjects, YELLOW, 1.3)
        for lines, colour, width in () if self._bare else styles:
            painter.setPen(QPen(QColor(colour), width / scale))
            for line in lines:
                painter.drawPolyline(line)
        painter.restore()

    def _draw_text(self, painter: QPainter, frame: QRectF) -> None:
        font, height = self.font(), self.fontMetrics().height()
        painter.setPen(self.palette().color(self.foregroundRole()))
        for at, line in enumerate(self.text().replace("&&", "&").splitlines()):
            font.setBold(at == 0)
            painter.setFont(font)
            top = frame.bottom() - self._text_height + at * height
            fitted = painter.fontMetrics().elidedText(
                line, Qt.TextElideMode.ElideRight, int(frame.width())
            )
            room = QRectF(frame.left(), top, frame.width(), height)
            painter.drawText(room, Qt.AlignmentFlag.AlignCenter, fitted)
