"""Pairs of regions: the draft's neighbours, and the halves into which its cells can be cut.

Both get the same features, so one classifier tells whether a pair is two cells or one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from napari_iastaple.geometry.filters import blur
from napari_iastaple.geometry.labels import BARRED, part_cells, unique_pairs, watershed
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.model.arrays import Array, Labels, Mask

IMAGE_FEATURES = "boundary", "boundary log odds", "no gaps", "beside the rim", "gray"
"""Those that tell what the image shows along the wall."""
_TURNS = np.arange(4) * np.pi / 4
"""The directions in which a cell is cut, from its long axis."""
_SEED_DEPTH = 5.0
"""A seed gives up so many standard deviations of distance to lie off a ridge."""
_SURE = 0.02
"""The image is never taken to be surer of a pixel than this, either way."""


@dataclass(frozen=True, eq=False)
class Pairs:
    first: Array
    second: Array
    features: dict[str, Array]
    """Each is of the order of 1, and higher for two cells than for one if it tells them apart."""


@dataclass(frozen=True, eq=False)
class Regions:
    """The cells of an image or volume, numbered from 1 without gaps."""

    cells: Labels
    grown: Labels
    """The same, grown until neighbours meet."""
    boundary: Array
    """The image's chance that a pixel lies inside no cell."""
    gray: Array

    def neighbours(self) -> Pairs:
        return self._pairs(self.grown, halves=False)

    def cuts(self, waist: float) -> Iterator[Pairs]:
        """Each cell's halves, for several straight lines and ridges. `first` is the cell.

        `waist` is how much a narrow place counts as a ridge, beside the image.
        """
        shape = self.grown.shape
        inside = as_sheet(part_cells(self.grown), shape) > 0
        height = as_sheet(self._landscape(waist), shape)
        levels, ridges = (255 * height).astype(np.uint8), _SEED_DEPTH * height[inside]
        rows = np.nonzero(inside)[0]
        section = as_sheet(self.grown, shape)[inside] + rows // shape[-2] * len(self._moments)
        section = np.unique(section, return_inverse=True)[1]
        pixels = np.flatnonzero(inside)
        for turn in _TURNS:
            along = as_sheet(self._along(turn), shape)
            yield self._halves(along.reshape(shape) > 0)
            seeds = np.where(inside, 0, BARRED).astype(np.int32)
            for label, sign in ((1, -1), (2, 1)):
                reach = sign * along[inside]
                seeds.flat[pixels[_best_of_each(reach - ridges, section, reach > 0)]] = label
            basins = watershed(seeds, levels)
            # Walls and rims go with the basin beside them.
            basins = np.where(basins, basins, ndimage.maximum_filter(basins, 3))
            yield self._halves(np.where(basins, basins == 2, along > 0).reshape(shape))
        if len(shape) > 2:
            middle = self._moments[:, 1] / self._moments[:, 0].clip(min=1)
            yield self._halves(np.arange(shape[0])[:, None, None] > middle[self.grown])

    def contrast(self) -> Array:
        """By number, the gray value in each cell less that round it. NaN if nothing is round it."""
        size, rings = len(self._moments), np.where(self.cells, 0, self.grown).ravel()
        with np.errstate(invalid="ignore"):
            around = np.bincount(rings, self.gray.ravel(), size) / np.bincount(rings, None, size)
            return self._moments[:, -1] / self._moments[:, 0] - around

    def _halves(self, side: Mask) -> Pairs:
        pairs = self._pairs((2 * self.grown + side) * (self.grown > 0), halves=True)
        return Pairs(pairs.first // 2, pairs.second // 2, pairs.features)

    def _landscape(self, waist: float) -> Array:
        """From 0 in the middle of a cell to 1 on a wall."""
        inside = part_cells(self.cells) > 0
        depth = ndimage.distance_transform_edt(as_sheet(inside, inside.shape)).astype(np.float32)
        depth = depth.reshape(inside.shape)
        deepest = np.ones(len(self._moments), np.float32)
        np.maximum.at(deepest, self.cells.ravel(), depth.ravel())
        ridges = blur(as_sheet(self.boundary, inside.shape), 1.0).reshape(inside.shape).clip(0, 1)
        return (ridges + waist * (1 - depth / deepest[self.grown])) / (1 + waist)

    def _along(self, turn: float) -> Array:
        """How far each pixel lies from its cell's middle in a direction, in standard deviations."""
        centre, spread = _centre_and_spread(self._moments, self.cells.ndim)
        yy, xx, xy = spread[:, -2, -2], spread[:, -1, -1], spread[:, -2, -1]
        angle = np.arctan2(2 * xy, xx - yy) / 2 + turn
        down, across = np.sin(angle), np.cos(angle)
        scale = np.sqrt(down**2 * yy + across**2 * xx + 2 * down * across * xy)
        terms = down, across, -down * centre[:, -2] - across * centre[:, -1]
        down, across, offset = ((each / scale).astype(np.float32) for each in terms)
        y, x = np.ix_(*(np.arange(side, dtype=np.float32) for side in self.grown.shape[-2:]))
        return down[self.grown] * y + across[self.grown] * x + offset[self.grown]

    @cached_property
    def _moments(self) -> Array:
        return self._sums(self.grown)

    @cached_property
    def _places(self) -> Array:
        return np.array(np.nonzero(self.cells), np.int32)

    def _sums(self, labels: Labels) -> Array:
        """By label, over the cells' own pixels: 1, the indices, their products, and the gray."""
        own, size = labels[self.cells > 0].astype(np.intp), int(labels.max()) + 1

        def columns() -> Iterator[Array | None]:
            yield from (None, *self._places)
            for first, second in combinations_with_replacement(self._places, 2):
                yield np.multiply(first, second, dtype=float)
            yield self.gray[self.cells > 0]

        return np.transpose([np.bincount(own, each, size) for each in columns()])

    def _pairs(self, labels: Labels, halves: bool) -> Pairs:
        ndim, sums = labels.ndim, self._sums(labels)
        a, b, chance, gray = _contacts(labels, self.boundary, self.gray)
        chance = chance.clip(_SURE, 1 - _SURE)
        odds, ends = np.log(chance / (1 - chance)), np.r_[a, b]
        rim = np.bincount(ends, minlength=len(sums))
        rim_odds = np.bincount(ends, np.tile(odds, 2), len(sums))
        kept = (
            (a > 0) & (sums[a, 0] > 0) & (sums[b, 0] > 0) & (a // 2 == b // 2 if halves else True)
        )
        first, second, wall = unique_pairs(a[kept], b[kept])
        length = np.bincount(wall, minlength=len(first))

        def mean(values: Array) -> Array:
            return np.bincount(wall, values[kept], len(first)) / length

        flip = sums[first, 0] > sums[second, 0]
        small, large = np.where(flip, second, first), np.where(flip, first, second)
        parts = sums[small], sums[large], sums[small] + sums[large]
        size = [np.log(each[:, 0]) for each in parts]
        shade = [each[:, -1] / each[:, 0] for each in parts]
        stretch, hollow = zip(*(_shape(each, ndim) for each in parts), strict=True)
        outer = (rim[small] + rim[large] - 2 * length).clip(min=1)
        outer_odds = (rim_odds[small] + rim_odds[large] - 2 * length * mean(odds)) / outer
        features = {
            "boundary": 3 * mean(chance),
            "boundary log odds": mean(odds),
            "no gaps": mean(np.log(chance)),
            "beside the rim": mean(odds) - outer_odds,
            "gray": mean(gray) - shade[2],
            "gray step": abs(shade[0] - shade[1]),
            "smaller size": size[0],
            "larger size": size[1],
            "joined size": size[2],
            "waist": size[0] * (ndim - 1) / ndim - np.log(length),
            "share of the rim": -3 * length / rim[small],
            "joined waist": -3 * length / outer,
            "roundness": -stretch[0],
            "joined stretch": stretch[2] - stretch[1],
            "fullness": -np.maximum(hollow[0], hollow[1]),
            "joined hollowness": hollow[2],
            "added hollowness": hollow[2] - np.maximum(hollow[0], hollow[1]),
        }
        return Pairs(small, large, features)


def _best_of_each(score: Array, group: Array, allowed: Mask) -> Mask:
    best = np.full(group.max(initial=0) + 1, -np.inf, score.dtype)
    np.maximum.at(best, group[allowed], score[allowed])
    return allowed & (score == best[group])


def _contacts(labels: Labels, *images: Array) -> list[Array]:
    """For each face between two labels: the lower, the higher, and each image's mean there."""
    found = []
    for axis in range(labels.ndim):
        own, *values = (np.moveaxis(each, axis, 0) for each in (labels, *images))
        at = np.nonzero(own[1:] != own[:-1])
        ends = np.sort([own[1:][at], own[:-1][at]], axis=0)
        found.append([*ends, *((each[1:][at] + each[:-1][at]) / 2 for each in values)])
    return [np.concatenate(each) for each in zip(*found, strict=True)]


def _centre_and_spread(sums: Array, ndim: int) -> tuple[Array, Array]:
    """Each region's centroid and covariance. A pixel has the spread of a unit square."""
    means = sums / sums[:, :1].clip(min=1)
    centre, products = means[:, 1 : 1 + ndim], np.zeros((len(sums), ndim, ndim))
    rows, columns = np.triu_indices(ndim)
    products[:, rows, columns] = products[:, columns, rows] = means[:, 1 + ndim : -1]
    return centre, products - centre[:, :, None] * centre[:, None] + np.eye(ndim) / 12


def _shape(sums: Array, ndim: int) -> tuple[Array, Array]:
    """Log of the axes' ratio, and 10 log of how much an ellipse of the same moments is larger."""
    axes = np.log(np.linalg.eigvalsh(_centre_and_spread(sums, ndim)[1])) / 2
    return axes[:, -1] - axes[:, 0], 10 * (axes.sum(axis=1) - np.log(sums[:, 0]))
