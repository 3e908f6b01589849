"""The ways in which a person's polygon differs from the cell that they meant."""

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Tile


def click_around(
    shape: Polygon, *, tremor: float, inset: float, patience: float, rng: np.random.Generator
) -> Array:
    """Vertices near the shape's corners. More `patience` gives more of them."""
    size = np.sqrt(shape.area)
    shrunk = _largest(shape.buffer(-min(inset, size / 6), join_style="mitre")) or shape
    points = shapely.get_coordinates(shapely.simplify(shrunk, size / patience).exterior)[:-1]
    return points + rng.normal(0, min(tremor, size / 8), points.shape)


def merged(first: Polygon, second: Polygon) -> Polygon:
    """Two neighbours taken for one cell."""
    return _largest(shapely.union(first.buffer(1), second.buffer(1)).buffer(-1)) or first


def halves(shape: Polygon, rng: np.random.Generator) -> list[Polygon]:
    """One cell taken for two."""
    angle = rng.uniform(0, np.pi)
    reach = shape.length * np.array([np.cos(angle), np.sin(angle)])
    centre = shapely.get_coordinates(shape.centroid)[0]
    cut = LineString([centre - reach, centre + reach]).buffer(0.01)
    return [part for part in shapely.get_parts(shape - cut) if part.area > shape.area / 5]


def scribble(tile: Tile, size: float, rng: np.random.Generator) -> Array:
    """A few quick clicks somewhere in the tile, with no regard for the image."""
    corners = rng.integers(3, 7)
    angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
    angles += rng.uniform(0, 2 * np.pi)
    radii = size * rng.uniform(0.35, 1.0) * rng.uniform(0.6, 1.2, corners)
    centre = (tile.x, tile.y) + rng.uniform(0.1, 0.9, 2) * (tile.width, tile.height)
    return centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _largest(shape: Geometry) -> Polygon | None:
    return max(shapely.get_parts(shape), key=lambda part: part.area, default=None)
