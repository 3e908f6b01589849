"""Keeping napari's frame slider and the current image together."""

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject

from napari_iastaple.plugin.layers import time_axis

if TYPE_CHECKING:
    from napari_iastaple.widgets.workspace import Workspace


class Slider(QObject):
    """Acts only while the job's images are the frames of one of the user's layers."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        workspace.image_changed.connect(self._move)

    def follow(self) -> None:
        if movie := self._movie():
            project, frame = self._workspace.project, self._frame(*movie)
            if 0 <= frame < len(project.images):
                project.set_current(frame)

    def _move(self) -> None:
        current, dims = self._workspace.job.current, self._workspace.viewer.dims
        if (movie := self._movie()) and self._frame(*movie) != current:
            layer, axis = movie
            time = layer.data_to_world(np.eye(layer.ndim)[axis] * current)[axis]
            dims.set_point(dims.ndim + axis, time)

    def _frame(self, layer: Any, axis: int) -> int:
        return round(layer.world_to_data(self._workspace.viewer.dims.point)[axis])

    def _movie(self) -> tuple[Any, int] | None:
        layer, work = self._workspace.layers.borrowed, self._workspace.work
        if layer is None or work is None or layer not in self._workspace.viewer.layers:
            return None
        axis = time_axis(work.image)
        return None if axis is None else (layer, axis)
