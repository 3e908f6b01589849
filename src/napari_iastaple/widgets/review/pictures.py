"""Close-ups of a suspect place, and the button that shows one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QAbstractButton, QSizePolicy

from napari_iastaple.editing.alternatives import Alternative
from napari_iastaple.editing.editor import Editor
from napari_iastaple.editing.patches import Patch, ids_in
from napari_iastaple.geometry.slices import slice_step, widest_slice
from napari_iastaple.model.arrays import Array, Labels, Shape, Window
from napari_iastaple.model.job import ImageWork
from napari_iastaple.plugin.styles import SKY_BLUE, VERMILION, displayable
from napari_iastaple.widgets.common.controls import rgb_image
from napari_iastaple.widgets.review.contrast import local_limits
from napari_iastaple.widgets.review.lines import AS_IT_IS, PROPOSED, contours, patched

_MOST_PIXELS = 384
"""A wider place is thinned out to this."""
_SIDE_SHARE = 0.3
"""A side view is at most this high for its width."""
_FAINT = 0.25
"""A slice with less than this share of the most changed one's change hardly shows it."""
_SIDE_GAP = 3
_TEXT_MARGIN = 4
"""Below a caption, which keeps it clear of the frame's line."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image, with lines in its pixels: round the cells in question, and round the others."""

    image: QImage
    subjects: list[list[QPolygonF]]
    others: list[QPolygonF]
    z: int | None = None
    """The slice of a volume."""
    side: "Picture | None" = None
    """A volume from the side, with its first slice at the top. It is as wide as `image`."""
    marks: tuple[float, float] = (0, 0)
    """The row of `image` along which `side` is cut, and the row of `side` that is `image`."""


class CloseUp:
    """The square round one cell, with `margin` typical cells beside it, at local contrast.

    Of a volume it shows slice `z`, or the nearest that holds the cell.
    """

    def __init__(
        self,
        editor: Editor,
        pixels: Array | None,
        cell: int,
        box: Window,
        margin: float,
        z: int | None = None,
    ) -> None:
        self._cells, self._cell, self._z = editor.cells, cell, z or 0
        self._walls = editor.walls
        self._slice_step = slice_step(editor.work.image.spacing)
        size = max(side.stop - side.start for side in box[-2:])
        side = round(size + 2 * margin * editor.result.model.cell_width)
        self._window = (*box[:-2], *_square(box[-2:], side, editor.cells.shape[-2:]))
        self._step = side // _MOST_PIXELS + 1
        shown = np.zeros(editor.cells.shape, np.uint8) if pixels is None else pixels
        self._pixels = shown[self._window]
        self._own = self._cells[self._window] == cell
        if cell < 0:  # A missing object has no outline, so its place gets a frame.
            frame = Patch(box, np.ones_like(self._cells[box]))
            self._own = patched(self._own, self._window, frame)

    def picture(self, patch: Patch | None = None, *, side: bool = False) -> Picture:
        """The cells as they are, or as a patch would make them; a volume also from the `side`."""
        labels = before = self._cells[self._window]
        subjects = [self._cell]
        if patch is not None:
            labels = patched(labels, self._window, patch)
            subjects = outcome_of(self._cells, self._cell, patch)
        thinned = np.s_[:: self._step]
        if labels.ndim == 2:
            return self._view(labels, subjects, (thinned, thinned))
        z, row = self._place(before, labels)
        above = self._view(labels, subjects, (z, thinned, thinned))
        above = replace(above, z=self._window[0].start + z)
        if not side:
            return above
        tallest = max(above.image.width() * _SIDE_SHARE, 3)
        height = np.clip(len(labels) * self._slice_step / self._step, tallest / 2, tallest)
        slices = ((np.arange(round(height)) + 0.5) * len(labels) / round(height)).astype(int)
        marks = row // self._step + 0.5, (z + 0.5) * len(slices) / len(labels)
        return replace(
            above, side=self._view(labels, subjects, (slices, row, thinned)), marks=marks
        )

    def _place(self, before: Labels, after: Labels) -> tuple[int, int]:
        """The slice and the row to show. They move if a change could hardly be seen there."""
        own, changed = self._own, before != after
        slices = np.flatnonzero(own.any(axis=(1, 2)))
        z = int(slices[abs(slices + self._window[0].start - self._z).argmin()])
        row = widest_slice(own[z][:, None])
        if changed.any():
            if changed[z].sum() < _FAINT * changed.sum(axis=(1, 2)).max():
                z = widest_slice(changed)
            if changed[:, row].sum() < _FAINT * changed.sum(axis=(0, 2)).max():
                row = widest_slice(changed.swapaxes(0, 1))
        return z, row

    def _view(self, labels: Labels, subjects: list[int], index: tuple[Any, ...]) -> Picture:
        rings = contours(labels[index], self._walls)
        if self._cell < 0 and self._cell in subjects:
            rings += [(self._cell, ring) for _, ring in contours(self._own[index], walls=False)]
        return _outlined(self._pixels[index], rings, subjects)


def frame_picture(
    work: ImageWork, subjects: list[int], box: Window, margin: float, z: int | None, walls: bool
) -> Picture:
    """The square round a box of any fused image, `margin` pixels wider, on slice `z`."""
    assert work.cells is not None
    side = round(max(span.stop - span.start for span in box[-2:]) + margin)
    square = _square(box[-2:], side, work.cells.shape[-2:])
    thinned = (slice(span.start, span.stop, side // _MOST_PIXELS + 1) for span in square)
    index: tuple[Any, ...] = (z or 0, *thinned)[-work.cells.ndim :]
    return _outlined(work.image.load()[index], contours(work.cells[index], walls), subjects)


def _outlined(pixels: Array, rings: list[tuple[int, Array]], subjects: list[int]) -> Picture:
    lines = [
        (cell, QPolygonF([QPointF(x, y) for y, x in (ring + 0.5).tolist()])) for cell, ring in rings
    ]
    return Picture(
        _stretched(pixels),
        [[line for cell, line in lines if cell == subject] for subject in subjects],
        [line for cell, line in lines if cell not in subjects],
    )


def colours_of(alternative: Alternative | None, class_colours: Mapping[str, str]) -> Sequence[str]:
    """Of the lines round an alternative's cells, or round the cell as it is."""
    if alternative is None:
        return [AS_IT_IS]
    own = class_colours.get(alternative.class_name)
    return [own] if own else PROPOSED


def outcome_of(cells: Labels, cell: int, patch: Patch) -> list[int]:
    """The cells that a patch puts in the place of `cell`, or changes by more than a graze."""
    before, after = cells[patch.window], patch.labels
    own = before == cell
    taken = own | (before != after)
    return [
        each
        for each in sorted(ids_in(after[taken]))
        if taken[after == each].mean() > 0.2 or (after[own] == each).sum() > 0.2 * own.sum()
    ]


def _square(box: Window, side: int, shape: Shape) -> Window:
    starts = (
        max(min((span.start + span.stop - side) // 2, limit - side), 0)
        for span, limit in zip(box, shape, strict=True)
    )
    rows, columns = (slice(start, start + side) for start in starts)
    return rows, columns


def _stretched(pixels: Array) -> QImage:
    values = np.atleast_3d(displayable(pixels, pixels.shape[:2])).astype(float)
    low, high = local_limits(values) or (0, values.max() or 1)
    levels = np.nan_to_num((values - low) / (high - low)).clip(0, 1)
    return rgb_image(np.broadcast_to(255 * levels, (*levels.shape[:2], 3)))


class PictureButton(QAbstractButton):
    """A picture above some lines of text, of which the first is bold. Blank without a picture."""

    hovered = Signal(bool)
    double_clicked = Signal()

    def __init__(self, lines: int, least_height: int) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self._bare = self.lit = False
        self._colours: Sequence[str] = ()
        self._lines = lines
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(least_height)

    @property
    def _text_height(self) -> int:
        """napari's font, which is larger than Qt's own, applies only once this is in the dock."""
        return self._lines * self.fontMetrics().height() + _TEXT_MARGIN

    def show_picture(
        self, picture: Picture | None, text: str = "", colours: Sequence[str] = (AS_IT_IS,)
    ) -> None:
        self.picture, self._colours = picture, colours
        self.setText(text.replace("&", "&&"))  # Qt would make a shortcut of a name's "&".
        self.setEnabled(picture is not None)
        self.update()

    def set_lit(self, lit: bool) -> None:
        """Frame it, as the one that the canvas shows."""
        self.lit = lit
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
            self._draw_views(painter, self.picture, frame.adjusted(0, 0, 0, -self._text_height))
        self._draw_text(painter, frame)
        if self.isChecked() or ((self.lit or self.underMouse()) and self.isEnabled()):
            painter.setPen(QPen(QColor(VERMILION if self.isChecked() else SKY_BLUE), 3))
            painter.drawRect(frame)
        painter.end()

    def _draw_views(self, painter: QPainter, picture: Picture, room: QRectF) -> None:
        views = [picture] if picture.side is None else [picture, picture.side]
        gaps, height = _SIDE_GAP * (len(views) - 1), sum(view.image.height() for view in views)
        scale = min(room.width() / picture.image.width(), (room.height() - gaps) / height)
        size = QPointF(picture.image.width() * scale, height * scale + gaps)
        first = room.center() - size / 2
        origin = QPointF(first)
        for view, mark in zip(views, picture.marks, strict=False):
            self._draw_picture(painter, view, origin, scale)
            painter.setPen(QPen(QColor("white"), 2))
            for x in (0, size.x() - 6) if picture.side else ():
                tick = origin + QPointF(x, mark * scale)
                painter.drawLine(tick, tick + QPointF(6, 0))
            origin += QPointF(0, view.image.height() * scale + _SIDE_GAP)
        if picture.z is not None:
            note = f" slice {picture.z} "
            extent = painter.fontMetrics().size(0, note)
            label = QRectF(first.x(), first.y(), extent.width(), extent.height())
            painter.fillRect(label, QColor(0, 0, 0, 150))
            painter.setPen(QColor("white"))
            painter.drawText(label, Qt.AlignmentFlag.AlignCenter, note)

    def _draw_picture(
        self, painter: QPainter, picture: Picture, origin: QPointF, scale: float
    ) -> None:
        image = picture.image
        painter.save()
        painter.translate(origin)
        painter.scale(scale, scale)
        painter.drawImage(0, 0, image)
        # Cells that run out of the picture have no wall at its edge.
        painter.setClipRect(QRectF(image.rect()).adjusted(0.6, 0.6, -0.6, -0.6))
        subjects = zip(picture.subjects, cycle(self._colours))
        styles = (picture.others, SKY_BLUE, 0.6), *((*each, 1.3) for each in subjects)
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
