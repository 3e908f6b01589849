"""Choosing the reference and the area, and reading layers onto the compared pixels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QWidget

from napari_iastaple.errors import InputError, size_text
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.job import ImageWork
from napari_iastaple.plugin.drawing import segments
from napari_iastaple.plugin.layers import (
    Drawing,
    full_size,
    inside_outlines,
    plane_to_world,
    transform,
)
from napari_iastaple.plugin.styles import GREEN
from napari_iastaple.widgets.canvas.layers import Bounds
from napari_iastaple.widgets.common.controls import (
    button,
    disconnect_on_close,
    line_up,
    narrow,
    tooltip,
)
from napari_iastaple.widgets.common.dialogs import ask_file
from napari_iastaple.widgets.common.layer_picker import WatchedPicker
from napari_iastaple.widgets.state.workspace import Workspace

_AS_LABELS = ReadingOptions(mask_kind="labels")


@dataclass(frozen=True, eq=False)
class PixelGrid:
    """The pixels of the job's image or, where there is no job, those of the reference layer.

    Its readers look at a layer on the main thread, and return the slow part for the background.
    """

    workspace: Workspace
    shape: Shape
    to_world: Array

    @property
    def to_image(self) -> Array:
        """From these pixels to those in which the workspace places layers and the camera."""
        return np.linalg.inv(self.workspace.layers.to_world) @ self.to_world

    def image_box(self, box: Bounds) -> Bounds:
        return _transformed(box, self.to_image)

    def raster(self, layer: Any) -> Callable[[], Array]:
        """The layer's plane or volume. One with a place of its own is resampled, 0 beyond it."""
        drawing, frame = self._drawing(layer), self._frame(layer)

        def read() -> Array:
            plane = np.array(drawing.data[frame])
            if drawing.has_other_size(self.shape):
                raise InputError(
                    f"The layer “{drawing.name}” is {size_text(plane.shape)}, but "
                    f"{size_text(self.shape)} are needed for this comparison."
                )
            return drawing.resampled(plane, self.shape)

        return read

    def region(self, layer: Any) -> Callable[[], Mask]:
        """The inside of a layer's shapes, or its non-zero pixels."""
        if not isinstance(layer, Shapes):
            read = self.raster(layer)
            return lambda: read() != 0
        frame = self._frame(layer)
        here = [np.allclose(points[0, : len(frame)], frame) for points in layer.data]
        shapes, kinds = (list(compress(each, here)) for each in (layer.data, layer.shape_type))
        drawing = replace(self._drawing(layer), data=shapes, shape_types=kinds, time=None)
        return lambda: drawing.masks(self.shape).get(0, np.zeros(self.shape, np.bool_))

    def lasso(self, world_points: Array) -> Callable[[], Mask]:
        ring = transform(np.linalg.inv(self.to_world), world_points)
        return partial(inside_outlines, [Outline(ring[:, ::-1] + 0.5)], self.shape)

    def view(self) -> Callable[[], Mask]:
        box = _transformed(self.workspace.layers.view_box(), np.linalg.inv(self.to_image))
        top, left, bottom, right = (max(0, round(side)) for side in box)
        z = self.workspace.layers.slice_in_view

        def read() -> Mask:
            mask = np.zeros(self.shape, np.bool_)
            mask[... if z is None else z, top:bottom, left:right] = True
            return mask

        return read

    def _drawing(self, layer: Any) -> Drawing:
        drawing = Drawing.of(layer, self.workspace.layers.borrowed, self.workspace.project.images)
        own = plane_to_world(layer)
        # A file of the right size that was opened without the image's scale still fits it.
        fits = drawing.shape_types is None and drawing.data.shape[-2:] == self.shape[-2:]
        if fits and np.allclose(own, np.eye(3)):
            return replace(drawing, to_image=own)
        return replace(drawing, to_image=np.linalg.solve(self.to_world, own))

    def _frame(self, layer: Any) -> tuple[int, ...]:
        """Which plane of a stack is meant: the job's current image, or else the one on show."""
        job, ndim = self.workspace.job, len(self.shape)
        frames = () if isinstance(layer, Shapes) else full_size(layer).shape[: layer.ndim][:-ndim]
        if frames == (len(job.images),):
            return (job.current,)
        shown = np.rint(layer.world_to_data(self.workspace.viewer.dims.point)[:-ndim]).astype(int)
        return tuple(np.clip(shown, 0, np.array(frames) - 1) if frames else shown)


def grid_for(workspace: Workspace, reference: Any) -> PixelGrid | None:
    if workspace.work is not None:
        return PixelGrid(workspace, workspace.work.image.shape, workspace.layers.to_world)
    if reference is None:
        return None
    height, width = full_size(reference).shape[reference.ndim - 2 : reference.ndim]
    return PixelGrid(workspace, (height, width), plane_to_world(reference))


def _transformed(box: Bounds, matrix: Array) -> Bounds:
    corners = transform(matrix, np.reshape(box, (2, 2)) - 0.5) + 0.5
    (top, left), (bottom, right) = corners.min(axis=0), corners.max(axis=0)
    return top, left, bottom, right


class ReferenceChooser(QWidget):
    """Where there is a job, the choice becomes its reference, which other pages use too."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.source = WatchedPicker(workspace, (Labels, Image), "none")
        self.open = button("Open…", self._open, "Read labels, a mask or a skeleton from a file.")
        self.clear = button("Clear", self._clear, "Take the reference out of the project.")
        line_up(self, self.source, self.open, self.clear, stretch=self.source)
        self.source.changed.connect(self._on_layer)
        workspace.image_changed.connect(self._on_image)
        workspace.reference_changed.connect(self._announce)
        self._announce()

    def _announce(self) -> None:
        work = self._workspace.work
        held = work is not None and work.reference is not None
        self.source.set_nothing("the project's" if held else "none")
        self.open.setEnabled(work is not None)
        self.clear.setEnabled(held)
        self.changed.emit()

    def _on_image(self) -> None:
        """A stack has a plane for each image, but a 2D layer was meant for the last one."""
        layer, images = self.source.layer, self._workspace.job.images
        if layer is not None and not (layer.ndim > self._workspace.layers.ndim and len(images) > 1):
            self.source.forget()
        self._on_layer()

    def _on_layer(self) -> None:
        layer = self.source.layer
        if layer is not None and self._workspace.work is not None:
            grid = grid_for(self._workspace, layer)
            assert grid is not None
            self._adopt(grid.raster(layer))
        else:
            self._workspace.background.cancel(id(self))
            self._announce()

    def _open(self) -> None:
        path = ask_file(
            self,
            "Open a reference",
            "Masks (*.tif *.tiff *.png *.nii *.nii.gz *.nrrd *_seg.npy);;All files (*)",
        )
        if path is None:
            return
        self.source.forget()
        self._adopt(lambda: path)

    def _clear(self) -> None:
        self.source.forget()
        self._workspace.background.cancel(id(self))
        self._workspace.project.set_reference(None)

    def _adopt(self, read: Callable[[], Array | Path]) -> None:
        project = self._workspace.project.frozen()

        def convert() -> ImageWork:
            project.set_reference(read())
            return project.job.images[project.job.current]

        self._workspace.background.run(id(self), convert, self._install, self._refuse, self)

    def _install(self, read: ImageWork) -> None:
        """A layer also announces a change when it is merely drawn again."""
        workspace, work = self._workspace, self._workspace.work
        same = work and np.array_equal(np.asarray(read.reference), np.asarray(work.reference))
        if same and not read.reference_classes:
            self._announce()
            return
        workspace.report("")
        workspace.project.set_reference(read.reference, read.region, options=_AS_LABELS)
        if read.reference_classes:
            workspace.project.set_reference_classes(read.reference_classes)

    def _refuse(self, message: str) -> None:
        self.source.forget()
        self._announce()
        self._workspace.report_error(message)


class WorkerChooser(QComboBox):
    """A worker who stands in for the reference. The project's own reference stays as it is."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        narrow(self)
        self.setToolTip(tooltip("Take one worker's outlines as the reference."))
        self.activated.connect(self.changed)
        for signal in workspace.crowd_changed, workspace.exclusions_changed:
            signal.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        chosen = self.currentData()
        workers = self._workspace.job.crowd.workers if self._workspace.work else ()
        self.clear()
        self.addItem("nobody")
        for worker in workers:
            self.addItem(worker, worker)
        self.setCurrentIndex(workers.index(chosen) + 1 if chosen in workers else 0)
        self.setEnabled(bool(workers))
        if chosen is not None:
            self.changed.emit()


WHOLE, VIEW, DRAWN, LAYER = AREAS = "whole image", "current view", "drawn region", "a layer"
_REGION = "compared region"


class AreaChooser(QWidget):
    """Regions are drawn as vectors, since a first Shapes layer freezes napari for seconds."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._lasso: Array | None = None
        self._active: Any = None
        self.choice = QComboBox()
        self.choice.addItems(AREAS)
        self.choice.setToolTip(
            tooltip(
                "Choose the current view and zoom: accuracy changes with the amount of empty "
                "background in sight, and Jaccard does not."
            )
        )
        self.source = WatchedPicker(workspace, (Shapes, Labels, Image), "choose shapes or a mask")
        self.redraw = button("Draw again", self._begin, "Drag around the part to compare.")
        line_up(self, self.choice, self.source, self.redraw)
        self.choice.currentTextChanged.connect(self._on_choice)
        self.source.changed.connect(self.changed)
        workspace.layers.deleted.connect(self._on_deleted)
        workspace.project_replaced.connect(self._reset)
        workspace.layers.slice_changed.connect(self._on_camera)
        events, on_camera = workspace.viewer.scene.camera.events, self._on_camera
        events.connect(on_camera)
        disconnect_on_close(self, [events], on_camera)
        self.destroyed.connect(lambda: workspace.layers.remove(_REGION))
        self._on_choice()

    def reader(self, grid: PixelGrid) -> Callable[[], Mask] | None:
        """What makes the chosen area's mask in the background; None for the whole image."""
        area = self.choice.currentText()
        if area == VIEW:
            return grid.view()
        if area == DRAWN and self._lasso is not None:
            return grid.lasso(self._lasso)
        if area == LAYER and self.source.layer is not None:
            return grid.region(self.source.layer)
        return None

    def _on_choice(self) -> None:
        area = self.choice.currentText()
        self.source.setVisible(area == LAYER)
        self.redraw.setVisible(area == DRAWN)
        if area == DRAWN:
            self._begin()
        else:
            self._lasso = None
            self._workspace.layers.remove(_REGION)
        self.changed.emit()

    def _on_camera(self) -> None:
        if self.choice.currentText() == VIEW:
            self.changed.emit()

    def _on_deleted(self, role: str) -> None:
        if role == _REGION:
            self._reset()

    def _reset(self) -> None:
        if self.choice.currentText() == DRAWN:
            self.choice.setCurrentText(WHOLE)

    def _begin(self) -> None:
        selection = self._workspace.viewer.layers.selection
        layer = self._outline(np.zeros((0, 2)))
        if selection.active != layer:
            self._active = selection.active
        layer.mouse_drag_callbacks[:] = [self._on_drag]
        layer.mouse_pan = False
        selection.active = layer
        self._workspace.report("Drag around the part of the image to compare.")

    def _on_drag(self, layer: Any, event: Any) -> Iterator[None]:
        points = [event.position[-2:]]
        yield
        while event.type == "mouse_move":
            points.append(event.position[-2:])
            self._outline(np.array(points))
            yield
        if len(points) < 3:
            return
        self._lasso = np.array(points)
        layer.mouse_drag_callbacks.clear()
        layer.mouse_pan = True
        viewer = self._workspace.viewer
        if self._active is not None and self._active in viewer.layers:
            viewer.layers.selection.active = self._active
        self._workspace.report("")
        self.changed.emit()

    def _outline(self, world_points: Array) -> Any:
        layers = self._workspace.layers
        points = transform(np.linalg.inv(layers.to_world), world_points)
        layer = layers.show_lines(_REGION, segments(np.r_[points, points[:1]]), GREEN)
        layer.edge_width = 2 * layers.screen_pixel
        return layer
