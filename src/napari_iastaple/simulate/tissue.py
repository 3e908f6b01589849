"""A synthetic membrane-labelled epithelium, and the cells of a reference as polygons."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import KDTree
from shapely import Polygon
from skimage.measure import find_contours

from napari_iastaple.errors import InputError
from napari_iastaple.geometry.labels import part_cells
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Tile

_RELAXATIONS = 5


@dataclass(frozen=True, eq=False)
class Tissue:
    """A synthetic image, and its true cells."""

    image: Array
    """uint16, as a 12-bit camera gives it."""
    reference: Labels
    """4-connected cells, numbered from 1 and parted by one-pixel walls of 0."""


def make_tissue(
    shape: Shape = (256, 320),
    cell_width: float = 22,
    seed: int = 0,
    *,
    membrane_width: float = 3,
    noise: float = 0.14,
    shading: float = 0.6,
    faint: float = 0.12,
    dark: bool = False,
) -> Tissue:
    """Grow packed cells of varied size, and image their membranes.

    `noise` and `shading` are relative to the brightness of a typical membrane, `faint` is the share
    of the walls that are hard to see, and `dark` inverts the image.
    """
    rng = np.random.default_rng(seed)
    reference = _grow_cells(shape, cell_width, rng)
    light = _membrane_light(reference, membrane_width, faint, rng)
    light += _cytoplasm(reference, membrane_width, rng)
    lamp = np.exp(0.6 * shading * _smooth_field(shape, max(shape) / 2, rng))
    haze = 0.15 * shading * _smooth_field(shape, 4 * cell_width, rng)
    light = light * lamp + haze - haze.min()
    # Shot noise grows with the signal, and neighbouring pixels share some of it.
    grain = ndimage.gaussian_filter(rng.standard_normal(shape), 0.5)
    light += noise * np.sqrt(0.2 + light) * grain / grain.std()
    image = np.clip(300 + 1100 * light, 0, 4095)
    return Tissue((4095 - image if dark else image).astype(np.uint16), reference)


def _smooth_field(shape: Shape, scale: float, rng: np.random.Generator) -> Array:
    """Random values of about unit spread that change over `scale` pixels."""
    coarse = rng.standard_normal([int(side / scale) + 2 for side in shape])
    field = ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=3, mode="nearest")
    return (field - field.mean()) / field.std()


def _grow_cells(shape: Shape, cell_width: float, rng: np.random.Generator) -> Labels:
    """A power diagram of relaxed seeds, on a grid that is bent so that the walls curve."""
    grid = np.indices(shape, float)
    for axis in grid:
        axis += 0.035 * cell_width * _smooth_field(shape, 0.8 * cell_width, rng)
        axis += 0.3 * cell_width * _smooth_field(shape, 4 * cell_width, rng)
    pixels = grid.reshape(2, -1).T
    density = np.exp(0.55 * _smooth_field(shape, 6 * cell_width, rng)).ravel()
    count = max(2, round(len(pixels) / cell_width**2))
    cloud = pixels[rng.choice(len(pixels), 40 * count, p=density / density.sum())]
    seeds = cloud[:count].copy()
    for _ in range(_RELAXATIONS):
        owner = KDTree(seeds).query(cloud)[1]
        sums = seeds.copy()
        np.add.at(sums, owner, cloud)
        seeds = sums / (1 + np.bincount(owner, minlength=count))[:, None]
    # A seed that is lifted out of the plane gets a smaller cell.
    lift = 0.8 * KDTree(seeds).query(seeds, 2)[0][:, 1] * np.sqrt(rng.random(count))
    owner = KDTree(np.column_stack([seeds, lift])).query(np.pad(pixels, ((0, 0), (0, 1))))[1]
    wall = part_cells(owner.reshape(shape) + 1) == 0
    pieces = ndimage.label(~wall)[0]
    # Thin corners get pinched off, and are no cells.
    large = np.bincount(pieces.ravel()) >= max(4, cell_width**2 / 40)
    return ndimage.label(large[pieces] & ~wall)[0].astype(np.int32)


def _membrane_light(cells: Labels, width: float, faint: float, rng: np.random.Generator) -> Array:
    """Each wall has its own brightness, which also varies along it."""
    wall = cells == 0
    high = ndimage.maximum_filter(cells, 3).astype(np.int64)
    low = ndimage.minimum_filter(np.where(wall, cells.max(), cells), 3)
    pairs, pair = np.unique((high * (cells.max() + 1) + low)[wall], return_inverse=True)
    strength = rng.lognormal(0, 0.18, len(pairs))
    weak = rng.random(len(pairs)) < faint
    strength[weak] = rng.uniform(0.18, 0.45, weak.sum())
    lines = np.zeros(cells.shape)
    lines[wall] = strength[pair]
    lines *= np.exp(0.16 * _smooth_field(cells.shape, 1.5 * width, rng))
    sigma = width / 2.4
    return ndimage.gaussian_filter(lines, sigma) * sigma * np.sqrt(2 * np.pi)


def _cytoplasm(cells: Labels, width: float, rng: np.random.Generator) -> Array:
    """A glow that differs from cell to cell, and a few bright vesicles."""
    glow = rng.uniform(0.04, 0.14, cells.max() + 1)[cells]
    vesicles = (rng.random(cells.shape) < 0.6 * cells.max() / cells.size) * rng.random(cells.shape)
    sigma = width / 2.4
    return ndimage.gaussian_filter(glow + vesicles * 0.8 * 2 * np.pi * sigma**2, sigma)


class ReferenceCells:
    """The cells of a reference, which one-pixel walls part. They are numbered from 0 here."""

    def __init__(self, reference: Labels) -> None:
        ids = np.union1d(reference, 0)
        if len(ids) < 2:
            raise InputError("The reference holds no cells, so there is nothing to outline.")
        self.labels = np.searchsorted(ids, reference)
        self.shape = reference.shape[0], reference.shape[1]
        self._windows = ndimage.find_objects(self.labels)
        self._boxes = np.array([(c.start, r.start, c.stop, r.stop) for r, c in self._windows])
        self._polygons: dict[int, Polygon] = {}
        self.cell_width = float(np.sqrt(np.median(np.bincount(self.labels.ravel())[1:])) + 1)

    @cached_property
    def tissue(self) -> Mask:
        """The cells and the walls around them."""
        return ndimage.maximum_filter(self.labels > 0, 3)

    def visible_in(self, tile: Tile) -> Array:
        """The cells that the tile's edge does not cut."""
        start, stop = (tile.x, tile.y), (tile.x + tile.width, tile.y + tile.height)
        return np.flatnonzero(((self._boxes[:, :2] > start) & (self._boxes[:, 2:] < stop)).all(1))

    def cell_at(self, x: float, y: float) -> int | None:
        """The cell at or beside a point, if there is one."""
        row, column = int(y), int(x)
        near = self.labels[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        return int(label) - 1 if (label := self.labels[row, column] or near.max()) else None

    def polygon(self, cell: int) -> Polygon:
        """The line along the middle of the cell's walls."""
        if cell not in self._polygons:
            inside = np.pad(self.labels[self._windows[cell]] == cell + 1, 1)
            ring = max(find_contours(inside, 0.5), key=len)[:, ::-1] + self._boxes[cell, :2] - 0.5
            self._polygons[cell] = shapely.simplify(Polygon(ring), 0.4).buffer(0.45, quad_segs=1)
        return self._polygons[cell]

    def neighbours(self, cell: int) -> Array:
        """The cells that share a wall with this one."""
        left, top, right, bottom = self._boxes[cell]
        near = self.labels[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
        touched = np.bincount(near[ndimage.binary_dilation(near == cell + 1, iterations=2)])
        touched[[0, cell + 1]] = 0
        return np.flatnonzero(touched > 2) - 1
