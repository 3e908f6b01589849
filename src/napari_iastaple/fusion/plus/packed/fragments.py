"""Cuts the image along every ridge that could be a wall, and sums what is known about the parts."""

from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.geometry.labels import (
    components,
    moments,
    unique_pairs,
    wall_contacts,
    watershed,
)
from napari_iastaple.geometry.outlines import Outlines, owners_of
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.runtime.parallel import kernel

_FLOOR = 0.08
"""Ridges lower than this are never walls."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Regions and the walls between them. All its sums add up when regions merge."""

    moments: Array
    """(regions, 8): the sums of 1, y, x, y², x², xy, membrane probability and gray value."""
    lower: Array
    higher: Array
    sums: Array
    """(walls, 5): the sums of 1, the membrane probability p, log p, log odds and the gray value."""

    def carrying(self, values: Array) -> "Graph":
        """With a further value on each wall, which `carried` gives back after any merging."""
        return replace(self, sums=np.c_[self.sums[:, :5], values * self.sums[:, 0]])

    def carried(self) -> Array:
        """The mean of the carried values along each wall."""
        return self.sums[:, 5] / self.sums[:, 0]

    def merged(self, region: Array) -> "Graph":
        """The graph after renumbering the regions."""
        first, second = region[self.lower], region[self.higher]
        stays = first != second
        lower, higher, index = unique_pairs(
            np.minimum(first, second)[stays], np.maximum(first, second)[stays]
        )
        moments = add_up(region, self.moments, region.max() + 1)
        return Graph(moments, lower, higher, add_up(index, self.sums[stays], len(lower)))


@dataclass(frozen=True, eq=False)
class Fragments:
    labels: Labels
    height: Array
    """The uint8 landscape that was flooded."""
    graph: Graph
    contact_pixel: Array
    contact_wall: Array
    """The flat index of each pixel of each wall, and which of the graph's walls that is."""


def open_small_cells(height: Array, outlines: Outlines, weight: Array, line: float) -> None:
    """Dent the landscape inside outlines so small that a line of this width fills them in."""
    owner, centres = owners_of(outlines.point_starts), outlines.centres
    # The others shrink to a point, and so enclose nothing.
    scale = 0.85 * (outlines.area < 8 * line**2)
    points = centres[owner] + scale[owner, None] * (outlines.points - centres[owner])
    starts, spans = replace(
        outlines, points=points, runs=outlines.runs[:0], run_starts=0 * outlines.run_starts
    ).spans
    _scale_spans(height, spans, (1 - 0.35 * weight)[owners_of(starts)])


def landscape_of(height: Array) -> tuple[Array, Mask]:
    """Heights of 0 to 1 as uint8, and their hollows."""
    return (height * np.float32(255)).astype(np.uint8), _hollows(height)


def cut_into_fragments(landscape: Array, hollows: Mask, membrane: Array, gray: Array) -> Fragments:
    """Flood a landscape from each of its hollows.

    `membrane` is the pixel classifier's probability. `gray` is near 1 on walls and 0 in cells.
    """
    labels = watershed(components(hollows), landscape)
    *sides, pixel = wall_contacts(labels)
    lower, higher, wall = unique_pairs(*sides)
    # A copy lets go of the table that it is a column of.
    pixel = pixel.copy()
    del sides
    chance = membrane.reshape(-1)[pixel].clip(0.02, 0.99)
    values = None, chance, np.log(chance), np.log(chance / (1 - chance)), gray.reshape(-1)[pixel]
    sums = np.stack([np.bincount(wall, each, len(lower)) for each in values], axis=1, dtype=float)
    graph = Graph(moments(labels, membrane, gray), lower, higher, sums)
    return Fragments(labels, landscape, graph, pixel, wall)


@kernel
def _scale_spans(image: Array, spans: Array, factors: Array) -> None:
    for span in range(len(spans)):
        for column in range(spans[span, 1], spans[span, 2]):
            image[spans[span, 0], column] *= factors[span]


def add_up(group: Array, values: Array, groups: int) -> Array:
    """The sum of the rows of `values` in each group."""
    return np.stack(
        [np.bincount(group, column, groups) for column in values.T], axis=1, dtype=float
    )


def _hollows(height: Array) -> Mask:
    """The pixels that no neighbour lies below."""
    padded, hollow = np.pad(height, 1, mode="edge"), np.ones(height.shape, np.bool_)
    for top, left in np.ndindex(3, 3):
        hollow &= height <= padded[top : top + height.shape[0], left : left + height.shape[1]]
    return hollow | (height < _FLOOR)
