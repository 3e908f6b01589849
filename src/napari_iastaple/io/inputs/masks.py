"""Arrays and files as masks on an image: a worker's, the tissue, or a reference."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy

from napari_iastaple.errors import InputError, size_text
from napari_iastaple.geometry.photographs import is_photograph
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.class_legend import legend_of
from napari_iastaple.io.annotations.mask_values import MaskReader, Paint
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.images.sources import (
    FileImage,
    number_colours,
    open_images,
    open_mask,
    stack_axis,
    stored_order,
)
from napari_iastaple.io.inputs.forms import (
    Pictures,
    as_array,
    by_image,
    is_array,
    is_file,
    is_list,
    is_plane,
)
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.grid import check_grids, grid_of
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.result import ClassImage


def as_tissue(given: Pictures | None, images: Sequence[ImageSource]) -> dict[int, Mask]:
    """Tissue masks by image index, from one for all images, or a list, dict or stack of them."""
    if given is None:
        return {}
    if is_array(given):
        given = as_array(given, "The tissue mask")
        if len(images) == 1 or is_plane(given, images):
            given = [given] * len(images)
    return {
        index: as_mask(each, "The tissue mask", images[index])
        for index, each in by_image(given, images, "The tissue").items()
    }


def as_mask(given: object, what: str, image: ImageSource) -> Mask:
    """The non-zero pixels of an array or a file of an image's size. NaN counts as zero."""
    values = np.ma.filled(as_plane(given, what, image), 0)
    return values if values.dtype == bool else np.nan_to_num(values) != 0


def as_paint(
    given: object,
    what: str,
    masks: MaskReader,
    image: ImageSource | None = None,
    *,
    drawn: bool = False,
) -> Paint:
    """An array or a file as `as_plane` takes it, with what its values mean settled.

    What a worker has `drawn` must not look like a photograph.
    """
    given = _opened(given, what, image)
    values = as_plane(given, what, image)
    if drawn and is_photograph(np.nan_to_num(np.ma.filled(values, 0))):
        raise InputError(f"{what} looks like a photograph, not a mask or label image.")
    if isinstance(given, FileImage):
        return masks.read_file(given, values)
    return masks.read(values, what, _turned(np.asarray(given), image).squeeze)


def as_reference(
    given: object, what: str, options: ReadingOptions, image: ImageSource | None = None
) -> tuple[Array, Mask | None]:
    """The labels of a mask to score against, and where it applies if that is not everywhere."""
    masks = MaskReader(options)
    paint = as_paint(given, what, masks, image)
    masks.check()
    return masks.instances(paint), paint.seen


def as_classes(
    given: object, what: str, options: ReadingOptions, image: ImageSource | None = None
) -> ClassImage:
    """A picture whose values or colours are classes. A table beside a file of ours names them."""
    if isinstance(given, ClassImage):
        return given
    masks = MaskReader(replace(options, mask_kind="classes"))
    paint = as_paint(given, what, masks, image)
    masks.check()
    if is_file(given) and (names := legend_of(limits.as_path(given))):
        return ClassImage(paint.labels, names)
    return paint.as_classes(what)


def as_plane(given: object, what: str, image: ImageSource | None = None) -> Array:
    """A mask or label image with the image's axes, in which each colour is a label.

    Parameters
    ----------
    given
        An array of any kind, or a file. Masked and NaN pixels stay so.
    what
        What to call it at the start of a message.
    image
        The image whose size it must have.
    """
    values = _opened(given, what, image)
    if isinstance(values, FileImage):
        what = f"{what} {values.path}" if str(values.path) not in what else what
        if image is not None and values.shape == image.shape:
            check_grids({image.name: grid_of(image), str(values.path): values.grid}, image.shape)
        values = values.load_labels()
    else:
        values = _turned(values, image)
    wanted = None if image is None else image.shape
    if values.ndim > 2 and values.shape != wanted:
        values = values.squeeze()
    if values.ndim > 2 and values.shape[-1] in (3, 4) and values.shape != wanted:
        values = _colour_labels(values)
    flat = wanted is not None and len(wanted) == 2
    if values.ndim not in ((2,) if flat else (2, 3)):
        raise InputError(f"{what} must be one {'2D ' * flat}mask, but its shape is {values.shape}.")
    if image is not None and values.shape != wanted:
        swapped = " Its axes seem to be swapped." * (values.shape[::-1] == image.shape)
        raise InputError(
            f"{what} is {size_text(values.shape)}, but {image.name} is "
            f"{size_text(image.shape)}.{swapped}"
        )
    return values


def _opened(given: object, what: str, image: ImageSource | None) -> FileImage | Array:
    if is_file(given):
        images = [] if image is None else [image]
        return open_mask(limits.as_path(given), stack_axis(images), like=images)
    return given if isinstance(given, FileImage) else as_array(given, what)


def _turned(values: Array, image: ImageSource | None) -> Array:
    """A mask that is stored as its image was given, with any colours last, in the usual order."""
    if image is None:
        return values
    for each in (values, values.squeeze()):
        if order := stored_order([image], each.shape[: len(image.shape)]):
            return np.moveaxis(
                each, [order.index(a) for a in "ZYX" if a in order], range(len(order))
            )
    return values


def _colour_labels(pixels: Array) -> Array:
    """An RGB or RGBA mask as labels. Black and transparent are 0."""
    colours = np.asarray(pixels[..., :3])
    if pixels.shape[-1] == 4 and not pixels[..., 3].all():
        painted = np.asarray(pixels[..., 3]) > 0
        if not colours[painted].any():
            return painted
        colours = colours * painted[..., None]
    gray = all(np.array_equal(colours[..., 0], colours[..., channel]) for channel in (1, 2))
    return colours[..., 0] if gray else number_colours(colours)


def label_frames(given: Pictures, axes: str | None = None) -> Iterator[Labels]:
    """The frames of a label movie, one at a time, with the values that they have."""
    frames: Iterable[Any]
    if is_file(given):
        frames = open_images(limits.as_path(given), axes=axes, masks=True, stack="T")
    elif (
        is_list(given) or isinstance(given, Iterator) or len(getattr(given, "shape", ())) in (3, 4)
    ):
        frames = cast(Iterable[Any], given)
    else:
        raise InputError("A label movie must have time as its first axis, and then YX or ZYX.")
    first = None
    for number, each in enumerate(frames):
        what = f"Frame {number}"
        frame = as_array(each, what) if is_array(each) else as_plane(each, what)
        first = first or frame.shape
        if frame.ndim not in (2, 3) or not frame.size or frame.shape != first:
            raise InputError(f"{what} has the shape {frame.shape}, and frame 0 has {first}.")
        with np.errstate(invalid="ignore"):
            labels = frame.astype(np.int32)
        binary = np.array_equal(labels > 0, labels == labels.max())
        if (
            labels.min() < 0
            or (labels != frame).any()
            or (binary and scipy.ndimage.label(labels)[1] > 2)
        ):
            raise InputError(f"{what} is no label image: each cell needs its own whole number.")
        yield labels
