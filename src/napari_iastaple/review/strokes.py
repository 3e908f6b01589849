"""From the track of the mouse to pixels. A path is (n, 2) rows and columns, centres on integers."""

from itertools import groupby

import numpy as np

from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Window
from napari_iastaple.model.windows import corner

HEADING_REACH = 6
"""A line's direction at its end is taken over this many pixels."""


def trace(path: Array, shape: Shape) -> Array:
    """The pixels under a path, in order and 8-connected. Those outside the image are left out."""
    path = np.asarray(path, float)
    steps = np.abs(np.diff(path, axis=0)).max(axis=1, initial=0)
    walked = np.concatenate([[0], np.cumsum(steps)])
    stations = np.linspace(0, walked[-1], int(walked[-1] * 1.001) + 2)
    pixels = np.floor(
        np.column_stack([np.interp(stations, walked, axis) for axis in path.T]) + 0.5
    ).astype(int)
    pixels = pixels[np.concatenate([[True], np.diff(pixels, axis=0).any(axis=1)])]
    return pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)]


def cells_along(cells: Labels, pixels: Array) -> list[int]:
    """The cells that a traced path enters, in order."""
    under = cells[tuple(pixels.T)]
    return [cell for cell, _ in groupby(under[under != 0].tolist())]


def wall_to_wall(cells: Labels, pixels: Array) -> Array:
    """Make a traced line end on walls, as the hand that drew it meant to.

    An end that stops short is carried on to the wall. One that overshoots into another cell is cut
    back.
    """
    under = cells[tuple(pixels.T)]
    if len(pixels) < 3:
        return pixels
    inside = bool((under == under[0]).all())
    ends = []
    for line, labels in ((pixels, under), (pixels[::-1], under[::-1])):
        depth = int(np.argmax(labels != labels[0])) if labels[0] else 0
        onward = _onward(cells, line) if labels[0] else line[:0]
        short = inside or len(onward) < depth
        ends.append((onward, 0) if short else (line[:0], depth))
    (head, first), (tail, last) = ends
    return np.concatenate([head[::-1], pixels[first : len(pixels) - last], tail])


def as_mask(pixels: Array, window: Window) -> Mask:
    mask = np.zeros([side.stop - side.start for side in window], np.bool_)
    mask[tuple((pixels - corner(window)).T)] = True
    return mask


def _onward(cells: Labels, line: Array) -> Array:
    """The pixels straight on from a line's first, up to the edge of the cell that it lies in."""
    heading = line[0] - line[min(HEADING_REACH, len(line) - 1)]
    if not heading.any():
        return line[:0]
    far = line[0] + heading / np.abs(heading).max() * max(cells.shape)
    ray = trace(np.array([line[0], far]), cells.shape)
    outside = cells[tuple(ray.T)] != cells[tuple(line[0])]
    return ray[1 : np.argmax(outside) if outside.any() else None]
