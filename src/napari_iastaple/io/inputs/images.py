"""Arrays and files as the images of a job."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError, OptionError, Remedy
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.files import read_frame
from napari_iastaple.io.annotations.samples import open_samples
from napari_iastaple.io.images.layout import Layout
from napari_iastaple.io.images.sources import (
    open_frames,
    open_images,
    shapes_of,
    unusual_order,
)
from napari_iastaple.io.inputs.forms import (
    Pictures,
    as_array,
    collected,
    is_array,
    is_file,
    is_list,
    is_table,
    repeated,
    type_text,
)
from napari_iastaple.io.names import frame_name, is_bare_frame, loose_name, stem_of
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.grid import grid_of
from napari_iastaple.model.job import ArrayImage, ImageSource

_USUAL_CHANNELS = 4
"""A longer first axis may as well be time or depth."""
_SEVERAL: tuple[int, ...] = ()
"""Stands among the masks' shapes for a crowd that names several images, or a frame."""
_DIMENSIONS = {"time": "T", "channel": "C", "s": "C"} | {axis.lower(): axis for axis in "TCZYX"}


def as_images(
    given: Pictures,
    axes: str | None = None,
    crowd: object = None,
    check: Callable[[list[Shape]], object] = lambda shapes: None,
) -> list[ImageSource]:
    """Every image or frame, each with a name of its own.

    Parameters
    ----------
    given
        An array, a file or folder, or a list or dict of those.
    axes
        The axes of each array or file, such as "CYX".
    crowd
        The annotations as they were given. The shapes of their masks tell where channels lie.
    check
        Called with the images' shapes before their pixels are read, and may refuse them.
    """
    if axes is not None and not isinstance(axes, str):
        raise InputError(f'The axes must be letters, such as "CYX", not {axes!r}.')
    given = collected(given)
    if isinstance(given, Mapping):
        named = [(str(name), each, True) for name, each in given.items()]
    elif is_list(given):
        named = [(f"image_{index}", each, False) for index, each in enumerate(given)]
    else:
        named = [("image", given, False)]
    mask_shapes = set(_mask_shapes(crowd))

    images: list[ImageSource] = []
    for name, each, renamed in named:
        if is_array(each):
            letters = (axes or _named_axes(each) or "").upper()
            sizes = dict(zip(letters, getattr(each, "shape", ()), strict=False))
            if sizes.keys() >= set("ZYX"):
                check([tuple(sizes[axis] for axis in "ZYX")])
            images += _array_frames(each, name, axes, mask_shapes)
        elif is_file(each) and renamed:
            frames = open_frames(limits.as_path(each), axes)
            check(shapes_of(frames))
            names = _frame_names(name, len(frames))
            images += [_in_memory(*pair) for pair in zip(frames, names, strict=True)]
        elif is_file(each):
            path = limits.as_path(each)
            images += open_samples(path, axes) or open_images(path, axes=axes)
        elif hasattr(each, "load") and hasattr(each, "spacing"):
            images.append(each)
        else:
            raise InputError(f"An image must be an array or a file, not {type_text(each)}.")
    if (name := repeated([image.name for image in images])) is not None:
        raise InputError(f"Two images are called {name}. Give a dict with a name for each.")
    check(shapes_of(images))
    return images


def as_further_images(
    images: Sequence[ImageSource], given: Pictures, axes: str | None
) -> list[ImageSource]:
    """Further images as `as_images` takes them. One whose name is taken gains a number."""
    taken = {loose_name(image.name): image for image in images}
    added = as_images(given, axes)
    for index, image in enumerate(added):
        name, stem, copies = image.name, stem_of(image.name), 1
        while (namesake := taken.get(loose_name(image.name))) is not None:
            copies += 1
            image = _in_memory(image, f"{stem} ({copies}){name.removeprefix(stem)}")
            if np.array_equal(image.load(), namesake.load()):
                raise InputError(f"{name} is in the project already.")
        added[index] = image
    if (twice := repeated([image.name for image in added])) is not None:
        raise InputError(f"Two images would be called {twice}. Rename one of them.")
    return added


def _array_frames(
    given: Any, name: str, axes: str | None, mask_shapes: set[tuple[int, ...]]
) -> list[ImageSource]:
    what = "The image" if name == "image" else f"The image {name}"
    pixels: Array = np.asarray(as_array(given, what))
    if pixels.ndim < 2 or not pixels.size:
        raise InputError(f"{what} must have rows and columns, not the shape {pixels.shape}.")
    if axes is None:
        axes = _named_axes(given)
    if axes is None:
        pixels = pixels.squeeze() if pixels.squeeze().ndim >= 2 else pixels
        axes = _guess_axes(pixels.shape, what, mask_shapes)
    axes = axes.upper()
    if not pixels.ndim == len(axes) == len(set(axes) & set("TCZYX")) or not set("YX") <= set(axes):
        raise InputError(
            f"{what} has the shape {pixels.shape}, which the axes {axes!r} do not fit. Give a "
            "letter for each number: Y and X, with Z for depth, T for time and C for channels."
        )
    layout = Layout(axes, pixels.shape).checked(what, None)
    dtype = np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("=")
    images: list[ImageSource] = []
    for at, each in enumerate(_frame_names(name, layout.frames)):
        frame = layout.arrange(pixels[layout.frame_index(at)])
        frame = np.ascontiguousarray(frame[..., 0] if frame.shape[-1] == 1 else frame, dtype)
        # One slice stays a volume if its masks are volumes too.
        thin = "Z" in axes and (1, *layout.shape) in mask_shapes
        volume, order = thin or layout.size("Z") > 1, unusual_order(axes)
        images.append(ArrayImage(each, frame[None] if thin else frame, volume=volume, order=order))
    return images


def _frame_names(name: str, frames: int) -> list[str]:
    return [frame_name(name, at) for at in range(frames)] if frames > 1 else [name]


def _in_memory(image: ImageSource, name: str) -> ArrayImage:
    volume, order = len(image.shape) == 3, getattr(image, "order", None)
    return ArrayImage(name, image.load(), image.spacing, volume, grid_of(image), order)


def _named_axes(given: Any) -> str | None:
    """The axes that an xarray's dimensions spell out."""
    letters = [_DIMENSIONS.get(str(name).lower(), "?") for name in getattr(given, "dims", "?")]
    return None if "?" in letters else "".join(letters)


def _guess_axes(shape: tuple[int, ...], what: str, mask_shapes: set[tuple[int, ...]]) -> str:
    if len(shape) == 2:
        return "YX"
    # Masks with the image's own three axes leave open whether it is a movie or a volume.
    stacked = shape in mask_shapes and shape[-1] not in (3, 4)
    if len(shape) == 3 and not stacked:
        last, first = shape[:2] in mask_shapes, shape[1:] in mask_shapes
        if last == first:
            first = shape[0] <= _USUAL_CHANNELS < min(shape[1:]) and _SEVERAL not in mask_shapes
            last = shape[2] <= limits.CHANNELS and shape[2] < min(shape[:2])
        if last != first:
            return "YXC" if last else "CYX"
    cause = f"{what} has the shape {shape}, which does not tell what its axes are."
    if len(shape) > 3:
        example = "TYXC" if shape[-1] <= _USUAL_CHANNELS else "TCYX"
        raise OptionError(
            cause,
            Remedy("For a movie with channels,", "axes", example),
            Remedy("For a volume with channels,", "axes", example.replace("T", "Z")),
        )
    raise OptionError(
        cause,
        Remedy("For a movie,", "axes", "TYX"),
        Remedy("For a volume,", "axes", "ZYX"),
        Remedy("For channels that come first,", "axes", "CYX"),
    )


def _mask_shapes(crowd: Any) -> Iterator[tuple[int, ...]]:
    """The shape of each worker's mask, as far as it is known without reading a file."""
    if isinstance(crowd, pd.DataFrame):
        crowd = read_frame(crowd) if "image" in crowd else None
    if isinstance(crowd, Crowd):
        if len(crowd.images) > 1 or any(map(is_bare_frame, crowd.images)):
            yield _SEVERAL
        else:
            yield from (task.canvas for task in crowd.tasks if task.canvas and not task.tile)
    elif is_array(crowd):
        shape = tuple(getattr(crowd, "shape", (0,)))
        yield shape if len(shape) <= 2 else shape[1:]
    elif isinstance(crowd, Mapping) or is_list(crowd):
        for each in crowd.values() if isinstance(crowd, Mapping) else crowd:
            if isinstance(each, Mapping) or is_list(each) or is_table(each):
                yield _SEVERAL
            elif hasattr(each, "shape"):
                yield tuple(each.shape)
