"""napari layers as input: where they lie, and the images, annotations and masks that they hold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_iastaple.errors import InputError, size_text
from napari_iastaple.geometry.slices import slice_step
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.files import crowd_from_paint
from napari_iastaple.io.annotations.mask_values import MaskReader
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions
from napari_iastaple.io.annotations.shapes import ellipse_in_box
from napari_iastaple.io.images.formats import Layout
from napari_iastaple.io.images.sources import (
    Slide,
    movies_in,
    number_colours,
    open_frames,
    open_images,
    whole_images,
)
from napari_iastaple.io.names import frame_name
from napari_iastaple.model.arrays import Array, Mask, Shape, Spacing
from napari_iastaple.model.crowd import Crowd, Note, Outline, Task, Tile
from napari_iastaple.model.job import ImageSource

if TYPE_CHECKING:
    from napari.layers import Image, Layer


_AXIS_LETTERS = {
    **dict.fromkeys(("t", "time", "frame", "frames"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "channels"), "C"),
    **dict.fromkeys(("z", "depth", "slice", "slices"), "Z"),
}

LAYER_SOURCE = "the layer "
"""How the `source` of a task that came from a layer starts."""


def is_volume(image: ImageSource) -> bool:
    """The dock asks only here, and keeps the answer for the image on show in `Layers.volume`."""
    return len(image.shape) == 3


def plane_to_world(layer: "Layer") -> Array:
    """The 3 x 3 matrix from a layer's (row, column, 1) to the last two axes of the world."""
    corners = np.zeros((3, layer.ndim))
    corners[1, -2] = corners[2, -1] = 1
    origin, down, across = (np.array(layer.data_to_world(each)[-2:]) for each in corners)
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def slices_in_world(layer: "Layer", axis: int = -3) -> tuple[float, float]:
    """Where the first slice of a layer lies in the world, and the step to the next."""
    first, second = (layer.data_to_world(np.eye(layer.ndim)[axis] * z)[axis] for z in (0, 1))
    return float(first), float(second - first)


def transform(matrix: Array, points: Array) -> Array:
    """Apply a 3 x 3 matrix to (..., 2) points."""
    return np.asarray(points) @ matrix[:2, :2].T + matrix[:2, 2]


def full_size(layer: "Layer") -> Any:
    """A layer's data at its finest scale."""
    return layer.data[0] if layer.multiscale else layer.data


def layer_spacing(scale: Sequence[float], units: Sequence[Any], ndim: int = 2) -> Spacing | None:
    """A layer's scale along its last axes in micrometres, if their units are lengths."""
    sizes = [
        (abs(step) * unit).to("micrometer").magnitude
        for step, unit in zip(scale[-ndim:], units[-ndim:], strict=False)
        if unit.is_compatible_with("micrometer")
    ]
    return tuple(map(float, sizes)) if len(sizes) == ndim else None


class UnknownAxisError(InputError):
    """A layer has one axis that could be time, channels or depth."""


@dataclass(frozen=True, eq=False)
class LayerImage:
    """A layer, or one frame of it. Lazy data stays lazy until it is loaded."""

    name: str
    data: Any
    layout: Layout
    frame: int
    others: tuple[Any, ...] = ()
    """The data of the layers that hold its further channels."""

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def spacing(self) -> Spacing | None:
        return self.layout.pixel_size

    def load(self) -> Array:
        if not self.others:
            return self._read(self.data)
        parts = map(self._read, (self.data, *self.others))
        return np.concatenate([part.reshape(*self.shape, -1) for part in parts], axis=-1)

    def _read(self, data: Any) -> Array:
        pixels = self.layout.arrange(np.asarray(data[self.layout.frame_index(self.frame)]))
        if self.layout.size("S") == 4 and (pixels[..., 3] == pixels.flat[3]).all():
            pixels = pixels[..., :3]
        pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
        return np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def holds_mask(layer: "Layer") -> bool:
    """Whether this is a 2D or 3D Image layer of flat patches, as napari opens most masks."""
    from napari.layers import Image

    if not isinstance(layer, Image) or layer.ndim > 3 or layer.multiscale:
        return False
    rows = np.asarray(layer.data[:: len(layer.data) // (256 if layer.ndim == 2 else 8) + 1])
    rows = rows.reshape(-1, *rows.shape[layer.ndim - 1 :])
    if rows.dtype.kind == "f" and (rows != np.rint(rows)).any():
        return False
    rows = rows[..., :3].sum(axis=2) if layer.rgb else rows
    left, right = rows[:, :-1], rows[:, 1:]
    lit = (left != 0) & (right != 0)
    return bool((left != right).any() and 4 * (lit & (left != right)).sum() <= lit.sum())


def share_a_file(layer: "Layer", other: "Layer") -> bool:
    return bool(layer.source.path) and layer.source.path == other.source.path


def could_be_channels(layer: "Image", other: "Image") -> bool:
    """Whether two gray layers lie exactly on one another."""
    return (
        not (layer.rgb or other.rgb)
        and full_size(layer).shape == full_size(other).shape
        and np.allclose(plane_to_world(layer), plane_to_world(other))
    )


def from_same_image(layer: "Image", other: "Image") -> bool:
    """Whether two such layers were made from one image. napari blends split channels additively."""
    return share_a_file(layer, other) or "additive" in (layer.blending, other.blending)


def time_axis(image: ImageSource) -> int | None:
    """The layer's axis along which this image is a frame, counted from the end."""
    if not isinstance(image, LayerImage) or image.layout.frames == 1:
        return None
    axes = image.layout.axes.removesuffix("S")
    return axes.index("T") - len(axes)


def layer_images(
    layer: "Image", unknown: str | None = None, channels: Sequence["Image"] = ()
) -> list[ImageSource]:
    """The layer's image or frames, with the further `channels` that other layers hold.

    `unknown` is "T", "C" or "Z", for an axis that nothing explains.
    """
    data = full_size(layer)
    stored = _stored_layout(layer)
    axes = _leading_axes(layer, data.shape, stored, unknown) + "YX" + "S" * layer.rgb
    spacing = layer_spacing(layer.scale, layer.units) or (stored.spacing if stored else None)
    z_spacing = stored.z_spacing if stored else None
    if "Z" in axes:
        places = [axes.index(letter) for letter in "ZYX"]
        scale, units = ([each[at] for at in places] for each in (layer.scale, layer.units))
        z_spacing = (layer_spacing(scale, units, 3) or [z_spacing])[0]
    layout = Layout(axes, tuple(data.shape), spacing, z_spacing)
    depth, height, width = map(layout.size, "ZYX")
    limits.check_pixels(height, width, f"The layer {layer.name}", depth)
    # Annotation files name the image's file, which is more than the layer's name tells.
    name = Path(layer.source.path).name if stored else layer.name
    others = tuple(map(full_size, channels))
    if layout.frames == 1:
        return [LayerImage(name, data, layout, 0, others)]
    return [LayerImage(frame_name(name, i), data, layout, i, others) for i in range(layout.frames)]


def has_slices_apart(image: ImageSource) -> bool:
    """Whether another axis lies between a layer's slices and rows. Ours cannot lie on it then."""
    return is_volume(image) and isinstance(image, LayerImage) and "ZYX" not in image.layout.axes


def turned_file(layer: "Image") -> Path | None:
    """The layer's file, if it has an EXIF turn, which napari does not apply."""
    stored = _stored_layout(layer)
    return Path(layer.source.path) if stored and stored.orientation_tag else None


def slide_file(layer: "Image") -> Path | None:
    """The layer's file, if that is a slide, whose regions are read from the file itself."""
    with suppress(InputError):
        if layer.source.path and isinstance(open_images(layer.source.path)[0], Slide):
            return Path(layer.source.path)
    return None


def _leading_axes(
    layer: "Image", shape: tuple[int, ...], stored: Layout | None, unknown: str | None
) -> str:
    sizes = shape[: layer.ndim - 2]
    letters = [_AXIS_LETTERS.get(label.casefold(), "?") for label in layer.axis_labels[:-2]]
    if stored is not None:
        in_file = [each for each in zip(stored.axes, stored.sizes, strict=True) if each[1] > 1]
        long = [place for place, size in enumerate(sizes) if size > 1]
        if [size for _, size in in_file] == [size for size in shape if size > 1]:
            for place, (letter, _) in zip(long, in_file, strict=False):
                if letters[place] == "?":
                    letters[place] = letter.replace("S", "C") if letter in "TCSZ" else "?"
    axes = "".join(letter if size > 1 else "Q" for letter, size in zip(letters, sizes, strict=True))
    if axes.count("?") == 1 and unknown is None:
        raise UnknownAxisError(
            f"The layer {layer.name} is a stack of {sizes[axes.index('?')]} images, and does not "
            "say what they are."
        )
    axes = axes.replace("?", unknown or "?", 1)
    if "?" in axes or axes.count("T") > 1 or axes.count("Z") > 1:
        raise InputError(
            f"The axes of the layer {layer.name} are ambiguous. Name them t, c, z, y and x, or "
            "save the image from Fiji with its frames and channels set (Image > Properties)."
        )
    return axes


def _stored_layout(layer: "Layer") -> Layout | None:
    # napari opens files that we cannot, and ones whose axes we refuse; the user is then asked.
    with suppress(InputError):
        return open_frames(Path(layer.source.path))[0].layout if layer.source.path else None
    return None


@dataclass(frozen=True, eq=False)
class Drawing:
    """What another thread needs to know of a layer, to lay it over the job's images."""

    name: str
    data: Any
    shape_types: list[str] | None
    """None for a layer of pixels."""
    to_image: Array
    """The 3 x 3 matrix from the layer's (row, column, 1) to the image's."""
    time: tuple[int, float, float] | None
    """The layer's time axis, and the frames of the job at 0 and at each step along it."""
    slices: tuple[float, float] | None = None
    """On a volume, its slices at 0 and at each step along the layer's third axis from the end."""

    @classmethod
    def of(cls, layer: "Layer", image: "Image | None", images: Sequence[ImageSource]) -> "Drawing":
        """`image` is the user's layer that holds `images`, if they come from one."""
        to_world = np.eye(3) if image is None else plane_to_world(image)
        axis, time = time_axis(images[0]) if image is not None else None, None
        if image is not None and axis is not None and layer.ndim >= -axis:
            step = layer.scale[axis] / image.scale[axis]
            time = axis, (layer.translate[axis] - image.translate[axis]) / image.scale[axis], step
        elif image is None and movies_in(images) == [range(len(images))]:
            # The dock's own layer of a movie has a frame at each whole number.
            axis = -len(images[0].shape) - 1
            time = (axis, layer.translate[axis], layer.scale[axis]) if layer.ndim >= -axis else None
        types = getattr(layer, "shape_type", None)
        data = layer.data if types is not None else _labels_of(layer)
        to_image, slices = np.linalg.solve(to_world, plane_to_world(layer)), None
        if images and is_volume(images[0]) and layer.ndim > 2:
            first, step = slices_in_world(layer)
            # Under the dock's own layer of the volume, one without a scale goes slice by slice.
            own = 0, 1 if step == 1 else slice_step(images[0].spacing)
            origin, unit = own if image is None else slices_in_world(image)
            slices = (first - origin) / unit, step / unit
        return cls(layer.name, data, types, to_image, time, slices)

    @property
    def source(self) -> str:
        return LAYER_SOURCE + self.name

    def has_other_size(self, shape: Shape) -> bool:
        """Whether this is a mask of another size, which no scale or offset places."""
        unplaced = self.shape_types is None and self._unplaced
        return unplaced and tuple(self.data.shape[-len(shape) :]) != tuple(shape)

    @property
    def _unplaced(self) -> bool:
        placement = np.r_[self.to_image.ravel(), self.slices or (0, 1)]
        return np.allclose(placement, np.r_[np.eye(3).ravel(), 0, 1], atol=1e-6)

    def frame(self, position: float) -> int:
        return 0 if self.time is None else round(self.time[1] + self.time[2] * position)

    def planes(self) -> Iterator[tuple[int, Array]]:
        """Each plane or volume of a Labels layer, with the frame of the job on which it lies."""
        stack = self.data.shape[: -2 if self.slices is None else -3]
        axis = None if self.time is None else self.data.ndim + self.time[0]
        if any(size > 1 for each, size in enumerate(stack) if each != axis):
            raise InputError(
                f"The layer {self.name} is a stack, and the image is no such movie or volume."
            )
        for index in np.ndindex(stack):
            yield self.frame(0 if axis is None else index[axis]), np.asarray(self.data[index])

    def masks(self, shape: Shape) -> dict[int, Mask]:
        """Where the layer is painted or has shapes, by frame."""
        if self.shape_types is None:
            return {frame: self.resampled(plane, shape) != 0 for frame, plane in self.planes()}
        tasks = _read_shapes(self, shape, [])
        return {frame: inside_outlines(task.outlines, shape) for frame, task in tasks}

    def resampled(self, plane: Array, shape: Shape) -> Array:
        """A plane or volume on the image's grid, and 0 where the layer does not reach."""
        from scipy.ndimage import affine_transform

        limits.check_pixels(shape[-2], shape[-1], f"The image under the layer {self.name}")
        if plane.shape == shape and self._unplaced:
            return plane
        to_image = self.to_image
        if len(shape) == 3:
            first, step = self.slices or (0, 0)
            ends = np.sort(first + step * np.array([-0.5, len(plane) - 0.5]))
            if self._unplaced or not np.allclose(ends, (-0.5, shape[0] - 0.5), atol=0.5):
                raise InputError(
                    f"The layer {self.name} is {size_text(plane.shape)} and the volume is "
                    f"{size_text(shape)}, and their slices do not lie on one another. Give the "
                    "layer the volume's size and scale."
                )
            to_image = np.r_[[[step, 0, 0, first]], np.c_[np.zeros(3), to_image]]
        to_layer = np.linalg.inv(to_image)
        return affine_transform(plane, to_layer, output_shape=shape, order=0, mode="grid-constant")


def _labels_of(layer: "Layer") -> Any:
    """A layer's values as its file would be read: turned by its EXIF tag, and colours numbered."""
    data = full_size(layer)
    if getattr(layer, "rgb", False):
        seen = np.asarray(data[..., :3]) * (data[..., 3:] > 0 if data.shape[-1] == 4 else True)
        data = seen[..., 0] if (seen == seen[..., :1]).all() else number_colours(seen)
    stored = _stored_layout(layer)
    if stored and stored.orientation_tag and stored.sizes == data.shape:
        return stored.arrange(np.asarray(data))[..., 0]
    return data


def read_layers(
    drawings: Sequence[Drawing], images: Sequence[ImageSource], options: ReadingOptions = DEFAULTS
) -> Crowd:
    """One worker for each layer, with a task on each frame of a mask, or that has shapes."""
    masks = MaskReader(options)
    tasks: list[Task] = []
    notes: list[Note] = []
    for drawing in drawings:
        if drawing.time is None and len(images) > 1:
            raise InputError(
                f"The layer {drawing.name} has no time axis, so it does not say to which of the "
                f"{len(images)} images it belongs."
            )
        if drawing.slices is None and is_volume(images[0]):
            raise InputError(
                f"The layer {drawing.name} is 2D, so it does not say to which slice of the volume "
                "it belongs."
            )
        read = partial(_read_labels, masks) if drawing.shape_types is None else _read_shapes
        found = [
            replace(task, image=images[frame].name if len(images) > 1 else None)
            for frame, task in read(drawing, images[0].shape, notes)
            if _within(frame, len(images), drawing, notes)
        ]
        if not found:
            notes.append(Note("dropped", drawing.source, "", "It has no outlines on the image."))
        tasks += found
    masks.check()
    return Crowd(tuple(tasks), tuple(notes))


def _within(frame: int, frames: int, drawing: Drawing, notes: list[Note]) -> bool:
    if not 0 <= frame < frames:
        notes.append(Note("dropped", drawing.source, f"frame {frame}", "There is no such frame."))
    return 0 <= frame < frames


def _read_labels(
    masks: MaskReader, drawing: Drawing, shape: Shape, notes: list[Note]
) -> Iterator[tuple[int, Task]]:
    size = np.array(drawing.data.shape[-2:])
    corners = transform(drawing.to_image, np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size - 0.5)
    box = np.rint([corners.min(axis=0) + 0.5, corners.max(axis=0) + 0.5]).astype(int)
    (top, left), (bottom, right) = inside = box.clip(0, shape[-2:])
    if (inside != box).any():
        reason = "It reaches beyond the image, and was clipped. Check its scale and offset."
        notes.append(Note("repaired", drawing.source, "", reason))
    tile = Tile(drawing.name, int(left), int(top), int(right - left), int(bottom - top))
    found = []
    for frame, plane in drawing.planes():
        paint = masks.read(drawing.resampled(plane, shape), drawing.source)
        read = crowd_from_paint(drawing.name, paint, drawing.source, masks)
        notes += read.notes
        found += [(frame, task) for task in read.tasks]
    # A blank frame is an answer, but a layer with no paint at all has only just been added.
    if any(task.outlines for _, task in found):
        whole = (tile.height, tile.width) == shape[-2:]
        yield from ((at, task if whole else replace(task, tile=tile)) for at, task in found)


def _read_shapes(drawing: Drawing, shape: Shape, notes: list[Note]) -> Iterator[tuple[int, Task]]:
    frames: dict[int, list[Outline]] = {}
    shapes = zip(drawing.shape_types or (), drawing.data, strict=True)
    for number, (kind, vertices) in enumerate(shapes):
        points = vertices[:, -2:].astype(float)
        points = ellipse_in_box(points) if kind == "ellipse" else points
        points = transform(drawing.to_image, points) + 0.5
        reason = ""
        if kind == "line" or len(points) < 3 or (kind == "path" and not _nearly_closed(points)):
            reason = f"An open {kind} encloses nothing."
        elif (points.max(axis=0) <= 0).any() or (points.min(axis=0) >= shape[-2:]).any():
            reason = "It lies outside the image."
        z = None
        if drawing.slices is not None:
            z = round(drawing.slices[0] + drawing.slices[1] * vertices[0, -3])
            if np.ptp(vertices[:, -3]) > 0.5 or not 0 <= z < shape[0]:
                reason = "It does not lie on one slice of the volume."
        if reason:
            notes.append(Note("dropped", drawing.source, f"shape {number}", reason))
            continue
        frame = drawing.frame(0 if drawing.time is None else vertices[0, drawing.time[0]])
        frames.setdefault(frame, []).append(Outline(points[:, ::-1].copy(), z=z))
    for frame, outlines in frames.items():
        yield frame, Task(drawing.name, "1", tuple(outlines), source=drawing.source)


def _nearly_closed(points: Array) -> bool:
    return bool(np.linalg.norm(points[0] - points[-1]) < np.ptp(points, axis=0).max() / 4)


def inside_outlines(outlines: Sequence[Outline], shape: Shape) -> Mask:
    """What polygons enclose. One that has no slice goes through all those of a volume."""
    from napari_iastaple.geometry.outlines import paint_outlines

    inside = np.zeros(shape, np.bool_)
    for z in {each.z for each in outlines}:
        own = [each for each in outlines if each.z == z]
        inside[... if z is None else z] |= paint_outlines(own, shape[-2:]) != 0
    return inside


def read_mask(drawing: Drawing, images: Sequence[ImageSource]) -> dict[int, Mask]:
    """Where a layer is painted or has shapes, by image. Without a time axis it masks them all."""
    shape = images[0].shape
    if any(isinstance(image, Slide) for image in whole_images(images)):
        raise InputError(f"The layer {drawing.name} cannot be a mask for a slide's regions.")
    if any(image.shape != shape for image in images):
        raise InputError(f"The images differ in size, so the layer {drawing.name} cannot fit all.")
    found = {frame: mask for frame, mask in drawing.masks(shape).items() if mask.any()}
    if drawing.time is None and found:
        return dict.fromkeys(range(len(images)), found[0])
    return found
