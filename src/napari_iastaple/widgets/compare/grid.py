"""Reading the user's layers onto the pixels that are being compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Shapes

from napari_iastaple.arrays import Array, Mask, Shape
from napari_iastaple.errors import InputError
from napari_iastaple.plugin.layers import full_size, plane_to_world, ring_of, transform
from napari_iastaple.widgets.layers import Box
from napari_iastaple.widgets.workspace import Workspace

_AREA_SHAPES = ("rectangle", "polygon", "ellipse")


@dataclass(frozen=True, eq=False)
class Grid:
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

    def image_box(self, box: Box) -> Box:
        return _moved(box, self.to_image)

    def raster(self, layer: Any) -> Callable[[], Array]:
        """The layer's current plane. One with a place of its own is resampled, and 0 beyond it."""
        data, name, rgb = full_size(layer), layer.name, getattr(layer, "rgb", False)
        frame, own = self._frame(layer), plane_to_world(layer)
        to_layer = np.linalg.inv(own) @ self.to_world

        def read() -> Array:
            from scipy.ndimage import affine_transform

            plane = np.array(data[frame])
            plane = plane[..., :3].max(axis=-1) if rgb else plane
            # A file of the right size that was opened without the image's scale still fits it.
            unplaced = plane.shape == self.shape and np.allclose(own, np.eye(3))
            if not (unplaced or np.allclose(to_layer, np.eye(3), atol=1e-4)):
                return affine_transform(
                    plane, to_layer, output_shape=self.shape, order=0, mode="grid-constant"
                )
            if plane.shape != self.shape:
                raise InputError(
                    f"The layer “{name}” is {plane.shape[1]} × {plane.shape[0]} pixels, but "
                    f"{self.shape[1]} × {self.shape[0]} are needed for this comparison."
                )
            return plane

        return read

    def region(self, layer: Any) -> Callable[[], Mask]:
        """The inside of a layer's shapes, or its non-zero pixels."""
        if not isinstance(layer, Shapes):
            read = self.raster(layer)
            return lambda: read() != 0
        to_grid, frame = np.linalg.inv(self.to_world) @ plane_to_world(layer), self._frame(layer)
        rings = [
            transform(to_grid, ring_of(kind, points))
            for points, kind in zip(layer.data, layer.shape_type, strict=True)
            if kind in _AREA_SHAPES and np.allclose(points[0, :-2], frame)
        ]
        return lambda: self._inside(rings)

    def lasso(self, world_points: Array) -> Callable[[], Mask]:
        return lambda: self._inside([transform(np.linalg.inv(self.to_world), world_points)])

    def view(self) -> Callable[[], Mask]:
        box = _moved(self.workspace.layers.view_box(), np.linalg.inv(self.to_image))
        top, left, bottom, right = (max(0, round(side)) for side in box)

        def read() -> Mask:
            mask = np.zeros(self.shape, np.bool_)
            mask[top:bottom, left:right] = True
            return mask

        return read

    def _inside(self, rings: Sequence[Array]) -> Mask:
        from napari_iastaple.crowd import Outline
        from napari_iastaple.geometry.outlines import paint_outlines

        return paint_outlines([Outline(ring[:, ::-1] + 0.5) for ring in rings], self.shape) > 0

    def _frame(self, layer: Any) -> tuple[int, ...]:
        """Which plane of a stack is meant: the job's current image, or else the one on show."""
        job = self.workspace.job
        frames = () if isinstance(layer, Shapes) else full_size(layer).shape[: layer.ndim - 2]
        if frames == (len(job.images),):
            return (job.current,)
        shown = np.rint(layer.world_to_data(self.workspace.viewer.dims.point)[:-2]).astype(int)
        return tuple(np.clip(shown, 0, np.array(frames) - 1) if frames else shown)


def grid_for(workspace: Workspace, reference: Any) -> Grid | None:
    if workspace.work is not None:
        return Grid(workspace, workspace.work.image.shape, workspace.layers.to_world)
    if reference is None:
        return None
    height, width = full_size(reference).shape[reference.ndim - 2 : reference.ndim]
    return Grid(workspace, (height, width), plane_to_world(reference))


def _moved(box: Box, matrix: Array) -> Box:
    corners = transform(matrix, np.reshape(box, (2, 2)) - 0.5) + 0.5
    (top, left), (bottom, right) = corners.min(axis=0), corners.max(axis=0)
    return top, left, bottom, right
