"""OME-Zarr images in a local folder, at their finest resolution."""

from pathlib import Path
from typing import Any

import zarr

from napari_iastaple.arrays import Array
from napari_iastaple.errors import InputError
from napari_iastaple.io.pictures.layout import MICROMETRES, Layout

_AXIS_TYPES = {"time": "T", "channel": "C"}


def read_layout(path: Path) -> Layout:
    array, multiscale = _open(path)
    if multiscale is None:
        return Layout("YX".rjust(array.ndim, "Q"), array.shape)
    # Versions before 0.3 have five fixed axes, and 0.3 has bare names.
    axes = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    letters = "".join(_letter(axis) for axis in axes)
    if len(letters) != array.ndim:
        raise InputError(f"{path} names {len(letters)} axes, but its array has {array.ndim}.")
    x = letters.find("X")
    pixel_size = MICROMETRES.get(axes[x].get("unit", ""), 0.0)
    for level in (multiscale, multiscale["datasets"][0]):
        for step in level.get("coordinateTransformations", ()):
            pixel_size *= step["scale"][x] if "scale" in step else 1
    return Layout(letters, array.shape, pixel_size or None)


def read_frame(path: Path, layout: Layout, frame: int) -> Array:
    return layout.arrange(_open(path)[0][layout.frame_index(frame)])


def has_alpha(path: Path) -> bool:
    return False


def _letter(axis: dict[str, Any]) -> str:
    name = axis["name"].upper()
    return _AXIS_TYPES.get(axis.get("type", ""), name if name in tuple("TCZYX") else "Q")


def _open(path: Path) -> tuple[Any, dict[str, Any] | None]:
    """The full-size array and its description, which a bare Zarr array lacks."""
    node: Any = zarr.open(store=zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return node, None
    if "bioformats2raw.layout" in node.attrs.get("ome", node.attrs) and "1" not in node:
        node = node["0"]
    multiscales = node.attrs.get("ome", node.attrs).get("multiscales")
    if not multiscales:
        raise InputError(
            f"{path} is not one OME-Zarr image. For a plate or a collection, give the folder of "
            "one image inside it."
        )
    return node[multiscales[0]["datasets"][0]["path"]], multiscales[0]
