"""OME-Zarr images, and bare Zarr arrays."""

from collections.abc import Iterator
from itertools import count, takewhile
from math import prod
from pathlib import Path
from typing import Any

import zarr

from napari_iastaple.errors import InputError, LimitError, some_of
from napari_iastaple.io import limits
from napari_iastaple.io.images.layout import Layout, PictureFormat, micrometres
from napari_iastaple.model.arrays import Array

_AXIS_TYPES = {"time": "T", "channel": "C"}


def _layouts(path: Path) -> list[Layout]:
    return [_layout(path, *each) for each in _open(path)]


def _layout(path: Path, image: Any, multiscale: dict[str, Any] | None) -> Layout:
    array = next(_arrays(image, multiscale))
    # A chunk is decoded whole, however little of it the array uses.
    if prod(array.chunks) > limits.PIXELS * limits.CHANNELS:
        raise LimitError(f"{path} is stored in chunks that are beyond the limit for one image.")
    tiled = prod(sorted(array.chunks)[-2:]) <= limits.PIXELS
    if multiscale is None:
        return Layout("YX".rjust(array.ndim, "Q"), array.shape, tiled=tiled)
    limits.check_nesting(multiscale, limits.containers_in, path)
    axes, transforms = _axes_and_transforms(multiscale)
    letters = "".join(_letter(axis) for axis in axes)
    if len(letters) != array.ndim:
        raise InputError(f"{path} names {len(letters)} axes, but its array has {array.ndim}.")
    steps = {
        letter: micrometres(_scale(transforms, at), axes[at].get("unit"))
        for at, letter in enumerate(letters)
    }
    return Layout(letters, array.shape, tiled=tiled).calibrated(*map(steps.get, "ZYX"))


def _axes_and_transforms(multiscale: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The axes of the full-size array, and the transforms that lead into their units."""
    transforms = multiscale["datasets"][0].get("coordinateTransformations", [])
    if systems := multiscale.get("coordinateSystems"):
        # From version 0.6, the array's transform names one of several coordinate systems.
        output = transforms[0].get("output") if transforms else None
        name = output.get("name") if isinstance(output, dict) else output
        return next((s for s in systems if s["name"] == name), systems[0])["axes"], transforms
    # Versions before 0.3 have five fixed axes, and 0.3 has bare names.
    axes = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    return axes, transforms + multiscale.get("coordinateTransformations", [])


def _scale(transforms: list[Any], axis: int) -> float:
    return prod(
        step["scale"][axis] if "scale" in step else _scale(step.get("transformations", []), axis)
        for step in transforms
    )


def _values(path: Path, layout: Layout, frame: int) -> Array:
    return next(_arrays(*_open(path)[layout.scene or 0]))[layout.frame_index(frame)]


def _levels(path: Path, layout: Layout) -> list[Any]:
    return list(_arrays(*_open(path)[layout.scene or 0]))


def _arrays(image: Any, multiscale: dict[str, Any] | None) -> Iterator[Any]:
    """From the full size down."""
    if multiscale is None:
        return iter([image])
    return (image[each["path"]] for each in multiscale["datasets"])


def _letter(axis: dict[str, Any]) -> str:
    name = axis["name"].upper()
    return _AXIS_TYPES.get(axis.get("type", ""), name if name in tuple("TCZYX") else "Q")


def _open(path: Path) -> list[tuple[Any, dict[str, Any] | None]]:
    """Each series' group and its description, or else a bare Zarr array."""
    root: Any = zarr.open(store=zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(root, zarr.Array):
        return [(root, None)]
    stated = root.attrs.get("ome", root.attrs)
    names = stated.get("labels", [])
    if len(names) > 1:
        raise InputError(
            f"{path} holds several label images: {some_of(names)}. Give the folder of each one "
            "that you mean."
        )
    if "bioformats2raw.layout" in stated:
        names = list(takewhile(root.__contains__, map(str, count())))
    images = [root[name] for name in names] or [root]
    scales = [each.attrs.get("ome", each.attrs).get("multiscales") for each in images]
    if not all(scales):
        raise InputError(
            f"{path} is not one OME-Zarr image. For a plate or a collection, give the folder of "
            "one image inside it."
        )
    pairs = zip(images, scales, strict=True)
    return [(image, first) for image, (first, *_) in pairs]


ZARR = PictureFormat(
    _layouts, _values, levels=_levels, joined_layouts=lambda path: _layouts(path)[:1]
)
