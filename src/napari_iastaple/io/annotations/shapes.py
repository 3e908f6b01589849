"""Ellipses, rectangles and curves as (n, 2) points (x, y).

Angles are in degrees, and turn clockwise on the screen, where y points down.
"""

from math import comb

import numpy as np
from numpy.typing import ArrayLike

from napari_iastaple.model.arrays import Array

# The number of points does not grow with a shape's size, so no file can ask for millions.
_POINTS_ON_ELLIPSE = 96
_POINTS_ON_SEGMENT = 16


def ellipse(centre: ArrayLike, radii: ArrayLike, angle: float = 0) -> Array:
    """An ellipse with `radii` along x and y, turned about its centre."""
    turns = np.linspace(0, 2 * np.pi, _POINTS_ON_ELLIPSE, endpoint=False)
    return _placed(_on_circle(turns) * np.asarray(radii, float), centre, angle)


def ellipse_in_box(corners: Array) -> Array:
    """The ellipse that fills a box, which may be turned, given its four corners in order."""
    first, second, _, last = corners
    unit = ellipse((0, 0), (0.5, 0.5))
    points: Array = corners.mean(axis=0) + unit @ [second - first, last - first]
    return points


def rectangle(
    corner: ArrayLike, size: ArrayLike, angle: float = 0, corner_radius: float = 0
) -> Array:
    """A rectangle of `size` (width, height) from its first corner, turned about its centre."""
    half = np.asarray(size, float) / 2
    centre, half = half + corner, np.abs(half)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    if corner_radius <= 0:
        return _placed(corners * half, centre, angle)
    radii = np.minimum(corner_radius, half)
    turns = (np.arange(2, 6)[:, None] + np.linspace(0, 1, _POINTS_ON_SEGMENT)) * np.pi / 2
    arcs = (corners * (half - radii))[:, None] + _on_circle(turns) * radii
    return _placed(arcs.reshape(-1, 2), centre, angle)


def rotated(points: ArrayLike, angle: float, about: ArrayLike = (0, 0)) -> Array:
    cos, sin = _on_circle(np.radians(angle))
    pivot = np.asarray(about, float)
    turned: Array = (np.asarray(points, float) - pivot) @ [[cos, sin], [-sin, cos]] + pivot
    return turned


def spline(nodes: Array, *, closed: bool) -> Array:
    """A cubic spline through the nodes, spaced by the root of their distance as in ImageJ."""
    from scipy.interpolate import CubicSpline

    nodes = np.concatenate([nodes, nodes[:1]]) if closed else nodes
    steps = np.sqrt(np.hypot(*np.diff(nodes, axis=0).T)).clip(min=1e-3)
    along = np.append(0, np.cumsum(steps))
    curve = CubicSpline(along, nodes, bc_type="periodic" if closed else "natural")
    return np.asarray(curve(np.linspace(0, along[-1], max(100, 4 * len(nodes)), not closed)))


def bezier(points: ArrayLike, degree: int) -> Array:
    """Bézier curves, given as start, controls, end, controls, end and so on.

    A curve has `degree` - 1 controls. If the last end is left out, it returns to its start.
    """
    nodes = np.asarray(points, float).reshape(-1, 2)
    if len(nodes) % degree == 0:
        nodes = np.concatenate([nodes, nodes[:1]])
    if len(nodes) % degree != 1:
        raise ValueError("a curve lacks a control point")
    k = np.arange(degree + 1)
    t = np.linspace(0, 1, _POINTS_ON_SEGMENT, endpoint=False)[:, None]
    weights = [comb(degree, each) for each in k] * t**k * (1 - t) ** (degree - k)
    segments = nodes[np.arange(0, len(nodes) - 1, degree)[:, None] + k]
    return np.concatenate([(weights @ segments).reshape(-1, 2), nodes[-1:]])


def _on_circle(turns: Array) -> Array:
    return np.stack([np.cos(turns), np.sin(turns)], axis=-1)


def _placed(points: Array, centre: ArrayLike, angle: float) -> Array:
    placed: Array = rotated(points, angle) + np.asarray(centre, float)
    return placed
