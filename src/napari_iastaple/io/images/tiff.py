"""TIFF files: plain, from ImageJ, and OME."""

import re
import weakref
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from napari_iastaple.io import limits
from napari_iastaple.io.images.layout import Layout, PictureFormat, micrometres
from napari_iastaple.model.arrays import Array

# Programs fill in a printing resolution, such as 72 or 600 dpi, when they know no pixel size.
_COARSEST_MICROSCOPE_PIXEL = 20.0
_RESOLUTION_UNITS = {2: 25_400.0, 3: 1e4, 4: 1e3, 5: 1.0}
_APERIO_PIXEL = re.compile(r"\|\s*MPP\s*=([^|]*)")
_COMPANION = re.compile(r"(label|macro|overview|thumbnail)([ _]image)?", re.IGNORECASE)


def _scenes(file: tifffile.TiffFile) -> list[Any]:
    """The series that are images of their own."""
    first, *others = file.series
    if others and first.kind == "ome":
        # Each file of a set describes the series of all.
        return [s for s in file.series if any(getattr(p, "parent", None) is file for p in s)]
    # Aperio stores the slide first, and after it only smaller copies, the label and the overview.
    if file.is_svs or first.kind not in ("shaped", "generic") or _is_saved_in_parts(file):
        return [first]
    return [first, *(each for each in others if not each.keyframe.is_reduced)]


def _is_saved_in_parts(file: tifffile.TiffFile) -> bool:
    """Whether each plane of a stack was appended as a series of its own."""
    shapes = {each.shape for each in file.series}
    return not (file.is_ome or file.is_svs) and len(file.series) > len(shapes) == 1


def _layouts(path: Path) -> list[Layout]:
    with tifffile.TiffFile(path) as file:
        images = _ome_images(file.ome_metadata or "", path)
        if len(images) != len(file.series):
            named = {image.get("Name"): image for image in reversed(images)}
            images = [named.get(each.name) for each in file.series]
        described = dict(zip(map(id, file.series), images, strict=True))
        return [_layout(file, each, described[id(each)]) for each in _scenes(file)]


def _joined_layouts(path: Path) -> list[Layout]:
    """All series along a first axis if they are of one shape, and else the first alone."""
    first = _layouts(path)[0]
    with tifffile.TiffFile(path) as file:
        shapes = [each.shape for each in file.series]
    if shapes[:2] != [first.sizes] * 2:
        return [first]
    axes, sizes = f"Q{first.axes}", (len(shapes), *first.sizes)
    return [replace(first, axes=axes, sizes=sizes, tiled=False, joined=True)]


def _layout(file: tifffile.TiffFile, series: Any, ome_image: Any) -> Layout:
    first, axes, sizes = series.keyframe, series.axes, series.shape
    if _is_one_page_of_many(file):
        axes, sizes = first.axes, first.shape
    elif _is_saved_in_parts(file):
        axes, sizes = f"Q{axes}", (len(file.series), *sizes)
    elif series.kind == "shaped" and '"axes"' not in (first.shaped_description or ""):
        # tifffile stores any three or four planes as colours unless it is told their axes.
        axes = {"SYX": "QYX"}.get(axes, axes)
        if len(sizes) == 3 and sizes[2] <= 4 < min(sizes[:2]):
            axes = "YXS"
    # ImageJ's and OME's own readers ignore the tag.
    turned = first.tags.valueof("Orientation") in range(2, 9)
    disputed = turned and not (file.is_imagej or file.is_ome)
    tiled = first.is_tiled and sizes == series.shape and prod(first.tile) <= limits.PIXELS
    layout = Layout(
        axes,
        tuple(sizes),
        orientation_tag="disputed" if disputed else None,
        tiled=tiled,
        companion=first.is_reduced or bool(_COMPANION.fullmatch(series.name or "")),
    )
    pixels: Any = {} if ome_image is None else next(ome_image.iterfind("{*}Pixels"), {})
    stated = [
        micrometres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "ZYX"
    ]
    return layout.calibrated(*(stated if any(stated) else _tag_spacing(file, first)))


def _values(path: Path, layout: Layout, frame: int) -> Array:
    with tifffile.TiffFile(path) as file:
        if _is_one_page_of_many(file):
            return file.pages.first.asarray()
        series, index = _scenes(file)[layout.scene or 0], layout.frame_index(frame)
        if layout.joined or _is_saved_in_parts(file):
            chosen = np.arange(layout.sizes[0])[index[0]]
            values = np.stack([file.series[each].asarray() for each in chosen])
            values = values[(slice(None), *index[1:])]
        elif layout.frames == 1:
            values = series.asarray()
        elif series.dataoffset is not None:
            stored = np.dtype(series.dtype).newbyteorder(file.byteorder)
            values = np.array(np.memmap(path, stored, "r", series.dataoffset, layout.sizes)[index])
        else:
            values = _read_pages(series, layout.sizes, index)
        return values


def _levels(path: Path, layout: Layout) -> list[Any]:
    import zarr  # It is slow to load, and only slides need it.

    with tifffile.TiffFile(path) as file:
        series = _scenes(file)[layout.scene or 0]
        stores = [series.aszarr(level=at) for at in range(len(series.levels))]
        levels = [zarr.open(store, mode="r") for store in stores]
    for level, store in zip(levels, stores, strict=True):
        # A store opens the file again to read, and the viewer reads for as long as it has a level.
        weakref.finalize(level, store.close)
    return levels


def _has_alpha(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        return first.photometric == tifffile.PHOTOMETRIC.RGB and tuple(first.extrasamples) in (
            (tifffile.EXTRASAMPLE.ASSOCALPHA,),
            (tifffile.EXTRASAMPLE.UNASSALPHA,),
        )


def _read_pages(series: Any, sizes: tuple[int, ...], index: tuple[slice, ...]) -> Array:
    """Decode only the pages that `index` touches."""
    page_size = series.keyframe.size
    split = next(i for i in range(len(sizes)) if prod(sizes[i:]) == page_size)
    pages = np.arange(prod(sizes[:split])).reshape(sizes[:split])[index[:split]]
    values: Array = series.parent.asarray(key=np.ravel(pages).tolist(), series=series)
    return values.reshape(-1, *sizes[split:])[(slice(None), *index[split:])]


def _is_one_page_of_many(file: tifffile.TiffFile) -> bool:
    """Whether this is a single frame that was saved with the header of its whole stack."""
    series, first = file.series[0], file.pages.first
    if series.size == first.size or file.pages.is_multipage:
        return False
    if file.is_ome:
        return sum(page is not None for page in series.pages) == 1
    # ImageJ's largest stacks also have one page, but the other planes follow it.
    return not first.is_contiguous or file.filehandle.size < series.nbytes


def _ome_images(xml: str, path: Path) -> list[Any]:
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return []
    limits.check_nesting(root, iter, path, limits.METADATA_NESTING)
    return list(root.iterfind(".//{*}Image"))


def _tag_spacing(file: tifffile.TiffFile, first: Any) -> list[float | None]:
    """Along Z, Y and X."""
    aperio = _APERIO_PIXEL.search(first.description)
    if aperio and (size := micrometres(aperio[1].replace(",", "."), "um")):
        return [None, size, size]
    imagej = file.imagej_metadata or {}
    width, height = (1 / per_unit if per_unit > 0 else 0 for per_unit in first.resolution)
    if "YResolution" not in first.tags:
        height = width
    if micrometres(1, unit := imagej.get("unit")):
        return [
            micrometres(imagej.get("spacing", 1), imagej.get("zunit", unit)),
            micrometres(height, imagej.get("yunit", unit)),
            micrometres(width, unit),
        ]
    sizes = [_RESOLUTION_UNITS.get(first.resolutionunit, 0) * side for side in (height, width)]
    return [None, *(size if size < _COARSEST_MICROSCOPE_PIXEL else None for size in sizes)]


TIFF = PictureFormat(_layouts, _values, _has_alpha, levels=_levels, joined_layouts=_joined_layouts)
