"""Tells packed cells from the empty space around and within the tissue.

Regions that only noise parts are one space. A space is a gap if it has no visible wall, or is too
large for a cell. How large it may be depends on how much it looks like one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_iastaple.fusion.plus.background import unframed
from napari_iastaple.fusion.plus.packed.fragments import Fragments, Graph, add_up
from napari_iastaple.geometry.filters import blurred_rows
from napari_iastaple.geometry.labels import label_sums
from napari_iastaple.model.arrays import Array, Mask

_WALLED = 2 / 3
"""A region with so much of its rim visible stands alone, even if one of its walls is faint."""
_FAINT = 0.3
"""If the walls within a space are this visible on average, they are faint walls and not noise."""
_LEEWAY = 4.0
"""A space that looks like a cell in every way may be this many times the largest usual cell.
Each sign that it is none divides its limit by as much."""
_SOLIDITIES, _DENTS = (0.55, 0.75, 0.92, 1.0), (2, 1, 1, 0)
"""Cells bulge into a gap, so it fills less of its convex hull. That counts as so many signs: one
for the shape of a few cells run together, and two for that of a margin."""
_ODD_LEVEL = 10.0
"""As a multiple of the median difference in brightness between a cell and its neighbours."""
_SURROUNDED = 0.9
"""Workers passed over a space if they outlined the cells along this share of its rim."""
_ISLAND = 0.85
"""The visibility that walls need in the midst of noise, which leaves some clear ones by chance."""
_FADING = 0.8, 1.1
"""As shares of the usual wall's local contrast: that of a last wall that fades, and that ends."""
_BUSIER = 1.25
"""Background is calmer than tissue, so a space with this many times its detail is not empty."""


@dataclass(frozen=True, eq=False)
class Looks:
    """What the image shows of some fragments."""

    visible: Array
    """For each wall, the mean chance that it is more than noise."""
    sums: Array
    """(fragments, 4): the sums of the weight of being inside a cell, of the gray value with that
    weight, of the fine detail's size, and of the pixels in the image's frame."""

    @classmethod
    def of(cls, fragments: Fragments, gray: Array, membrane: Array, visible: Array) -> "Looks":
        graph, along = fragments.graph, visible.reshape(-1)[fragments.contact_pixel]
        framed = np.ones(gray.shape, np.bool_)
        framed[unframed(gray)] = False

        def planes(rows: slice) -> tuple[Array, ...]:
            inside, detail = membrane[rows] < 0.1, gray[rows] - blurred_rows(gray, 2.0, rows)
            return inside, inside * gray[rows], abs(detail), framed[rows]

        lengths, sums = graph.sums[:, 0], label_sums(fragments.labels, planes, len(graph.moments))
        return cls(np.bincount(fragments.contact_wall, along, len(lengths)) / lengths, sums.T)


def gaps(
    fragments: Fragments,
    looks: Looks,
    region: Array,
    outlined: Mask,
    drafted: Mask,
    usual: float,
    largest: float,
    hollowness: float,
) -> Mask:
    """For each region, whether it is empty space.

    Parameters
    ----------
    region
        For each fragment, the region that it is part of.
    outlined, drafted
        For each region, whether workers or a draft took it for a cell.
    usual, largest, hollowness
        Of the job's cells: the usual area, the largest that is expected, and the mean hollowness.
    """
    regions = fragments.graph.carrying(looks.visible).merged(region)
    claimed, walls = outlined | drafted, regions.carried()
    whole = claimed | (_along_rim(regions, walls, walls) > _WALLED)
    space = _joined(regions, (walls < 0.5) & ~whole[regions.lower] & ~whole[regions.higher])
    inner = space[regions.lower] == space[regions.higher]
    surplus = np.bincount(space[regions.lower], inner * (walls - _FAINT) * regions.sums[:, 0])
    space = _joined(regions, inner & (surplus[space[regions.lower]] < 0))
    graph = regions.merged(space)
    area = graph.moments[:, 0].clip(min=1)
    weight, gray, detail, framed = add_up(space[region], looks.sums, len(area)).T

    # Cells grow larger from one part of a tissue to another.
    beside = _of_neighbours(graph, area * (area < _LEEWAY * largest))
    limit = _LEEWAY * largest * (beside / usual).clip(min=1)
    level = gray / weight.clip(min=1)
    step = abs(level - _of_neighbours(graph, level))
    limit[step > max(_ODD_LEVEL * np.median(step), detail.sum() / area.sum())] /= _LEEWAY
    in_doubt = area > limit / _LEEWAY ** max(_DENTS) * 2
    solidity = area / _hull_areas(fragments, space[region], in_doubt).clip(min=area)
    dents = np.interp(solidity + hollowness, _SOLIDITIES, _DENTS)
    passed_over = _of_neighbours(graph, np.bincount(space, outlined) > 0) > _SURROUNDED
    gap = area > limit / _LEEWAY ** np.maximum(dents, passed_over)

    # Cells of a kind that nobody outlined can look like noise to the network.
    gap[0] = True
    if not gap.all():
        busy = detail / area > _BUSIER * detail[~gap].sum() / area[~gap].sum()
        gap &= ~(busy & (np.bincount(space) > 1))
    gap = (gap | (framed > area / 2))[space] & ~outlined
    return gap | _chance_islands(regions, gap, claimed)


def faded_cells(graph: Graph, is_cell: Mask) -> float:
    """How many cells the gaps may hide: a row of them, wherever the tissue fades and does not end.

    Where a tissue ends, its last walls stand out more than the others, beside empty space.
    """
    area, length = graph.moments[1:, 0], graph.sums[:, 0]
    sides, clear = is_cell[graph.lower] * 1 + is_cell[graph.higher], graph.sums[:, 4] / length
    if not (sides == 2).any():
        return 0.0
    usual = np.median(area[is_cell[1:]])
    faded = np.interp(clear / max(clear[sides == 2].mean(), 1e-6), _FADING, (1, 0)) * (sides == 1)
    return float(min(faded @ length / np.sqrt(usual), area[~is_cell[1:]].sum() / usual))


def _chance_islands(graph: Graph, gap: Mask, claimed: Mask) -> Mask:
    """The regions of each patch of supposed cells whose walls, all told, are noise."""
    patch = _joined(graph, ~gap[graph.lower] & ~gap[graph.higher])
    ends, lengths = patch[np.r_[graph.lower, graph.higher]], np.tile(graph.sums[:, 0], 2)
    needed = np.where(gap[graph.lower] | gap[graph.higher], _ISLAND, 0.5)
    surplus = np.bincount(ends, np.tile(graph.carried() - needed, 2) * lengths, patch.max() + 1)
    return ((surplus <= 0) & (np.bincount(patch, claimed) == 0))[patch]


def _joined(graph: Graph, dropped: Mask) -> Array:
    """New numbers for the regions, once some walls are gone."""
    edges = np.ones(dropped.sum()), (graph.lower[dropped], graph.higher[dropped])
    return connected_components(coo_array(edges, (len(graph.moments),) * 2), directed=False)[1]


def _along_rim(graph: Graph, for_lower: Array, for_higher: Array) -> Array:
    """For each region, a mean over its walls; 0 if it has none."""
    ends, lengths = np.r_[graph.lower, graph.higher], np.tile(graph.sums[:, 0], 2)
    total = np.bincount(ends, np.r_[for_lower, for_higher] * lengths, len(graph.moments))
    return total / np.bincount(ends, lengths, len(total)).clip(min=1)


def _of_neighbours(graph: Graph, values: Array) -> Array:
    return _along_rim(graph, values[graph.higher], values[graph.lower])


def _hull_areas(fragments: Fragments, space: Array, wanted: Mask) -> Array:
    """The area of each wanted space's convex hull, and 0 for the others."""
    labels, graph, wall = fragments.labels, fragments.graph, fragments.contact_wall
    height, width = labels.shape
    rows, columns = np.arange(height) * width, np.arange(width)
    edge = np.r_[rows, rows + width - 1, columns, columns + rows[-1]]
    first, second = space[graph.lower][wall], space[graph.higher][wall]
    rim = first != second
    pixel = np.r_[np.tile(fragments.contact_pixel[rim], 2), edge]
    owner = np.r_[first[rim], second[rim], space[labels.reshape(-1)[edge]]]
    kept = np.flatnonzero(wanted[owner])
    # Each point twice, because a line needs two.
    kept = kept[np.argsort(owner[kept], kind="stable")].repeat(2)
    present, index = np.unique(owner[kept], return_inverse=True)
    areas = np.zeros(len(wanted))
    if len(kept):
        import shapely

        points = np.transpose(np.divmod(pixel[kept], width))
        hulls = shapely.convex_hull(shapely.linestrings(points, indices=index))
        # The hull runs through the walls, whose pixels a region's area leaves out.
        areas[present] = shapely.area(hulls) - shapely.length(hulls) / 2
    return areas
