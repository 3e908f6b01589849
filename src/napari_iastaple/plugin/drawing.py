"""Outlines as the data of napari layers.

A Shapes layer takes most of a minute for a large crowd, so outlines become vectors or a raster.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from napari_iastaple.geometry.trace import as_polygons
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.crowd import Box, Outline
from napari_iastaple.runtime.parallel import kernel

_FINE_PIXELS = 1_200_000


def outline_vectors(outlines: Sequence[Outline], ndim: int = 2) -> tuple[Array, Array]:
    """Every edge as napari's (n, 2, ndim) start and step, and the index of its outline."""
    parts_of = [[each] if each.runs is None else as_polygons([each]) for each in outlines]
    rings_of = [[ring for part in parts for ring in part.rings] for parts in parts_of]
    rings = [ring for own in rings_of for ring in own]
    if not rings:
        return np.zeros((0, 2, ndim), np.float32), np.zeros(0, np.intp)
    sizes = np.array([len(ring) for ring in rings])
    owners = np.repeat(np.arange(len(outlines)), [len(own) for own in rings_of])
    starts = np.concatenate(rings)[:, ::-1].astype(np.float32) - 0.5
    slices = [part.z or 0 for parts in parts_of for part in parts for _ in part.rings]
    starts = np.c_[np.repeat(slices, sizes).astype(np.float32), starts][:, -ndim:]
    ends = np.cumsum(sizes)
    following = np.arange(1, len(starts) + 1)
    following[ends - 1] = ends - sizes
    return np.stack([starts, starts[following] - starts], axis=1), np.repeat(owners, sizes)


def segments(path: Array) -> Array:
    """A path as napari's vectors of start and step."""
    return np.stack([path[:-1], np.diff(path, axis=0)], axis=1)


def box_outline(box: Box, inset: float = 0) -> Outline:
    """The outline that runs `inset` pixels inside a box."""
    left, top = box[0] + inset, box[1] + inset
    right, bottom = box[0] + box[2] - inset, box[1] + box[3] - inset
    return Outline(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))


def outline_raster(outlines: Sequence[Outline], shape: Shape) -> tuple[Array, float]:
    """A uint8 picture, brighter where outlines coincide, and the width of its pixels.

    On a small image the picture is finer than the image, so that the lines do not hide it.
    """
    zoom = int(np.clip(np.sqrt(_FINE_PIXELS / prod(shape)), 1, 4))
    vectors, _ = outline_vectors(outlines, 3)
    picture = np.zeros((*shape[:-2], shape[-2] * zoom, shape[-1] * zoom), np.uint8)
    slices = vectors[:, 0, 0].astype(np.int64) * (len(shape) == 3)
    vectors[:, 0] += 0.5
    planes = picture.reshape(-1, *picture.shape[-2:])
    _draw_lines(vectors[..., 1:] * np.float32(zoom), slices, planes)
    return picture, 1 / zoom


@kernel
def _draw_lines(vectors: Array, slices: Array, planes: Array) -> None:
    depth, height, width = planes.shape
    for edge in range(len(vectors)):
        if not 0 <= slices[edge] < depth:
            continue
        picture = planes[slices[edge]]
        down, across = vectors[edge, 1, 0], vectors[edge, 1, 1]
        # The cap keeps a wild vertex from costing more than a line across the picture.
        steps = int(min(max(abs(down), abs(across)), 4.0 * (height + width))) + 1
        for step in range(steps):
            row = vectors[edge, 0, 0] + down * step / steps
            column = vectors[edge, 0, 1] + across * step / steps
            if 0 <= row < height and 0 <= column < width:
                brightness = picture[int(row), int(column)]
                picture[int(row), int(column)] = brightness + (256 - brightness) // 2


def walls_as_labels(cells: Array) -> Array:
    """Each pixel beside a cell takes a neighbour's id, and all others are 0."""
    around = np.pad(cells, 1, mode="edge")
    beside = np.maximum(around[:-2, 1:-1], around[2:, 1:-1])
    np.maximum(beside, around[1:-1, :-2], out=beside)
    np.maximum(beside, around[1:-1, 2:], out=beside)
    beside *= beside != cells
    return beside
