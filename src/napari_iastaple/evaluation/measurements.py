"""The size, shape, neighbours and intensities of cells; see docs/results.md."""

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.filtering import at_edge
from napari_iastaple.evaluation.reference import Segmentation, is_skeleton
from napari_iastaple.geometry.labels import Geometry, measure, neighbours, overlaps, unique_pairs
from napari_iastaple.geometry.sizes import Contours, Extents
from napari_iastaple.geometry.slices import volume_neighbours
from napari_iastaple.geometry.solids import volumes_and_surfaces
from napari_iastaple.model.arrays import Array, Labels, Shape, Spacing, as_slices
from napari_iastaple.model.parameters import TARGET_KINDS, Target

Columns = dict[str, Array | list[str]]

_ROUND = 1.001
"""A cell that is less elongated than this has no long axis."""


def measure_cells(
    cells: Labels,
    pixels: Array | None = None,
    spacing: Spacing | None = None,
    target: Target | None = None,
) -> pd.DataFrame:
    """A row for each cell, in rising order of id.

    Parameters
    ----------
    cells
        A label image or volume, with one-pixel walls of 0 or none.
    pixels
        The image, with its channels last. Without it there are no columns of intensity.
    spacing
        A pixel's size along each axis. Without it the columns in micrometres are empty.
    target
        Whether these are packed "cells" or separate objects. By default the labels tell.
    """
    columns = _volume_columns if cells.ndim == 3 else _image_columns
    return pd.DataFrame(columns(cells, pixels, spacing, target))


def _image_columns(
    cells: Labels, pixels: Array | None, spacing: Spacing | None, target: Target | None
) -> Columns:
    extents = Extents(cells, rim=has_rim(cells, target))
    contours = extents.contours()
    columns: Columns = {
        "cell": extents.ids,
        **_size(extents, contours, spacing),
        **_place(extents.own, cells.shape, spacing, *neighbours(extents.labels)[:2]),
    }
    perimeter = columns["perimeter_um" if spacing else "perimeter_px"]
    columns |= _shape(extents, np.asarray(perimeter), spacing or (1.0, 1.0))
    if pixels is not None:
        columns |= _intensities(extents, contours, pixels)
    return columns


def has_rim(cells: Labels, target: Target | None) -> bool:
    """Only packed cells have walls. Without a target, the fullest slice tells."""
    if target is not None:
        return TARGET_KINDS[target].packed
    slices = as_slices(cells)
    layout = Segmentation(slices[np.count_nonzero(slices, axis=(1, 2)).argmax()])
    return bool(layout.packed and is_skeleton(layout.walls))


def _volume_columns(
    cells: Labels, pixels: Array | None, spacing: Spacing | None, target: Target | None
) -> Columns:
    shapes, rim = measure(cells), has_rim(cells, target)
    spacings = [(1.0, 1.0, 1.0), *filter(None, [spacing])]
    volume, surfaces = volumes_and_surfaces(cells, shapes.ids, spacings, rim=rim)
    pairs = [volume_neighbours(cells)[:2]]
    if not rim:
        pairs += [overlaps(cells[:-2] * (cells[1:-1] == 0), cells[2:])[:2]]
    lower, higher = np.sort(np.concatenate(pairs, axis=1), axis=0)
    touching = (lower > 0) & (lower != higher)
    ball = np.cbrt(36 * np.pi * (volume * np.prod(spacings[-1])) ** 2)
    columns: Columns = {
        "cell": shapes.ids,
        "volume_px": volume.round(3),
        "volume_um3": significant(volume * np.prod(spacing or np.nan)),
        "surface_px": surfaces[:, 0].round(2),
        "surface_um2": significant(surfaces[:, -1] * (1 if spacing else np.nan)),
        **_place(
            shapes, cells.shape, spacing, *unique_pairs(lower[touching], higher[touching])[:2]
        ),
        "sphericity": (ball / surfaces[:, -1]).clip(max=1).round(4),
    }
    if pixels is not None:
        for channel, values in enumerate(_mean_intensities(cells, shapes.ids, pixels)):
            columns[f"intensity_ch{channel}"] = values
    return columns


def _size(extents: Extents, contours: Contours, spacing: Spacing | None) -> Columns:
    height, width = spacing or (np.nan, np.nan)
    perimeter = extents.perimeter(contours)
    scaled = perimeter * width
    if spacing and height != width:
        scaled = extents.perimeter(contours, spacing)
    return {
        "area_px": extents.area,
        "area_um2": significant(extents.area * height * width),
        "perimeter_px": perimeter.round(2),
        "perimeter_um": significant(scaled),
    }


def _place(
    cells: Geometry, shape: Shape, spacing: Spacing | None, lower: Array, higher: Array
) -> Columns:
    """Where each cell lies, and beside which others. `lower` and `higher` are pairs of those."""
    centres = cells.centroid + 0.5
    scaled = significant(centres * (spacing or np.nan))
    axes = list(enumerate("xyz"[: len(shape)], 1))
    own, others = np.r_[lower, higher], np.r_[higher, lower]
    counts = np.bincount(np.searchsorted(cells.ids, own), minlength=len(cells.ids))
    names = others[np.lexsort((others, own))].astype(str).tolist()
    spans = zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True)
    return {
        **{f"{axis}_px": centres[:, -at].round(2) for at, axis in axes},
        **{f"{axis}_um": scaled[:, -at] for at, axis in axes},
        "neighbours": counts,
        "neighbour_ids": [" ".join(names[end - count : end]) for end, count in spans],
        "at_edge": at_edge(cells, shape),
        "pixels": cells.area,
    }


def _shape(extents: Extents, perimeter: Array, spacing: Spacing) -> Columns:
    covariance = extents.covariance() * np.outer(spacing, spacing)
    variances = np.linalg.eigvalsh(covariance)
    elongation = np.sqrt(variances[:, -1] / variances[:, 0])
    # Rows run downwards, and angles are anticlockwise as seen on the screen.
    doubled = np.arctan2(-2 * covariance[:, 0, 1], covariance[:, 1, 1] - covariance[:, 0, 0])
    orientation = (np.degrees(doubled / 2).round(2) % 180).round(2)
    return {
        "elongation": elongation.round(4),
        "orientation_deg": np.where(elongation < _ROUND, np.nan, orientation),
        "shape_index": (perimeter / np.sqrt(extents.area * np.prod(spacing))).round(4),
    }


def _intensities(extents: Extents, contours: Contours, pixels: Array) -> Columns:
    labels, count = extents.labels, len(extents.ids)
    inside = _mean_intensities(labels, extents.ids, pixels)
    # A contour passes a pixel of a sloping wall twice, and the pixel counts once.
    beside = np.repeat(contours.cells, np.diff(contours.ends, prepend=0))
    passed = np.sort((beside * labels.size + contours.pixels)[contours.pixels >= 0])
    beside, along = np.divmod(passed[np.diff(passed, prepend=-1) > 0], labels.size)
    columns: Columns = {}
    for channel, values in enumerate(pixels.reshape(labels.size, -1).T):
        columns[f"intensity_ch{channel}"] = inside[channel]
        columns[f"wall_intensity_ch{channel}"] = means(beside, values[along], count)
    return columns


def _mean_intensities(cells: Labels, ids: Array, pixels: Array) -> list[Array]:
    """For each channel, the mean within each cell."""
    inside = cells != 0
    owners = np.searchsorted(ids, cells[inside])
    channels = np.moveaxis(pixels.reshape(*cells.shape, -1), -1, 0)
    return [means(owners, values[inside], len(ids)) for values in channels]


def means(owners: Array, values: Array, count: int) -> Array:
    """Of the values that are numbers, and NaN for a cell that has none."""
    known = np.isfinite(values)
    sums = np.bincount(owners, np.where(known, values, 0), count)
    with np.errstate(invalid="ignore"):
        return significant(sums / np.bincount(owners, known, count))


def significant(values: Array) -> Array:
    """Six digits, whether a pixel is a nanometre or a millimetre wide."""
    return np.char.mod("%.6g", values).astype(float)
