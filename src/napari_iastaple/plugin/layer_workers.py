"""Shapes and Labels layers as workers' annotations, or as a mask of the tissue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_iastaple.arrays import Array, Mask, Shape
from napari_iastaple.crowd import Crowd, Note, Outline, Task, Tile
from napari_iastaple.errors import InputError
from napari_iastaple.job import ImageSource
from napari_iastaple.plugin.geometry import full_size, plane_to_world, ring_of, transform
from napari_iastaple.plugin.layer_images import time_axis

if TYPE_CHECKING:
    from napari.layers import Image, Layer

LAYER_SOURCE = "the layer "
"""How the `source` of a task that came from a layer starts."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """What another thread needs to know of a layer, to lay it over the job's images."""

    name: str
    data: Any
    shape_types: list[str] | None
    """None for a Labels layer."""
    to_image: Array
    """The 3 x 3 matrix from the layer's (row, column, 1) to the image's."""
    time: tuple[int, float, float] | None
    """The layer's time axis, and the frames of the job at 0 and at each step along it."""

    @classmethod
    def of(cls, layer: "Layer", image: "Image | None", images: Sequence[ImageSource]) -> "Drawing":
        """`image` is the user's layer that holds `images`, if they come from one."""
        to_world = np.eye(3) if image is None else plane_to_world(image)
        axis, time = time_axis(images[0]) if image is not None else None, None
        if image is not None and axis is not None and layer.ndim >= -axis:
            step = layer.scale[axis] / image.scale[axis]
            time = axis, (layer.translate[axis] - image.translate[axis]) / image.scale[axis], step
        types = getattr(layer, "shape_type", None)
        data = full_size(layer)
        return cls(layer.name, data, types, np.linalg.solve(to_world, plane_to_world(layer)), time)

    @property
    def source(self) -> str:
        return LAYER_SOURCE + self.name

    def frame(self, position: float) -> int:
        return 0 if self.time is None else round(self.time[1] + self.time[2] * position)

    def planes(self) -> Iterator[tuple[int, Array]]:
        """Each 2D plane of a Labels layer, with the frame of the job on which it lies."""
        axis = None if self.time is None else self.data.ndim + self.time[0]
        if any(size > 1 for each, size in enumerate(self.data.shape[:-2]) if each != axis):
            raise InputError(
                f"The layer {self.name} is a stack, and the image is not such a movie."
            )
        for index in np.ndindex(self.data.shape[:-2]):
            yield self.frame(0 if axis is None else index[axis]), np.asarray(self.data[index])

    def resampled(self, plane: Array, shape: Shape) -> Array:
        """A plane on the image's grid, and 0 where the layer does not reach."""
        from scipy.ndimage import affine_transform

        if plane.shape == shape and np.allclose(self.to_image, np.eye(3), atol=1e-6):
            return plane
        to_layer = np.linalg.inv(self.to_image)
        return affine_transform(plane, to_layer, output_shape=shape, order=0, mode="grid-constant")


def read_layers(drawings: Sequence[Drawing], images: Sequence[ImageSource]) -> Crowd:
    """One worker for each layer, with one task on each frame on which it has something."""
    tasks: list[Task] = []
    notes: list[Note] = []
    for drawing in drawings:
        if drawing.time is None and len(images) > 1:
            raise InputError(
                f"The layer {drawing.name} has no time axis, so it does not say to which of the "
                f"{len(images)} images it belongs."
            )
        read = _read_labels if drawing.shape_types is None else _read_shapes
        found = [
            replace(task, image=images[frame].name if len(images) > 1 else None)
            for frame, task in read(drawing, images[0].shape, notes)
            if _within(frame, len(images), drawing, notes)
        ]
        if not found:
            notes.append(Note("dropped", drawing.source, "", "It has no outlines on the image."))
        tasks += found
    return Crowd(tuple(tasks), tuple(notes))


def _within(frame: int, frames: int, drawing: Drawing, notes: list[Note]) -> bool:
    if not 0 <= frame < frames:
        notes.append(Note("dropped", drawing.source, f"frame {frame}", "There is no such frame."))
    return 0 <= frame < frames


def _read_labels(drawing: Drawing, shape: Shape, notes: list[Note]) -> Iterator[tuple[int, Task]]:
    from napari_iastaple.io.annotations import task_from_mask

    size = np.array(drawing.data.shape[-2:])
    corners = transform(drawing.to_image, np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size - 0.5)
    box = np.rint([corners.min(axis=0) + 0.5, corners.max(axis=0) + 0.5]).astype(int)
    (top, left), (bottom, right) = inside = box.clip(0, shape)
    if (inside != box).any():
        reason = "It reaches beyond the image, and was clipped. Check its scale and offset."
        notes.append(Note("repaired", drawing.source, "", reason))
    tile = Tile(drawing.name, int(left), int(top), int(right - left), int(bottom - top))
    for frame, plane in drawing.planes():
        if plane.any() and (mask := drawing.resampled(plane, shape)).any():
            task = task_from_mask(drawing.name, mask, drawing.source)
            yield frame, task if (tile.height, tile.width) == shape else replace(task, tile=tile)


def _read_shapes(drawing: Drawing, shape: Shape, notes: list[Note]) -> Iterator[tuple[int, Task]]:
    frames: dict[int, list[Outline]] = {}
    shapes = zip(drawing.shape_types or (), drawing.data, strict=True)
    for number, (kind, vertices) in enumerate(shapes):
        points = transform(drawing.to_image, ring_of(kind, vertices)) + 0.5
        reason = ""
        if kind == "line" or len(points) < 3 or (kind == "path" and not _nearly_closed(points)):
            reason = f"An open {kind} encloses nothing."
        elif (points.max(axis=0) <= 0).any() or (points.min(axis=0) >= shape).any():
            reason = "It lies outside the image."
        if reason:
            notes.append(Note("dropped", drawing.source, f"shape {number}", reason))
            continue
        frame = drawing.frame(0 if drawing.time is None else vertices[0, drawing.time[0]])
        frames.setdefault(frame, []).append(Outline(points[:, ::-1].copy()))
    for frame, outlines in frames.items():
        yield frame, Task(drawing.name, "1", tuple(outlines), source=drawing.source)


def _nearly_closed(points: Array) -> bool:
    return bool(np.linalg.norm(points[0] - points[-1]) < np.ptp(points, axis=0).max() / 4)


def read_mask(drawing: Drawing, images: Sequence[ImageSource]) -> dict[int, Mask]:
    """Where a layer is painted or has shapes, by image. Without a time axis it masks them all."""
    from napari_iastaple.geometry.outlines import paint_outlines

    shape = images[0].shape
    if any(image.shape != shape for image in images):
        raise InputError(f"The images differ in size, so the layer {drawing.name} cannot fit all.")
    if drawing.shape_types is None:
        found = {frame: drawing.resampled(plane, shape) != 0 for frame, plane in drawing.planes()}
    else:
        tasks = _read_shapes(drawing, shape, [])
        found = {frame: paint_outlines(task.outlines, shape) != 0 for frame, task in tasks}
    found = {frame: mask for frame, mask in found.items() if mask.any()}
    if drawing.time is None and found:
        return dict.fromkeys(range(len(images)), found[0])
    return found
