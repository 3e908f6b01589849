"""A napari Image layer as the images of a job."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.names import frame_name
from napari_iastaple.io.pictures.layout import Layout
from napari_iastaple.job import ImageSource
from napari_iastaple.plugin.geometry import full_size, pixel_size

if TYPE_CHECKING:
    from napari.layers import Image

_AXIS_LETTERS = {
    **dict.fromkeys(("t", "time", "frame", "frames"), "T"),
    **dict.fromkeys(("c", "ch", "channel", "channels"), "C"),
    **dict.fromkeys(("z", "depth"), "Z"),
}


class UnknownAxisError(InputError):
    """A layer has one axis that could be time, channels or depth."""


@dataclass(frozen=True, eq=False)
class LayerImage:
    """A layer, or one frame of it. Lazy data stays lazy until it is loaded."""

    name: str
    data: Any
    layout: Layout
    frame: int

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def pixel_size(self) -> float | None:
        return self.layout.pixel_size

    def load(self) -> Array:
        pixels = self.layout.arrange(np.asarray(self.data[self.layout.frame_index(self.frame)]))
        if self.layout.size("S") == 4 and (pixels[..., 3] == pixels[0, 0, 3]).all():
            pixels = pixels[..., :3]
        pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
        return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def time_axis(image: ImageSource) -> int | None:
    """The layer's axis along which this image is a frame, counted from the end."""
    if not isinstance(image, LayerImage) or image.layout.frames == 1:
        return None
    axes = image.layout.axes.removesuffix("S")
    return axes.index("T") - len(axes)


def layer_images(layer: "Image", unknown: str | None = None) -> list[ImageSource]:
    """The layer's image or frames. `unknown` is "T" or "C", for an axis that nothing explains."""
    data = full_size(layer)
    path = Path(layer.source.path) if layer.source.path else None
    stored = _stored_layout(path)
    axes = _leading_axes(layer, data.shape, stored, unknown) + "YX" + "S" * layer.rgb
    size = pixel_size(layer.scale, layer.units) or (stored.pixel_size if stored else None)
    layout = Layout(axes, tuple(data.shape), size)
    limits.check_pixels(*layout.shape, f"The layer {layer.name}")
    # Annotation files name the image's file, which is more than the layer's name tells.
    name = path.name if path and stored else layer.name
    if layout.frames == 1:
        return [LayerImage(name, data, layout, 0)]
    return [LayerImage(frame_name(name, i), data, layout, i) for i in range(layout.frames)]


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
                    letters[place] = letter.replace("S", "C") if letter in "TCS" else "?"
    axes = "".join(letter if size > 1 else "Q" for letter, size in zip(letters, sizes, strict=True))
    if "Z" in axes:
        raise InputError(
            f"The layer {layer.name} is a 3D volume, and only 2D images and movies can be fused. "
            "Choose one slice or a projection."
        )
    if axes.count("?") == 1 and unknown is None:
        raise UnknownAxisError(
            f"The layer {layer.name} is a stack of {sizes[axes.index('?')]} images, and does not "
            "say what they are. A 3D volume cannot be fused."
        )
    axes = axes.replace("?", unknown or "?", 1)
    if "?" in axes or axes.count("T") > 1:
        raise InputError(
            f"The axes of the layer {layer.name} are ambiguous. Name them t, c, y and x, or save "
            "the image from Fiji with its frames and channels set (Image > Properties)."
        )
    return axes


def _stored_layout(path: Path | None) -> Layout | None:
    from napari_iastaple.io.images import open_frames

    # napari opens files that we cannot, and ones whose axes we refuse; the user is then asked.
    with suppress(InputError):
        return open_frames(path)[0].layout if path else None
    return None
