"""Keeping the layers and the frame slider in step with the project."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.utils.color import ColorArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.arrays import Array, box_of
from napari_iastaple.crowd import Outline
from napari_iastaple.fusion.coverage import Coverage, measure_coverage
from napari_iastaple.geometry.outline_index import OutlineAtCell
from napari_iastaple.plugin.drawing import outline_vectors
from napari_iastaple.plugin.layers import LAYER_SOURCE, time_axis
from napari_iastaple.plugin.styles import (
    CELLS,
    COVERAGE,
    IMAGE,
    OUTLINES,
    PALETTE,
    PROBABILITY,
    SHOWN,
    WORKER,
    contrast_limits,
    displayable,
)
from napari_iastaple.widgets.shown_project import ShownProject

_PAUSE_MS = 50


class Display(QObject):
    """Draws the image, the crowd, the result, and the outlines at the selected cell."""

    outlines_found = Signal()
    """`drawn` and `colours` now describe the selected cell."""

    def __init__(self, shown: ShownProject) -> None:
        super().__init__()
        self._shown = shown
        self._layers = shown.layers
        self.drawn: list[OutlineAtCell] = []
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
        shown.image_loaded.connect(self.show_image)
        shown.cells_touched.connect(self._show_edit)
        shown.crowd_changed.connect(self._show_crowd)
        shown.result_changed.connect(self.show_result)
        shown.cell_selected.connect(self._find_outlines)
        shown.fusion.estimated.connect(self._show_estimate)
        shown.fusion.state_changed.connect(self._on_run_state)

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
        work, was_live = self._shown.work, self._live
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
            cells.metadata["iastaple_job"] = lambda: self._shown.job
            cells.events.paint.connect(self._on_paint)
            cells.events.set_data.connect(self._on_redraw)
        # Only this clears the undo history, which would corrupt the new cells.
        cells.editable = False
        cells.editable = not self._shown.fusion.running
        if is_new or was_live:
            self._show_only(CELLS)
            self._shown.viewer.layers.selection.active = cells

    def _show_edit(self) -> None:
        """Follow an edit that the project announced, which may have bypassed the layer."""
        if not self._stroked and (cells := self._layers.cells) is not None:
            cells.refresh(thumbnail=False, extent=False)
        self._stroked = False
        self._edit_timer.start()

    def show_outlines(self, outlines: Sequence[Outline], colours: Sequence[str]) -> None:
        """Draw these outlines, each in its colour, in place of those shown before."""

        if not outlines:
            self._layers.set_visible(SHOWN, False)
            return
        vectors, owners = outline_vectors(outlines)
        layer = self._layers.show(SHOWN, "vectors", vectors, edge_width=0.4)
        layer.edge_color = np.asarray(ColorArray(list(colours)))[owners]
        self._layers.set_visible(SHOWN, True)

    def _show_crowd(self) -> None:
        placed = self._shown.placed
        if placed is None:
            if not self._shown.placing:
                self._layers.remove(OUTLINES)
            return
        work = self._shown.work
        covered = self._live or (work is not None and work.result is not None)
        self._layers.show(
            OUTLINES, "image", placed.picture, step=placed.picture_step, visible=not covered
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
        shown = self._shown
        if self._layers.get(PROBABILITY) is None and shown.work and shown.crowd.tasks:
            self._layers.reserve(PROBABILITY, np.float32)

    def _show_only(self, role: str) -> None:
        for each in (COVERAGE, OUTLINES, PROBABILITY, CELLS):
            self._layers.set_visible(each, each == role)

    def _on_run_state(self) -> None:
        running = self._shown.fusion.running
        if (cells := self._layers.cells) is not None:
            cells.editable = not running
        if self._live and not running:
            # Not at once, because napari may be in the middle of deleting layers.
            QTimer.singleShot(0, self._drop_estimate)

    def _drop_estimate(self) -> None:
        """Go back to what was on show before a run that gave no result."""
        work = self._shown.work
        if not self._live or self._shown.fusion.running:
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
        shown = self._shown
        work, placed, cell = shown.work, shown.placed, shown.cell
        if work is None or work.cells is None or placed is None or not cell:
            shown.background.cancel("cell")
            self._on_found([])
            return
        cells = work.cells

        def find() -> list[OutlineAtCell]:
            window = box_of(cells == cell)
            return [] if window is None else placed.index.at_cell(cells, cell, window)

        shown.background.run("cell", find, self._on_found)

    def _on_found(self, drawn: list[OutlineAtCell]) -> None:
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
            self._shown.project.note_edit(np.s_[0:height, 0:width])
        self._stroked = False
        self._edit_timer.stop()
        self._shown.cells_edited.emit()


class CoverageLayer(QObject):
    """Measures the crowd in the background, and draws how many tasks saw each pixel."""

    changed = Signal()

    def __init__(self, shown: ShownProject) -> None:
        super().__init__()
        self._shown = shown
        self.measures: Coverage | None = None
        shown.crowd_changed.connect(self._refresh)
        shown.result_changed.connect(self._refresh)
        shown.parameters_changed.connect(self._refresh)

    def _refresh(self) -> None:
        shown, work = self._shown, self._shown.work
        if work is None or not shown.crowd.tasks:
            shown.background.cancel(COVERAGE)
            self.measures = None
            if not shown.placing:
                shown.layers.remove(COVERAGE)
            self.changed.emit()
            return
        # A result knows its own coverage, unless the crowd has changed since.
        result = None if shown.project.outdated else work.result
        given = work.image, shown.crowd, replace(shown.job.parameters, target=shown.target), result
        shown.background.run(COVERAGE, lambda: measure_coverage(*given), self._show)

    def _show(self, measures: Coverage) -> None:
        self.measures = measures
        layers = self._shown.layers
        outlines = layers.get(OUTLINES)
        layers.show(
            COVERAGE,
            "image",
            measures.counts,
            contrast_limits=(0, max(2, round(2 * measures.depth))),
            visible=outlines is not None and outlines.visible,
        )
        self.changed.emit()


MOST_LAYERS = 20
"""A crowd of up to this many workers opens as one layer each."""


class WorkerLayers(QObject):
    """Adds one layer at a time, so that the window answers in between."""

    changed = Signal()

    def __init__(self, shown: ShownProject) -> None:
        super().__init__()
        self._shown = shown
        self._known: set[str] = set()
        self._wanted: dict[str, bool] = {}
        """The workers whose layers are yet to be drawn, and whether to make each visible."""
        self._timer = QTimer(self)
        self._timer.setInterval(30)
        self._timer.timeout.connect(self._draw_next)
        shown.project_replaced.connect(self._forget)
        shown.crowd_changed.connect(self._follow_crowd)

    @property
    def idle(self) -> bool:
        return not self._timer.isActive()

    def is_pinned(self, worker: str) -> bool:
        layer = self._shown.layers.get(WORKER + worker)
        return self._wanted.get(worker) or (layer is not None and layer.visible)

    def pin(self, workers: Sequence[str]) -> None:
        self._wanted = dict.fromkeys(workers, True) | {
            name: visible for name, visible in self._wanted.items() if name not in workers
        }
        self._timer.start()
        self.changed.emit()

    def unpin(self, workers: Sequence[str]) -> None:
        for worker in workers:
            self._wanted.pop(worker, None)
            if len(self._shown.job.crowd.workers) <= MOST_LAYERS:
                self._shown.layers.set_visible(WORKER + worker, False)
            else:
                self._shown.layers.remove(WORKER + worker)
        self.changed.emit()

    def _forget(self) -> None:
        self._known, self._wanted = set(), {}

    def _follow_crowd(self) -> None:
        layers, crowd = self._shown.layers, self._shown.job.crowd
        gone = self._known.difference(crowd.workers)
        layers.remove(*(WORKER + worker for worker in gone))
        for worker in gone:
            self._wanted.pop(worker, None)
        new = set()
        if len(crowd.workers) <= MOST_LAYERS:
            new = {task.worker for task in crowd.tasks if not task.source.startswith(LAYER_SOURCE)}
        for worker in crowd.workers:
            if worker in new - self._known or layers.get(WORKER + worker) is not None:
                self._wanted.setdefault(worker, False)
        self._known = set(crowd.workers)
        self._timer.start()

    def _draw_next(self) -> None:

        shown = self._shown
        if not self._wanted or shown.placing:
            self._timer.stop()
            return
        worker, visible = next(iter(self._wanted.items()))
        if shown.fusion.running and not visible:
            return
        del self._wanted[worker]
        outlines = shown.polygons(shown.crowd.by({worker}).tasks)
        taken = sum(shown.layers.get(WORKER + name) is not None for name in self._known)
        shown.layers.show(
            WORKER + worker,
            "vectors",
            outline_vectors(outlines)[0],
            name=worker,
            edge_color=PALETTE[taken % len(PALETTE)],
            edge_width=0.6,
            vector_style="line",
            opacity=1.0,
            visible=visible,
        )
        if visible:
            shown.layers.set_visible(WORKER + worker, True)
            shown.layers.set_visible(OUTLINES, False)


class Slider(QObject):
    """Acts only while the job's images are the frames of one of the user's layers."""

    def __init__(self, shown: ShownProject) -> None:
        super().__init__()
        self._shown = shown
        shown.image_changed.connect(self._move)

    def follow(self) -> None:
        if movie := self._movie():
            project, frame = self._shown.project, self._frame(*movie)
            if 0 <= frame < len(project.images):
                project.set_current(frame)

    def _move(self) -> None:
        current, dims = self._shown.job.current, self._shown.viewer.dims
        if (movie := self._movie()) and self._frame(*movie) != current:
            layer, axis = movie
            time = layer.data_to_world(np.eye(layer.ndim)[axis] * current)[axis]
            dims.set_point(dims.ndim + axis, time)

    def _frame(self, layer: Any, axis: int) -> int:
        return round(layer.world_to_data(self._shown.viewer.dims.point)[axis])

    def _movie(self) -> tuple[Any, int] | None:
        layer, work = self._shown.layers.borrowed, self._shown.work
        if layer is None or work is None or layer not in self._shown.viewer.layers:
            return None
        axis = time_axis(work.image)
        return None if axis is None else (layer, axis)
