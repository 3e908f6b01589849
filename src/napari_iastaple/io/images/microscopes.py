"""Microscopes' own files: CZI, ND2 and LIF. Their libraries are the extra `microscopes`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.images.layout import Layout, PictureFormat, micrometres
from napari_iastaple.model.arrays import Array


def _library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        wheels = "\nZeiss offers its reader up to Python 3.13, and not for Windows on ARM."
        raise InputError(
            f"To open {path}, add the readers for microscopes' files. In the folder from which "
            'napari-iastaple was installed, run: pip install ".[microscopes]"'
            + wheels
            * name.startswith("pylibCZIrw")
        ) from error


def _layout(sizes: dict[str, int]) -> Layout:
    return Layout("".join(axis[0] for axis in sizes), tuple(sizes.values()))


def _planes(sizes: dict[str, int], layout: Layout, frame: int) -> Iterator[dict[str, int]]:
    """Where each plane of a frame lies along the leading axes, whose `sizes` are given."""
    ranges = (range(n)[i] for n, i in zip(sizes.values(), layout.frame_index(frame), strict=False))
    return (dict(zip(sizes, place, strict=True)) for place in product(*ranges))


def _czi_ranges(file: Any) -> dict[str, range]:
    box = file.total_bounding_box_no_pyramid
    return {axis: range(*ends) for axis, ends in box.items() if axis not in "YX"}


def _czi_scenes(file: Any) -> list[tuple[int | None, Any]]:
    scenes = sorted(file.scenes_bounding_rectangle_no_pyramid.items())
    return scenes or [(None, file.total_bounding_rectangle_no_pyramid)]


def _czi_layouts(path: Path) -> list[Layout]:
    from defusedxml import ElementTree

    with _library("pylibCZIrw.czi", path).open_czi(str(path)) as file:
        root = ElementTree.fromstring(file.raw_metadata)
        limits.check_nesting(root, iter, path, limits.METADATA_NESTING)
        steps = [
            micrometres(root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"), "m")
            for axis in "ZYX"
        ]
        leading = {axis: len(each) for axis, each in _czi_ranges(file).items()}
        colours = 3 if file.get_channel_pixel_type(0).startswith("Bgr") else 1
        return [
            _layout(leading | {"Y": box.h, "X": box.w, "S": colours}).calibrated(*steps)
            for _, box in _czi_scenes(file)
        ]


def _czi_values(path: Path, layout: Layout, frame: int) -> Array:
    with _library("pylibCZIrw.czi", path).open_czi(str(path)) as file:
        ranges = _czi_ranges(file)
        scene, box = _czi_scenes(file)[layout.scene or 0]
        planes = [
            file.read(box, {axis: ranges[axis][at] for axis, at in place.items()}, scene)
            for place in _planes({axis: len(each) for axis, each in ranges.items()}, layout, frame)
        ]
    return np.stack(planes)[..., ::-1]  # Colours are stored as blue, green, red.


def _nd2_layouts(path: Path) -> list[Layout]:
    with _library("nd2", path).ND2File(path) as file:
        sizes = dict(file.sizes)
        positions = sizes.pop("P", 1)
        limits.check_file_count(positions, path)
        # The library gives 1 where the file has no calibration.
        x, y, z = (micrometres(step, "um") for step in file.voxel_size())
        return [_layout(sizes).calibrated(z, y, None if x == y == 1 else x)] * positions


def _nd2_values(path: Path, layout: Layout, frame: int) -> Array:
    with _library("nd2", path).ND2File(path) as file:
        # One stored frame holds all channels.
        loops = {axis: n for axis, n in file.sizes.items() if axis not in "CYXS"}
        index = dict(zip(filter("P".__ne__, file.sizes), layout.frame_index(frame), strict=True))
        index["P"] = slice(layout.scene or 0, (layout.scene or 0) + 1)
        numbers = np.arange(prod(loops.values())).reshape(tuple(loops.values()))
        chosen = np.ravel(numbers[tuple(index[axis] for axis in loops)])
        return np.stack([file.read_frame(number) for number in chosen])


def _legacy_nd2_layouts(path: Path) -> list[Layout]:
    raise InputError(
        f"{path} is an ND2 file of the old kind, based on JPEG 2000, which is not read. Open it "
        "in Fiji or NIS-Elements, and save it as a TIFF."
    )


def _lif_scenes(
    file: Any, path: Path, joined: bool
) -> list[tuple[Any, dict[str, int], dict[str, int]]]:
    """Each series, or each tile of a tile scan (M): its image, its sizes and its place there."""
    images = [image for image in file.images if not image.is_flim]
    if joined:
        return [(image, dict(image.sizes), {}) for image in images]
    limits.check_file_count(sum(image.sizes.get("M", 1) for image in images), path)
    return [
        (image, {axis: n for axis, n in image.sizes.items() if axis != "M"}, tile)
        for image in images
        for tile in [{"M": at} for at in range(image.sizes.get("M", 0))] or [{}]
    ]


def _lif_layouts(path: Path, joined: bool = False) -> list[Layout]:
    with _library("liffile", path).LifFile(path) as file:
        limits.check_nesting(file.xml_element, iter, path, limits.METADATA_NESTING)
        joined = joined and any("M" in image.sizes for image in file.images)
        return [
            replace(_layout(sizes), joined=joined).calibrated(
                *(_lif_step(image, axis) for axis in (3, 2, 1))
            )
            for image, sizes, _ in _lif_scenes(file, path, joined)
        ]


def _lif_step(image: Any, axis: int) -> float | None:
    """The library's `coords` would make an array as long as the header claims."""
    where = f"Data/Image/ImageDescription/Dimensions/DimensionDescription[@DimID='{axis}']"
    stated = image.xml_element.find(where)
    if stated is None or (steps := int(stated.get("NumberOfElements")) - 1) < 1:
        return None
    return micrometres(abs(float(stated.get("Length"))) / steps, stated.get("Unit"))


def _lif_values(path: Path, layout: Layout, frame: int) -> Array:
    with _library("liffile", path).LifFile(path) as file:
        image, sizes, tile = _lif_scenes(file, path, layout.joined)[layout.scene or 0]
        leading = {a: n for a, n in sizes.items() if a not in image.frames.frame_dims}
        return np.stack([image.frame(**tile, **at) for at in _planes(leading, layout, frame)])


CZI = PictureFormat(_czi_layouts, _czi_values)
ND2 = PictureFormat(_nd2_layouts, _nd2_values)
LEGACY_ND2 = PictureFormat(_legacy_nd2_layouts, _nd2_values)
LIF = PictureFormat(_lif_layouts, _lif_values, joined_layouts=partial(_lif_layouts, joined=True))
