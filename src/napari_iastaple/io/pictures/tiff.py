"""TIFF files, with the axes and pixel size that ImageJ and OME record."""

import re
from math import prod
from pathlib import Path

import numpy as np
import tifffile

from napari_iastaple.arrays import Array
from napari_iastaple.io.pictures.layout import MICROMETRES, Layout

# Programs fill in a printing resolution, such as 72 or 600 dpi, when they know no pixel size.
_COARSEST_MICROSCOPE_PIXEL = 20.0
_RESOLUTION_UNITS = {2: 25_400.0, 3: 1e4, 4: 1e3, 5: 1.0}


def read_layout(path: Path) -> Layout:
    with tifffile.TiffFile(path) as file:
        series, first = file.series[0], file.pages.first
        axes, sizes = series.axes, series.shape
        if _is_one_page_of_many(file):
            axes, sizes = first.axes, first.shape
        elif len(file.series) > 1 and file.series[1].shape == sizes:
            axes, sizes = f"Q{axes}", (len(file.series), *sizes)
        elif series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0]:
            # tifffile stores any three or four planes as colours unless it is told their axes.
            axes = {"SYX": "QYX"}.get(axes, axes)
            if len(sizes) == 3 and sizes[2] <= 4 < min(sizes[:2]):
                axes = "YXS"
        return Layout(axes, tuple(sizes), _pixel_size(file))


def read_frame(path: Path, layout: Layout, frame: int) -> Array:
    with tifffile.TiffFile(path) as file:
        series, first = file.series[0], file.pages.first
        if _is_one_page_of_many(file):
            return layout.arrange(first.asarray())
        index = layout.frame_index(frame)
        if series.size != prod(layout.sizes):
            # Each plane was saved as a series of its own.
            chosen = np.arange(layout.sizes[0])[index[0]]
            values = np.stack([file.series[each].asarray() for each in chosen])
            values = values[(slice(None), *index[1:])]
        elif layout.frames == 1:
            values = series.asarray()
        elif series.dataoffset is not None:
            stored = np.dtype(series.dtype).newbyteorder(file.byteorder)
            values = np.array(np.memmap(path, stored, "r", series.dataoffset, layout.sizes)[index])
        else:
            values = _read_pages(file, layout.sizes, index)
        return layout.arrange(values)


def has_alpha(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        return first.photometric == tifffile.PHOTOMETRIC.RGB and tuple(first.extrasamples) in (
            (tifffile.EXTRASAMPLE.ASSOCALPHA,),
            (tifffile.EXTRASAMPLE.UNASSALPHA,),
        )


def _read_pages(file: tifffile.TiffFile, sizes: tuple[int, ...], index: tuple[slice, ...]) -> Array:
    """Decode only the pages that `index` touches."""
    page_size = file.series[0].keyframe.size
    split = next(i for i in range(len(sizes)) if prod(sizes[i:]) == page_size)
    pages = np.arange(prod(sizes[:split])).reshape(sizes[:split])[index[:split]]
    values = file.asarray(key=np.ravel(pages).tolist(), series=0)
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


def _pixel_size(file: tifffile.TiffFile) -> float | None:
    if stated := re.search(r'PhysicalSizeX="([\d.eE+-]+)"', file.ome_metadata or ""):
        unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', file.ome_metadata or "")
        return float(stated[1]) * MICROMETRES.get(unit[1].lower() if unit else "um", 0) or None
    first = file.pages.first
    per_unit = first.resolution[0]
    if not per_unit > 0:
        return None
    imagej_unit = str((file.imagej_metadata or {}).get("unit", "")).lower()
    if imagej_unit in MICROMETRES:
        return MICROMETRES[imagej_unit] / per_unit
    size = _RESOLUTION_UNITS.get(first.resolutionunit, 0) / per_unit
    return size if 0 < size < _COARSEST_MICROSCOPE_PIXEL else None
