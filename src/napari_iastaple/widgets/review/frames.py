"""The review of a movie: the cell beside the frames before and after, and its links."""

from contextlib import suppress
from functools import partial

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_iastaple.editing.patches import among, locate
from napari_iastaple.errors import InputError
from napari_iastaple.model.arrays import Window, box_of
from napari_iastaple.model.job import ImageWork
from napari_iastaple.plugin.styles import TRACKS
from napari_iastaple.widgets.common.controls import button, hide_if, line_up, tooltip
from napari_iastaple.widgets.review.lines import trace_cells
from napari_iastaple.widgets.review.pictures import Picture, PictureButton, frame_picture
from napari_iastaple.widgets.state.review import ReviewSession

LINK_KEY, CUT_KEY = "Y", "Shift+Y"
ORIGIN = "cell in the frame before"
_STEPS = (-1, 0, 1)


class FrameStrip(QWidget):
    """One place in three frames, with the cells that are linked in yellow. A click goes there."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session, workspace = session, session.workspace
        self.pictures = [PictureButton(lines=1, least_height=78) for _ in _STEPS]
        line_up(self, *self.pictures)
        for step, picture in zip(_STEPS, self.pictures, strict=True):
            picture.setToolTip(tooltip("Yellow cells are linked. Click to go to this frame."))
            picture.clicked.connect(lambda _=False, step=step: self._go(step))
        for signal in (
            session.restarted,
            session.offered,
            workspace.cell_selected,
            workspace.tracks.changed,
        ):
            signal.connect(self._renew)
        self._renew()

    def _go(self, step: int) -> None:
        workspace = self._session.workspace
        workspace.project.set_current(workspace.job.current + step)

    def _renew(self) -> None:
        session, workspace = self._session, self._session.workspace
        editor, movie, now = session.editor, workspace.movie, workspace.job.current
        hide_if(self, movie is None)
        cell = 0 if workspace.inner else workspace.cell
        box = session.focus_window
        if editor is not None and cell:
            box = locate(editor.cells, cell)
        workspace.background.cancel((id(self), "frames"))
        if editor is None or movie is None or box is None:
            self._show([(None, "")] * len(_STEPS))
            return
        frames = {
            at - movie.start: (
                workspace.job.images[at].snapshot(),
                [cell] if at == now else workspace.tracks.relatives(now, cell, at),
            )
            for at in (now + step for step in _STEPS)
            if at in movie
        }
        width, z = editor.result.model.cell_width, workspace.layers.slice_in_view
        draw = partial(_pictures, frames, now - movie.start, box, width, z, editor.walls)
        workspace.background.run((id(self), "frames"), draw, self._show, owner=self)

    def _show(self, pictures: list[tuple[Picture | None, str]]) -> None:
        for widget, (picture, text) in zip(self.pictures, pictures, strict=True):
            widget.show_picture(picture, text)


def _pictures(
    frames: dict[int, tuple[ImageWork, list[int]]],
    now: int,
    box: Window,
    cell_width: float,
    z: int | None,
    walls: bool,
) -> list[tuple[Picture | None, str]]:
    """All show the same square, which holds the linked cells however far the tissue drifts."""
    wanted = np.zeros(frames[now][0].image.shape, bool)
    wanted[box] = True
    for work, cells in frames.values():
        if work.cells is not None:
            wanted |= among(work.cells, cells)
    box, drawn = box_of(wanted) or box, {}
    for at, (work, cells) in frames.items():
        with suppress(InputError):
            if work.cells is not None:
                picture = frame_picture(work, cells, box, cell_width, z, walls)
                note = "now" if at == now else "" if cells else "no link"
                drawn[at] = picture, f"Frame {at}" + f": {note}" * bool(note)
    return [drawn.get(now + step, (None, "")) for step in _STEPS]


class LinkBar(QWidget):
    """Hidden unless the current image is a frame of a movie."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session, workspace, links = session, session.workspace, session.links
        self.link = button(
            "Link",
            links.toggle,
            f"Link ({LINK_KEY})\nSelect a cell, press this, and click what it becomes in the next "
            "frame. Click two cells for a division.",
        )
        self.link.setCheckable(True)
        self.cut = button(
            "Unlink",
            links.cut,
            f"Unlink ({CUT_KEY})\nCut the selected cell's link to the frame before.",
        )
        self.undo = button("Undo link", links.undo, "Take back the last change to a link.")
        self.redo = button("Redo", links.redo, "Make that change to a link again.")
        self.switch = QCheckBox("Tracks")
        self.switch.setToolTip(tooltip("Show the paths on which the cells came."))
        self.switch.clicked.connect(self._show_tracks)
        widgets = self.link, self.cut, self.undo, self.redo, self.switch
        for widget in widgets:
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        line_up(self, *widgets)
        for signal in (session.restarted, links.changed, workspace.layers.changed):
            signal.connect(self._show_state)
        links.changed.connect(self._show_origin)
        self._show_state()

    def _show_tracks(self, shown: bool) -> None:
        if shown:
            self._session.workspace.tracks.show()
        else:
            self._session.workspace.layers.set_visible(TRACKS, False)

    def _show_state(self) -> None:
        workspace, waiting = self._session.workspace, self._session.links.origin is not None
        hide_if(self, workspace.movie is None)
        self.link.setChecked(waiting)
        self.link.setText("Done" if waiting else "Link")
        self.switch.setChecked(workspace.layers.is_visible(TRACKS))

    def _show_origin(self) -> None:
        session, layers = self._session, self._session.workspace.layers
        if session.links.origin is None or session.editor is None:
            layers.set_visible(ORIGIN, False)
            return
        image, cell = session.links.origin
        cells = session.workspace.job.images[image].cells
        if cells is not None and (window := locate(cells, cell)):
            ring = trace_cells(cells[window] == cell, window, session.editor.walls)
            layers.show_lines(ORIGIN, ring, "white", edge_width=0.6)
