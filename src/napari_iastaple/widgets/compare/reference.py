"""Choosing the reference, from a layer or a file."""

from collections.abc import Callable

import numpy as np
from napari import layers
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.widgets.common.controls import button
from napari_iastaple.widgets.common.dialogs import ask_file
from napari_iastaple.widgets.compare.grid import Grid, grid_for
from napari_iastaple.widgets.compare.source import Source
from napari_iastaple.widgets.workspace import Workspace


class ReferenceChooser(QWidget):
    """Where there is a job, the choice becomes its reference, which other docks use too."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.source = Source(workspace, (layers.Labels, layers.Image), "none")
        self.open = button("Open…", self._open, "Read labels, a mask or a skeleton from a file.")
        self.clear = button("Clear", self._clear, "Take the reference out of the job.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for widget in (self.source, self.open, self.clear):
            layout.addWidget(widget, int(widget is self.source))
        self.source.changed.connect(self._on_layer)
        workspace.image_changed.connect(self._on_image)
        workspace.reference_changed.connect(self._announce)
        self._announce()

    def reader(self, grid: Grid) -> Callable[[], Array] | None:
        work = self._workspace.work
        if work is None:
            return grid.raster(self.source.layer)
        reference = work.reference
        return None if reference is None else lambda: reference

    def _announce(self) -> None:
        work = self._workspace.work
        held = work is not None and work.reference is not None
        self.source.set_nothing("the job's reference" if held else "none")
        self.open.setEnabled(work is not None)
        self.clear.setEnabled(held)
        self.changed.emit()

    def _on_image(self) -> None:
        """A stack has a plane for each image, but a 2D layer was meant for the last one."""
        layer, images = self.source.layer, self._workspace.job.images
        if layer is not None and not (layer.ndim == 3 and len(images) > 1):
            self.source.forget()
        self._on_layer()

    def _on_layer(self) -> None:
        layer = self.source.layer
        if layer is not None and self._workspace.work is not None:
            grid = grid_for(self._workspace, layer)
            assert grid is not None
            self._adopt(grid.raster(layer), f"The layer “{layer.name}”")
        else:
            self._workspace.background.cancel(id(self))
            self._announce()

    def _open(self) -> None:
        path = ask_file(self, "Open a reference", "Images (*.tif *.tiff *.png);;All files (*)")
        if path is None:
            return

        def read() -> Array:
            from napari_iastaple.io.images import read_labels

            return read_labels(path)

        self.source.forget()
        self._adopt(read, str(path))

    def _clear(self) -> None:
        self.source.forget()
        self._workspace.background.cancel(id(self))
        self._workspace.project.set_reference(None)

    def _adopt(self, read: Callable[[], Array], name: str) -> None:
        workspace, work = self._workspace, self._workspace.work
        assert work is not None
        target = workspace.job.parameters.target

        def convert() -> Labels | None:
            from napari_iastaple.evaluation.reference import as_cells, check_shapes

            labels = as_cells(read(), target, name)
            check_shapes({name: labels.shape, work.image.name: work.image.shape})
            same = work.reference is not None and np.array_equal(labels, work.reference)
            return None if same else labels

        def install(labels: Labels | None) -> None:
            if labels is None:
                self._announce()
            else:
                workspace.report("")
                workspace.project.set_reference(labels)

        workspace.background.run(id(self), convert, install, self._refuse, self)

    def _refuse(self, message: str) -> None:
        self.source.forget()
        self._announce()
        self._workspace.report_error(message)
