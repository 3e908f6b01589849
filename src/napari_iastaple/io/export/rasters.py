"""TIFF files for Fiji, EpiCure and Tissue Analyzer."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_iastaple.arrays import Array, Labels
from napari_iastaple.geometry.labels import components, part_cells, wall_pixels
from napari_iastaple.io.export.finished import Finished

_FASTEST = {"level": 1}
_LARGEST_POCKET = 4


def _label_type(highest: int) -> np.dtype[Any]:
    return np.dtype(np.uint16 if highest < 2**16 else np.uint32)


def write_plane(path: Path, plane: Array, pixel_size: float | None) -> None:
    _write_planes(path, [plane], plane.shape, plane.dtype, pixel_size)


def _write_planes(
    path: Path,
    planes: Iterable[Array],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    pixel_size: float | None,
) -> None:
    """Write a (height, width) image or a (frames, height, width) movie, a plane at a time.

    tifffile's ImageJ mode refuses 32-bit integers, which Fiji opens, so the header is made here.
    """
    frames = shape[0] if len(shape) == 3 else 1
    header = tifffile.imagej_description(shape, "TYX"[-len(shape) :])
    header += "unit=um\n" if pixel_size else ""
    # Probabilities shrink little, and compressing them costs more than a whole STAPLE run.
    packed = dtype.kind != "f"
    with tifffile.TiffWriter(path, bigtiff=prod(shape) * dtype.itemsize > 2**32 - 2**25) as file:
        for frame, plane in zip(range(frames), planes, strict=True):
            file.write(
                plane.astype(dtype, copy=False),
                photometric="minisblack",
                compression="zlib" if packed else None,
                compressionargs=_FASTEST if packed else None,
                resolution=(1 / pixel_size,) * 2 if pixel_size else None,
                resolutionunit="NONE",
                description=None if frame else header,
                metadata=None,
            )


def write_labels(path: Path, cells: Labels, pixel_size: float | None) -> None:
    """16 bits where the ids fit, and otherwise 32."""
    _write_planes(path, [cells], cells.shape, _label_type(int(cells.max(initial=0))), pixel_size)


def write_label_tiff(path: Path, images: Sequence[Finished]) -> None:
    """One image, or the frames of a movie as a stack. A frame that is missing stays empty."""
    first = images[0]
    if first.frame is None:
        write_labels(path, first.cells(), first.pixel_size)
        return
    kind = _label_type(max(int(image.cells().max(initial=0)) for image in images))
    by_frame = {image.frame: image for image in images}
    planes = (
        by_frame[frame].cells() if frame in by_frame else np.zeros(first.shape, kind)
        for frame in range(first.frames)
    )
    _write_planes(path, planes, (first.frames, *first.shape), kind, first.pixel_size)


def write_tissue_analyzer(path: Path, images: Sequence[Finished]) -> None:
    """One-pixel walls at 255 around 4-connected cells."""
    (image,) = images
    cells = part_cells(image.cells())
    walls = wall_pixels(cells)
    # Tissue Analyzer would count a few pixels left inside a junction as a cell.
    pockets = components((cells == 0) & ~walls)
    walls |= (np.bincount(pockets.ravel()) <= _LARGEST_POCKET)[pockets] & (pockets > 0)
    write_plane(path, walls.astype(np.uint8) * 255, image.pixel_size)
