"""Drawing some cells in the dock, while the result follows each outline."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QWidget

from napari_iastaple.editing.drawing import next_place, outline_at, own_outlines, with_own_outlines
from napari_iastaple.editing.queue import count_text
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import count
from napari_iastaple.geometry.outlines import pack
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import TARGET_KINDS, Target
from napari_iastaple.plugin.styles import CELLS, OUTLINES, SKY_BLUE
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    PlainLabel,
    button,
    heading,
    row,
    stack,
)
from napari_iastaple.widgets.data.pen import Pen
from napari_iastaple.widgets.state.workspace import Workspace

DRAWN, NEXT = "my outlines", "draw here next"
_HOW = (
    "Drag round a cell, along the middle of its membrane or along its edge. Or click its corners, "
    "and then the first one again. Right-click an outline to delete it. Scroll to zoom, and "
    "Shift+drag to move."
)
_LEAST_PIXELS = 4
"""A smaller outline is a slip of the hand."""
_VIEW_IN_CELLS = 7
_LINES_PER_CELL = 25
"""Outlines are drawn this many times thinner than a cell is wide."""


class DrawingPanel(QWidget):
    """The outlines live in the project. This keeps only what Undo and Skip need."""

    toggled = Signal(bool)
    """Drawing has started or stopped."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.pen = Pen(workspace, self)
        self.place: Array | None = None
        """Where one more outline would help most."""
        self._history: dict[int, list[tuple[Outline, ...]]] = defaultdict(list)
        self._skipped: list[Array] = []
        self._shown: dict[str, object] = {}

        self.tally, self.taken_for, self.hint = PlainLabel(), PlainLabel(), PlainLabel()
        self.tally.setStyleSheet("font-weight: bold;")
        self.advice = MessageLine()
        self.undo_button = button("Undo", self.undo, "Take back the last click or outline.")
        self.done = button("Stop drawing", self.stop, "Your outlines stay in the project.")
        self.switch = button("", self._switch)
        self.go = button("Go there", self._go)
        self.skip = button("Somewhere else", self._skip, "If there is no cell to outline there.")
        # What changes its height comes last, so that no button moves under the pointer.
        stack(
            self,
            heading("Draw some cells"),
            PlainLabel(_HOW),
            row(self.undo_button, self.done),
            self.tally,
            row(self.taken_for, self.switch, stretch=self.taken_for),
            self.hint,
            row(self.go, self.skip),
            self.advice,
        )
        self._shortcut(QKeySequence.StandardKey.Undo, self.undo)
        self._keys_in_hand = [
            self._shortcut(Qt.Key.Key_Return, self.pen.close),
            self._shortcut(Qt.Key.Key_Escape, self.pen.cancel),
        ]
        self.pen.outlined.connect(self._add)
        self.pen.right_clicked.connect(self._delete)
        self.pen.changed.connect(self._refresh)
        workspace.project_closing.connect(self.stop)
        workspace.project_replaced.connect(self._forget)
        workspace.image_changed.connect(self._forget_places)
        workspace.result_changed.connect(self._refresh)
        workspace.crowd_changed.connect(self._refresh)
        workspace.cell_filter_changed.connect(self._refresh)
        workspace.fusion.state_changed.connect(self._refresh)
        self.hide()

    def start(self) -> None:
        self.pen.put_down()
        self.show()
        self.toggled.emit(True)
        self._refresh()

    def stop(self) -> None:
        if self.pen.down:
            self.pen.lift()
            self._shown = {}
            for role in (DRAWN, NEXT):
                self._workspace.layers.set_visible(role, False)
            # The review's gestures need the cells to be selected, as any other fusion leaves them.
            self._workspace.fusion.quiet = False
            if (cells := self._workspace.layers.cells) is not None:
                self._workspace.viewer.layers.selection.active = cells
            self.hide()
            self.toggled.emit(False)

    def undo(self) -> None:
        if self.pen.points:
            self.pen.take_back()
        elif history := self._history[self._workspace.job.current]:
            self._store(history.pop())

    def _shortcut(
        self, key: Qt.Key | QKeySequence.StandardKey, act: Callable[[], None]
    ) -> QShortcut:
        """Unlike napari's keys, it works whichever layer is selected, while the panel is seen."""
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.activated.connect(act)
        return shortcut

    def _forget(self) -> None:
        self._history.clear()

    def _forget_places(self) -> None:
        self._skipped = []

    def _add(self, outline: Outline) -> None:
        workspace = self._workspace
        assert workspace.work is not None
        alone = Crowd((Task("", "", (Outline(outline.points),)),))
        if pack(alone, workspace.work.image.shape[-2:]).area.sum() < _LEAST_PIXELS:
            workspace.report("That outline holds nothing of the image. Draw round a cell.")
        else:
            self._change((*own_outlines(workspace.job), outline))

    def _delete(self, point: Array) -> None:
        outlines = own_outlines(self._workspace.job)
        if self.pen.points:
            self.pen.cancel()
        elif hit := outline_at(outlines, point, self._workspace.layers.slice_in_view):
            self._change(tuple(each for each in outlines if each is not hit))

    def _change(self, outlines: tuple[Outline, ...]) -> None:
        job = self._workspace.job
        self._history[job.current].append(own_outlines(job))
        self._store(outlines)

    def _store(self, outlines: tuple[Outline, ...]) -> None:
        workspace = self._workspace
        workspace.project.set_crowd(with_own_outlines(workspace.job, outlines))
        self._follow()

    def _follow(self) -> None:
        workspace, crowd = self._workspace, self._workspace.job.crowd
        something = bool(crowd.tasks or crowd.drafts or workspace.job.learned)
        workspace.layers.set_visible(CELLS, something)
        if something:
            workspace.fusion.start(workspace.project, quietly=True)
        else:
            workspace.fusion.abandon()

    @property
    def _target(self) -> Target:
        """That of the last result stands in while the outlines are being looked at."""
        target, result = self._workspace.target, self._workspace.result
        if target == "auto" and result and self._workspace.placing:
            return result.parameters.target
        return target

    @property
    def _other_target(self) -> Target:
        return "objects" if TARGET_KINDS[self._target].packed else "cells"

    def _switch(self) -> None:
        self._workspace.project.set_parameters(target=self._other_target)
        self._follow()

    def _go(self) -> None:
        if self.place is not None and (result := self._workspace.result):
            (x, y, *z), half = self.place, result.model.cell_width / 2
            box = y - half, x - half, y + half, x + half
            self._workspace.layers.centre_on(box, _VIEW_IN_CELLS, int(z[0]) if z else None)

    def _skip(self) -> None:
        if self.place is not None:
            self._skipped.append(self.place)
            self._refresh()
            self._go()

    def _refresh(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        if not self.pen.down or work is None:
            return
        outlines, target = own_outlines(workspace.job), self._target
        result = work.result if workspace.job.crowd.tasks or workspace.job.crowd.drafts else None
        self.undo_button.setEnabled(bool(self.pen.points or self._history[workspace.job.current]))
        for key in self._keys_in_hand:
            key.setEnabled(bool(self.pen.points))
        cells = count_text(work, workspace.job.cell_filter, interval=False)
        found = f"; {cells}" if result else ""
        self.tally.setText(f"{count(len(outlines), 'outline')} drawn{found}")
        known = target != "auto"
        self.taken_for.setText(f"Taken for {TARGET_KINDS[target].title}." if known else "")
        self.switch.setText(f"No, {TARGET_KINDS[self._other_target].title}")
        self.switch.setVisible(known)

        self.place = next_place(result, self._skipped) if result else None
        self.go.setEnabled(self.place is not None)
        self.skip.setEnabled(self.place is not None)
        if self.place is None:
            self.hint.setText("Outline any that you can see clearly.")
        else:
            self.hint.setText("One more in the pink ring would help most.")
        if result is None:
            self.advice.say("Start with five, side by side or scattered.")
        elif (lack := shortfall(workspace.job, work)) or result.messages:
            lines = (lack, *result.messages)
            self.advice.say("\n".join(str(line) for line in lines if line), "warning")
        else:
            self.advice.say("Draw on while the result improves. Then review it.")

        width = result.model.cell_width if result else _LINES_PER_CELL
        self._show_lines(DRAWN, outlines, SKY_BLUE, width / _LINES_PER_CELL)
        if self._shown.get("place") != (place := (np.asarray(self.place).tolist(), width)):
            self._shown["place"] = place
            ring = () if self.place is None else (_ring(self.place, width),)
            self._show_lines(NEXT, ring, "magenta", 2 * width / _LINES_PER_CELL)
        workspace.layers.set_visible(OUTLINES, False)

    def _show_lines(
        self, role: str, outlines: tuple[Outline, ...], colour: str, width: float
    ) -> None:
        layers = self._workspace.layers
        if self._shown.get(role) == outlines:  # New vectors cost napari a redraw.
            return
        self._shown[role] = outlines
        if outlines:
            layers.show_outlines(role, outlines, colour, width).edge_width = width
        else:
            layers.set_visible(role, False)


def _ring(place: Array, radius: float) -> Outline:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    points = place[:2] + radius * np.c_[np.cos(angles), np.sin(angles)]
    return Outline(points, z=int(place[2]) if len(place) > 2 else None)
