"""The part of the image that is compared: all, the view, a drawn region or a layer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QWidget

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.plugin.layers import transform
from napari_iastaple.plugin.styles import GREEN
from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.common.text import tooltip
from napari_iastaple.widgets.compare.grid import Grid
from napari_iastaple.widgets.compare.source import Source
from napari_iastaple.widgets.workspace import Workspace

WHOLE, VIEW, DRAWN, LAYER = AREAS = "whole image", "current view", "drawn region", "a layer"
ROLE = "compared region"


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
        self.source = Source(workspace, (Shapes, Labels, Image), "choose shapes or a mask")
        self.redraw = button("Draw again", self._begin, "Drag around the part to compare.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.choice, self.source, self.redraw):
            layout.addWidget(widget, 1)
        self.choice.currentTextChanged.connect(self._on_choice)
        self.source.changed.connect(self.changed)
        workspace.layers.deleted.connect(self._on_deleted)
        workspace.project_replaced.connect(self._reset)
        events, on_camera = workspace.viewer.scene.camera.events, self._on_camera
        events.connect(on_camera)
        self.destroyed.connect(lambda: events.disconnect(on_camera))
        self.destroyed.connect(lambda: workspace.layers.remove(ROLE))
        self._on_choice()

    def reader(self, grid: Grid) -> Callable[[], Mask] | None:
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
            self._workspace.layers.remove(ROLE)
        self.changed.emit()

    def _on_camera(self) -> None:
        if self.choice.currentText() == VIEW:
            self.changed.emit()

    def _on_deleted(self, role: str) -> None:
        if role == ROLE:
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
        edges = np.stack([points, np.roll(points, -1, axis=0) - points], axis=1)
        layer = layers.show(
            ROLE, "vectors", edges, edge_color=GREEN, vector_style="line", opacity=1
        )
        # About two screen pixels, whatever the zoom.
        pixel = np.linalg.norm(layers.to_world[:2, 0])
        layer.edge_width = 2 / self._workspace.viewer.scene.camera.zoom / pixel
        return layer
