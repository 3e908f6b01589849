"""Keeping the layers in step with the project."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from napari.utils.colormaps import label_colormap
from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.geometry.outline_index import OutlineAtCell
from napari_iastaple.model.arrays import Array, box_of
from napari_iastaple.model.crowd import Outline
from napari_iastaple.plugin.drawing import outline_raster
from napari_iastaple.plugin.styles import (
    CELL_OUTLINES,
    CELLS,
    COVERAGE,
    DRAFT,
    GRAY,
    IMAGE,
    INNER,
    OUTLINES,
    PALETTE,
    PROBABILITY,
    SHOWN,
    WORKER,
    displayable,
    image_style,
)
from napari_iastaple.project.analysis import Coverage
from napari_iastaple.widgets.timers import delayed

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

_SMALL = 12
"""A thicker rim would hide an object of this width in pixels."""
_OVERLAYS = (COVERAGE, DRAFT, OUTLINES, PROBABILITY, CELLS)


class Display(QObject):
    """Draws the image, the crowd, the result, and the outlines at the selected cell.

    A layer is added only once it is to be seen. Excluded work is left out.
    """

    outlines_found = Signal()
    """`drawn` and `colours` now describe the selected cell."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._layers = workspace.layers
        self.drawn: list[OutlineAtCell] = []
        self.colours: dict[str, str] = {}
        """The colour in which each worker's outlines at the selected cell are shown."""
        self.workers_shown = False
        self._painted = False
        self._stroked = False
        """The layer has changed the cells, and the project has not yet been told."""
        self._live = False
        self._before_run: set[str] = set()
        """The overlays that made way for the live estimate."""
        self.filled = False
        """The cells are drawn in solid colours, and not as outlines."""
        self._watched: set[str] = set()
        """The roles of the layers that can be painted on."""
        # napari announces a stroke before it is made, and one gesture makes many.
        self._edit_timer = delayed(self, self._announce_edit)
        workspace.image_loaded.connect(self.show_image)
        workspace.crowd_changed.connect(self._show_crowd)
        workspace.crowd_changed.connect(self._follow_draft)
        workspace.exclusions_changed.connect(self._show_crowd)
        workspace.result_changed.connect(self.show_result)
        workspace.cell_selected.connect(self._find_outlines)
        workspace.layers.added.connect(self._watch)
        workspace.tracks.changed.connect(self._colour_by_track)
        workspace.viewer.dims.events.ndisplay.connect(self._on_view)
        workspace.fusion.estimated.connect(self._show_estimate)
        workspace.fusion.state_changed.connect(self._on_run_state)

    @property
    def idle(self) -> bool:
        return not self._edit_timer.isActive()

    def show_image(self, pixels: Array) -> None:
        slider, work = self._workspace.slider, self._workspace.work
        if work is None or self._layers.borrowed is not None or slider.axis is not None:
            return
        picture = displayable(pixels, work.image.shape)
        style = image_style(picture, work.image.shape)
        if (movie := self._workspace.movie) is not None:
            slider.show_movie(movie, picture, style)
            return
        if (layer := self._layers.image) is not None and layer.rgb != style["rgb"]:
            self._layers.remove(IMAGE)
        layer = self._layers.show(IMAGE, "image", picture, **style)
        if tuple(layer.contrast_limits) != style["contrast_limits"]:
            layer.contrast_limits = style["contrast_limits"]

    def show_result(self) -> None:
        """Also brings back the result's layers after the user deleted them."""
        work, was_live = self._workspace.work, self._live
        self._painted = self._live = False
        self._find_outlines()
        if work is None or work.result is None or work.cells is None:
            had_cells = self._layers.cells is not None
            self._layers.remove(PROBABILITY, CELLS)
            if had_cells or was_live:
                self.show_crowd()
            return
        if self._layers.get(PROBABILITY) is not None:
            self._layers.show(PROBABILITY, "image", work.result.probability)
        is_new = self._layers.cells is None
        cells = self._layers.show(CELLS, "labels", work.cells, **self._cell_style())
        if not self.filled and cells.contour != (width := self._cell_style()["contour"]):
            cells.contour = width
        self._colour_by_track()
        if is_new:
            cells.metadata["iastaple_job"] = lambda: self._workspace.job
            cells.events.contour.connect(self._on_contour)
        # Only this clears the undo history, which would corrupt the new cells.
        cells.editable = False
        cells.editable = not self._workspace.fusion.running
        if is_new or was_live:
            if self._layers.get(OUTLINES) is None:
                self._workspace.background.cancel(OUTLINES)
            self._show_only(CELLS, *(() if is_new else self._before_run))
            if not self._workspace.fusion.quiet:
                self._workspace.viewer.layers.selection.active = cells

    def set_filled(self, filled: bool) -> None:
        self.filled = filled
        self._restyle()
        self.show_cells()

    def _restyle(self) -> None:
        if (cells := self._layers.cells) is not None:
            visible = cells.visible
            cells.visible = False  # Or else napari draws all cells again for each setting.
            for name, value in self._cell_style().items():
                setattr(cells, name, value)
            cells.visible = visible

    def _colour_by_track(self) -> None:
        if self.filled and self._workspace.movies and (cells := self._layers.cells) is not None:
            cells.colormap = self._workspace.tracks.colormap

    def _on_view(self) -> None:
        if self._layers.volume:
            self._restyle()

    def show_cells(self) -> None:
        if self._layers.cells is None:
            self.show_result()
        self._layers.set_visible(CELLS, True)

    def show_probability(self) -> None:
        if self._layers.get(PROBABILITY) is None and (result := self._workspace.result):
            self._layers.show(PROBABILITY, "image", result.probability)
        self._layers.set_visible(PROBABILITY, True)

    def show_crowd(self) -> None:
        """Show every outline that is not excluded, as one picture."""
        self._layers.set_visible(OUTLINES, True)
        self._draw_crowd()

    def show_draft(self) -> None:
        """Show the outlines of the draft as it was given."""
        self._layers.set_visible(DRAFT, True)
        self._draw_draft()

    def show_edit(self) -> None:
        """Follow an edit that the project announced, which may have bypassed the layer."""
        for role in () if self._stroked else self._watched:
            if (layer := self._layers.get(role)) is not None:
                layer.refresh(thumbnail=False, extent=False)
        self._stroked = False
        self._edit_timer.start()

    def set_workers_shown(self, shown: bool) -> None:
        """Draw the outlines at the selected cell, while a page says whose colour is which."""
        earlier, self.workers_shown = self.workers_shown, shown
        if shown != earlier and self._workspace.cell:
            self._on_found(self.drawn)

    def show_outlines(self, outlines: Sequence[Outline], colours: Sequence[str]) -> None:
        """Draw these outlines, each in its colour, in place of those shown before."""
        if outlines:
            self._layers.show_outlines(SHOWN, outlines, colours, 0.4)
        else:
            self._layers.set_visible(SHOWN, False)

    def _cell_style(self) -> dict[str, Any]:
        style = self._flat_style()
        if self._layers.in_3d:
            # The 3D view draws no outlines, and in one colour all cells would be one lump.
            return style | {"colormap": label_colormap(49), "opacity": 1.0}
        return style

    def _flat_style(self) -> dict[str, Any]:
        if self.filled:
            return {"contour": 0, "colormap": self._workspace.tracks.colormap, "opacity": 0.4}
        result = self._workspace.result
        if result and not result.parameters.kind.packed and result.model.cell_width > _SMALL:
            # A wall between packed cells has a rim on each side, and a lone object only one.
            return CELL_OUTLINES | {"contour": 2}
        return CELL_OUTLINES

    def _on_contour(self, event: Any) -> None:
        self.filled = not event.source.contour
        self._layers.changed.emit()

    def _show_crowd(self) -> None:
        workspace = self._workspace
        if workspace.placed is None or not workspace.job.crowd.tasks:
            workspace.background.cancel(OUTLINES)
            if not workspace.placing:
                self._layers.remove(OUTLINES)
            return
        if self._is_wanted(OUTLINES):
            self._draw_crowd()
        self._find_outlines()

    def _is_wanted(self, role: str) -> bool:
        """The input is drawn unasked only until there is a result to look at."""
        return self._layers.get(role) is not None or not (self._live or self._workspace.result)

    def _draw_crowd(self) -> None:
        placed, tasks = self._workspace.placed, self._workspace.included.tasks
        if placed is not None and self._workspace.job.crowd.tasks:
            self._draw_raster(
                OUTLINES, lambda: outline_raster(placed.index.of_tasks(tasks), placed.shape)
            )

    def _follow_draft(self) -> None:
        workspace = self._workspace
        if not workspace.crowd.drafts:
            workspace.background.cancel(DRAFT)
            if not workspace.placing:
                self._layers.remove(DRAFT)
        elif self._is_wanted(DRAFT):
            self._draw_draft()

    def _draw_draft(self) -> None:
        if (placed := self._workspace.placed) is not None:
            outlines = [each for task in placed.crowd.drafts for each in task.outlines]
            self._draw_raster(DRAFT, lambda: outline_raster(outlines, placed.shape))

    def _draw_raster(self, role: str, draw: Callable[[], tuple[Array, float]]) -> None:
        """A hidden layer that is removed meanwhile does not come back."""
        hidden = role in self._layers.hidden_helpers()

        def show(drawn: tuple[Array, float]) -> None:
            if not hidden or self._layers.get(role) is not None:
                self._layers.show(role, "image", drawn[0], step=drawn[1])

        self._workspace.background.run(role, draw, show)

    def _show_estimate(self, probability: Array, step: int) -> None:
        starts, self._live = not self._live, True
        if starts:
            self._before_run = set(filter(self._layers.is_visible, _OVERLAYS))
            if self._layers.get(OUTLINES) is None:
                self._workspace.background.cancel(OUTLINES)
        self._layers.show(PROBABILITY, "image", probability, step=step)
        if starts:
            self._show_only(PROBABILITY)

    def _show_only(self, *roles: str) -> None:
        for each in _OVERLAYS:
            self._layers.set_visible(each, each in roles)

    def _on_run_state(self) -> None:
        running = self._workspace.fusion.running
        if (cells := self._layers.cells) is not None:
            cells.editable = not running
        if self._live and not running:
            # Not at once, because napari may be in the middle of deleting layers.
            QTimer.singleShot(0, self._drop_estimate)

    def _drop_estimate(self) -> None:
        """Go back to what was on show before a run that gave no result."""
        result = self._workspace.result
        if not self._live or self._workspace.fusion.running:
            return
        self._live = False
        if result is None:
            self._layers.remove(PROBABILITY)
            self.show_crowd()
            return
        if self._layers.get(PROBABILITY) is not None:
            self._layers.show(PROBABILITY, "image", result.probability)
        self._show_only(*self._before_run)

    def _find_outlines(self) -> None:
        workspace = self._workspace
        work, placed, cell = workspace.edited_work, workspace.placed, workspace.cell
        if work is None or work.cells is None or placed is None or not cell:
            workspace.background.cancel("cell")
            self._on_found([])
            return
        cells, included = work.cells, set(workspace.included.tasks)

        def find() -> list[OutlineAtCell]:
            window = box_of(cells == cell)
            found = [] if window is None else placed.index.at_cell(cells, cell, window)
            return [each for each in found if each.task in included]

        workspace.background.run("cell", find, self._on_found)

    def _on_found(self, drawn: list[OutlineAtCell]) -> None:
        workers = dict.fromkeys(each.task.worker for each in drawn)
        self.drawn = drawn
        self.colours = {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(workers)}
        shown = drawn if self.workers_shown else []
        self.show_outlines(
            [each.outline for each in shown], [self.colours[each.task.worker] for each in shown]
        )
        self.outlines_found.emit()

    def _watch(self, role: str) -> None:
        if role == CELLS or role.startswith(INNER):
            self._watched.add(role)
            events = self._layers.get(role).events
            events.paint.connect(self._on_paint)
            events.set_data.connect(self._on_redraw)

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
            self._workspace.project.note_edit(tuple(slice(0, size) for size in cells.data.shape))
        self._stroked = False
        self._edit_timer.stop()
        self._workspace.cells_edited.emit()


class CoverageLayer(QObject):
    """Measures the crowd in the background, and on request draws how many tasks saw each pixel."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self.measures: Coverage | None = None
        workspace.crowd_changed.connect(self._refresh)
        workspace.exclusions_changed.connect(self._refresh)
        workspace.result_changed.connect(self._refresh)
        workspace.parameters_changed.connect(self._refresh)

    def show(self) -> None:
        self._draw()
        self._workspace.layers.set_visible(COVERAGE, True)

    def _refresh(self) -> None:
        workspace, work, crowd = self._workspace, self._workspace.work, self._workspace.included
        if work is None or not crowd.tasks:
            workspace.background.cancel(COVERAGE)
            self.measures = None
            if not workspace.placing:
                workspace.layers.remove(COVERAGE)
            self.changed.emit()
            return
        project = workspace.project
        measure = partial(project.analysis().coverage, crowd, workspace.target, project.outdated)
        workspace.background.run(COVERAGE, measure, self._on_measured)

    def _on_measured(self, measures: Coverage) -> None:
        self.measures = measures
        if self._workspace.layers.get(COVERAGE) is not None:
            self._draw()
        self.changed.emit()

    def _draw(self) -> None:
        if self.measures is not None:
            limits = 0, max(2, round(2 * self.measures.depth))
            self._workspace.layers.show(
                COVERAGE, "image", self.measures.counts, contrast_limits=limits
            )


class WorkerLayers(QObject):
    """A layer for each chosen worker, drawn one at a time so that the window answers in between."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._colours: dict[str, str] = {}
        """Of the chosen workers."""
        self._undrawn: list[str] = []
        self._timer = QTimer(self)
        self._timer.setInterval(30)
        self._timer.timeout.connect(self._draw_next)
        workspace.project_replaced.connect(lambda: self.unpin(list(self._colours)))
        workspace.crowd_changed.connect(self._follow_crowd)
        workspace.exclusions_changed.connect(self._follow_crowd)
        workspace.layers.deleted.connect(self._on_deleted)

    @property
    def idle(self) -> bool:
        return not self._timer.isActive()

    def is_pinned(self, worker: str) -> bool:
        return worker in self._colours

    def pin(self, workers: Sequence[str]) -> None:
        for worker in workers:
            if worker not in self._colours:
                self._colours[worker] = min(PALETTE, key=list(self._colours.values()).count)
                self._undrawn.append(worker)
        self._workspace.layers.set_visible(OUTLINES, False)
        self._timer.start()
        self.changed.emit()

    def unpin(self, workers: Sequence[str]) -> None:
        self._colours = {name: own for name, own in self._colours.items() if name not in workers}
        self._undrawn = [name for name in self._undrawn if name not in workers]
        self._workspace.layers.remove(*(WORKER + worker for worker in workers))
        self.changed.emit()

    def _on_deleted(self, role: str) -> None:
        if role.startswith(WORKER):
            self.unpin([role.removeprefix(WORKER)])

    def _follow_crowd(self) -> None:
        if gone := self._colours.keys() - self._workspace.job.crowd.workers:
            self.unpin(list(gone))
        self._undrawn = list(self._colours)
        self._timer.start()

    def _draw_next(self) -> None:
        workspace = self._workspace
        if not self._undrawn or workspace.placing:
            self._timer.stop()
            return
        worker = self._undrawn.pop(0)
        role, excluded = WORKER + worker, worker in workspace.job.exclusions.workers
        hidden = workspace.layers.get(role) is not None and not workspace.layers.is_visible(role)
        tasks = (workspace.crowd if excluded else workspace.included).by({worker}).tasks
        colour = GRAY if excluded else self._colours[worker]
        layer = workspace.layers.show_outlines(role, workspace.polygons(tasks), colour, 0.6)
        layer.name = worker + " (excluded)" * excluded
        workspace.layers.set_visible(role, not hidden)
