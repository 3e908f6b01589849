"""Keeping the fixed layers in step with the workspace."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.arrays import Array, box_of
from napari_iastaple.crowd import Outline
from napari_iastaple.plugin.styles import (
    CELLS,
    COVERAGE,
    IMAGE,
    OUTLINES,
    PALETTE,
    PROBABILITY,
    SHOWN,
    contrast_limits,
    displayable,
)
from napari_iastaple.widgets.outline_index import Drawn

if TYPE_CHECKING:
    from napari_iastaple.widgets.workspace import Workspace

_PAUSE_MS = 50


class Display(QObject):
    """Draws the image, the crowd, the result, and the outlines at the selected cell."""

    outlines_found = Signal()
    """`drawn` and `colours` now describe the selected cell."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._layers = workspace.layers
        self.drawn: list[Drawn] = []
        self.colours: dict[str, str] = {}
        """The colour in which each worker's outlines at the selected cell are shown."""
        self._painted = False
        self._stroked = False
        """The layer has changed the cells, and the project has not yet been told."""
        self._live = False
        # napari announces a stroke before it is made, and one gesture makes many.
        self._edit_timer = QTimer(self)
        self._edit_timer.setSingleShot(True)
        self._edit_timer.timeout.connect(self._announce_edit)
        self._reserve_timer = QTimer(self)
        self._reserve_timer.setSingleShot(True)
        self._reserve_timer.timeout.connect(self._reserve_probability)
        workspace.crowd_changed.connect(self._show_crowd)
        workspace.result_changed.connect(self.show_result)
        workspace.cell_selected.connect(self._find_outlines)
        workspace.fusion.estimated.connect(self._show_estimate)
        workspace.fusion.state_changed.connect(self._on_run_state)

    @property
    def idle(self) -> bool:
        return not (self._edit_timer.isActive() or self._reserve_timer.isActive())

    def show_image(self, pixels: Array) -> None:
        if self._layers.borrowed is not None:
            return
        picture = displayable(pixels)
        layer = self._layers.image
        if layer is not None and (layer.rgb != (picture.ndim == 3)):
            self._layers.remove(IMAGE)
        limits = contrast_limits(picture)
        layer = self._layers.show(
            IMAGE, "image", picture, rgb=picture.ndim == 3, contrast_limits=limits
        )
        if tuple(layer.contrast_limits) != limits:
            layer.contrast_limits = limits

    def show_result(self) -> None:
        """Also brings back the result's layers after the user deleted them."""
        work, was_live = self._workspace.work, self._live
        self._painted = self._live = False
        self._find_outlines()
        if work is None or work.result is None or work.cells is None:
            self._empty_probability()
            if self._layers.cells is not None:
                self._layers.remove(CELLS)
                self._show_only(OUTLINES)
            return
        self._layers.show(PROBABILITY, "image", work.result.probability)
        is_new = self._layers.cells is None
        cells = self._layers.show(CELLS, "labels", work.cells)
        if is_new:
            cells.metadata["iastaple_job"] = lambda: self._workspace.job
            cells.events.paint.connect(self._on_paint)
            cells.events.set_data.connect(self._on_redraw)
        # Only this clears the undo history, which would corrupt the new cells.
        cells.editable = False
        cells.editable = not self._workspace.fusion.running
        if is_new or was_live:
            self._show_only(CELLS)
            self._workspace.viewer.layers.selection.active = cells

    def show_edit(self) -> None:
        """Follow an edit that the project announced, which may have bypassed the layer."""
        if not self._stroked and (cells := self._layers.cells) is not None:
            cells.refresh(thumbnail=False, extent=False)
            self._stroked = False
        self._edit_timer.start()

    def show_outlines(self, outlines: Sequence[Outline], colours: Sequence[str]) -> None:
        """Draw these outlines, each in its colour, in place of those shown before."""
        from napari.utils.color import ColorArray

        from napari_iastaple.plugin.drawing import outline_vectors

        if not outlines:
            self._layers.set_visible(SHOWN, False)
            return
        vectors, owners = outline_vectors(outlines)
        layer = self._layers.show(SHOWN, "vectors", vectors, edge_width=0.4)
        layer.edge_color = np.asarray(ColorArray(list(colours)))[owners]
        self._layers.set_visible(SHOWN, True)

    def _show_crowd(self) -> None:
        survey = self._workspace.survey
        if survey is None:
            if not self._workspace.background.awaits("survey"):
                self._layers.remove(OUTLINES)
            return
        work = self._workspace.work
        covered = self._live or (work is not None and work.result is not None)
        self._layers.show(
            OUTLINES, "image", survey.picture, step=survey.picture_step, visible=not covered
        )
        self._find_outlines()
        if not covered:
            self._reserve_timer.start(_PAUSE_MS)

    def _show_estimate(self, probability: Array, step: int) -> None:
        self._layers.show(PROBABILITY, "image", probability, step=step)
        if not self._live:
            self._live = True
            self._show_only(PROBABILITY)

    def _empty_probability(self) -> None:
        if self._layers.get(PROBABILITY) is not None:
            self._layers.reserve(PROBABILITY, np.float32)

    def _reserve_probability(self) -> None:
        workspace = self._workspace
        if self._layers.get(PROBABILITY) is None and workspace.work and workspace.crowd.tasks:
            self._layers.reserve(PROBABILITY, np.float32)

    def _show_only(self, role: str) -> None:
        for each in (COVERAGE, OUTLINES, PROBABILITY, CELLS):
            self._layers.set_visible(each, each == role)

    def _on_run_state(self) -> None:
        running = self._workspace.fusion.running
        if (cells := self._layers.cells) is not None:
            cells.editable = not running
        if self._live and not running:
            # Not at once, because napari may be in the middle of deleting layers.
            QTimer.singleShot(0, self._drop_estimate)

    def _drop_estimate(self) -> None:
        """Go back to what was on show before a run that gave no result."""
        work = self._workspace.work
        if not self._live or self._workspace.fusion.running:
            return
        self._live = False
        if work is None or work.result is None:
            self._empty_probability()
            self._show_only(OUTLINES)
            return
        if self._layers.get(PROBABILITY) is not None:
            self._layers.show(PROBABILITY, "image", work.result.probability)
        self._show_only(CELLS)

    def _find_outlines(self) -> None:
        workspace = self._workspace
        work, survey, cell = workspace.work, workspace.survey, workspace.cell
        if work is None or work.cells is None or survey is None or not cell:
            workspace.background.cancel("cell")
            self._on_found([])
            return
        cells = work.cells

        def find() -> list[Drawn]:
            window = box_of(cells == cell)
            return [] if window is None else survey.index.at_cell(cells, cell, window)

        workspace.background.run("cell", find, self._on_found)

    def _on_found(self, drawn: list[Drawn]) -> None:
        workers = dict.fromkeys(each.task.worker for each in drawn)
        self.drawn = drawn
        self.colours = {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(workers)}
        self.show_outlines(
            [each.outline for each in drawn], [self.colours[each.task.worker] for each in drawn]
        )
        self.outlines_found.emit()

    def _on_paint(self) -> None:
        self._painted = True
        self._on_redraw()

    def _on_redraw(self) -> None:
        # Undo and redo announce nothing but a redraw, and need an earlier stroke.
        if self._painted:
            self._stroked = True
            self._edit_timer.start()

    def _announce_edit(self) -> None:
        if self._stroked and (cells := self._layers.cells) is not None:
            height, width = cells.data.shape
            self._workspace.project.note_edit(np.s_[0:height, 0:width])
        self._stroked = False
        self._edit_timer.stop()
        self._workspace.cells_edited.emit()
