"""Lays a result over a reference once, and derives every measure from that."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import ndimage
from scipy.ndimage import minimum_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_iastaple.arrays import Array, Labels, Mask, Window, box_of
from napari_iastaple.evaluation.reference import Segmentation
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.geometry.labels import (
    Geometry,
    components,
    draw_membranes,
    fill_walls,
    measure,
    overlaps,
    part_cells,
)
from napari_iastaple.parallel import each
from napari_iastaple.parameters import Target

USUAL_MEMBRANE_WIDTH = 3.0
SPECK_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Side:
    """The result or the reference, within the window of a comparison."""

    segments: Labels
    """Cells with their share of the walls. For packed cells, each empty area has a high id."""
    marked: Mask
    """Membrane, or foreground."""
    cells: Geometry
    """The id, area, centroid and box of each cell."""
    counted: Mask
    """For each of `cells`: enough of it lies in the compared area to judge it."""

    def index_of(self, ids: Array) -> Array:
        """The place of each id in `cells`, or -1 for background and empty areas."""
        return np.where(np.isin(ids, self.cells.ids), np.searchsorted(self.cells.ids, ids), -1)


@dataclass(frozen=True, eq=False)
class Comparison:
    """A result laid over a reference: the scores, and what is needed to show each error."""

    scores: Scores
    window: Window
    """The part of the image that the arrays here cover."""
    judged: Mask
    """The pixels that lie in the region, and that the reference covers."""
    scored: Mask
    """The part of `judged` that the pixel scores are taken on."""
    reference: Side
    result: Side
    overlap: tuple[Array, Array, Array]
    """Index of the reference cell, index of the result cell (-1 for none), and pixels shared."""
    under: Array
    """Indices of the reference cells without a partner."""
    over: Array
    """Indices of the result cells without a partner."""


def compare(
    result: Segmentation,
    reference: Segmentation,
    target: Target,
    membrane_width: float,
    region: Mask | None = None,
) -> Comparison:
    """Match the cells of two label images of one shape, and take every measure.

    Parameters
    ----------
    result, reference
        The cells that were found, and the true ones.
    target
        With "cells", walls are shared out among their cells and membranes are compared. With
        "objects", the foregrounds are compared.
    membrane_width
        The width in pixels at which both sides' membranes are drawn.
    region
        The pixels that count; all of them by default.
    """
    everywhere = np.ones(reference.labels.shape, np.bool_)
    seen = judged = scored = everywhere if region is None else region
    if target == "cells":
        judged = scored = seen & reference.extent
        # The rim of a partial mesh may be only where its author stopped. A lone cell's is a wall.
        if reference.packed:
            seen = judged
            scored = judged & minimum_filter(reference.extent, 2 * math.ceil(membrane_width) + 1)
    window = box_of(seen) or (slice(0, 1), slice(0, 1))
    seen, judged, scored = seen[window], judged[window], scored[window]

    def side(image: Segmentation) -> Side:
        if target == "objects":
            return _objects(image.labels[window], seen)
        return _cells(image, window, seen, judged, membrane_width)

    truth, found = each(side, [reference, result])
    truth_ids, found_ids, shared = overlaps(truth.segments[seen], found.segments[seen])
    overlap = truth.index_of(truth_ids), found.index_of(found_ids), shared
    under, over = _unmatched(truth, found)
    rows = slice(None) if target == "objects" else overlap[0] >= 0
    split = _conditional_entropy(truth_ids[rows], shared[rows])
    merge = _conditional_entropy(found_ids[rows], shared[rows])
    pixels, cells = _count(scored), _count(truth.counted)
    both = _count(truth.marked & found.marked & scored)
    only_one = _count((truth.marked ^ found.marked) & scored)
    scores = Scores(
        wrong=_ratio(100 * (len(under) + len(over)), cells),
        under=len(under),
        over=len(over),
        under_percent=_ratio(100 * len(under), cells),
        over_percent=_ratio(100 * len(over), cells),
        jaccard_sparse=_ratio(_best_iou(truth, found, *overlap)[truth.counted].sum(), cells),
        jaccard=_ratio(both, both + only_one),
        f1=_ratio(2 * both, 2 * both + only_one),
        voi=split + merge,
        voi_split=split,
        voi_merge=merge,
        accuracy=_ratio(pixels - only_one, pixels),
        reference_cells=cells,
        result_cells=_count(found.counted),
        pixels=_count(judged),
        target=target,
        membrane_width=float(membrane_width) if target == "cells" else None,
    )
    return Comparison(scores, window, judged, scored, truth, found, overlap, under, over)


def _objects(labels: Labels, seen: Mask) -> Side:
    segments = labels * seen
    cells = measure(segments)
    return Side(segments, segments > 0, cells, np.ones(len(cells.ids), np.bool_))


def _cells(image: Segmentation, window: Window, seen: Mask, judged: Mask, width: float) -> Side:
    """One side of a comparison of packed cells. A cell counts if most of it is judged."""
    labels = image.labels[window]
    segments = labels * seen
    empty = seen & ~image.extent[window]
    highest = int(segments.max())
    if empty.any():
        segments[empty] = highest + components(empty)[empty]
    # Filling the unseen pixels too keeps the edge of the region from looking like a wall.
    segments = fill_walls(segments)
    cells = measure(segments * (seen & (segments <= highest)))
    inside = measure(labels * judged)
    whole = image.whole.area[np.searchsorted(image.whole.ids, inside.ids)]
    counted = np.isin(cells.ids, inside.ids[2 * inside.area > whole])
    return Side(segments, draw_membranes(segments, width), cells, counted)


def _unmatched(truth: Side, found: Side) -> tuple[Array, Array]:
    """The indices of the reference's cells, and of the result's, that have no partner."""
    radii = np.sqrt(truth.cells.area / np.pi)
    pairs = match_close_cells(truth.cells.centroid, radii, found.cells.centroid)
    return (
        np.setdiff1d(np.flatnonzero(truth.counted), pairs[0]),
        np.setdiff1d(np.flatnonzero(found.counted), pairs[1]),
    )


def _best_iou(truth: Side, found: Side, first: Array, second: Array, shared: Array) -> Array:
    """For each reference cell, its highest intersection over union with a result cell."""
    real = (first >= 0) & (second >= 0)
    first, second, shared = first[real], second[real], shared[real]
    best = np.zeros(len(truth.counted))
    union = truth.cells.area[first] + found.cells.area[second] - shared
    np.maximum.at(best, first, shared / union)
    return best


def _conditional_entropy(given: Array, shared: Array) -> float:
    """The bits of doubt left about a pixel's other label, once its `given` label is known."""
    index = np.unique(given, return_inverse=True)[1]
    return _ratio(
        (shared * np.log2(np.bincount(index, shared)[index] / shared)).sum(), shared.sum()
    )


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def match_close_cells(reference: Array, radii: Array, result: Array) -> tuple[Array, Array]:
    """Hungarian matching of two (n, 2) arrays of centroids, as two arrays of paired indices.

    A pair is allowed if the result's centroid lies within the reference cell's radius. The matching
    has as many pairs as possible, and among such matchings the least total distance.
    """
    count, others = len(reference), len(result)
    if not count or not others:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    near = KDTree(result).query_ball_point(reference, radii)
    rows = np.repeat(np.arange(count), [len(each) for each in near])
    columns = np.fromiter(chain.from_iterable(near), np.intp)
    distances = np.linalg.norm(reference[rows] - result[columns], axis=1)

    # A pair without a rival needs no search, and nearly all pairs are such.
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    won = _assign(rows[~alone], columns[~alone], distances[~alone])
    return np.r_[rows[alone], won[0]], np.r_[columns[alone], won[1]]


def _assign(rows: Array, columns: Array, distances: Array) -> tuple[Array, Array]:
    """The best matching among the allowed pairs, which are given as three parallel arrays."""
    if not rows.size:
        return rows, columns
    row_ids, rows = np.unique(rows, return_inverse=True)
    column_ids, columns = np.unique(columns, return_inverse=True)
    # Each row also gets a column of its own that means "unmatched", dearer than all real pairs.
    own = np.arange(row_ids.size)
    costs = np.r_[distances + 1, np.full(own.size, (distances + 1).sum() + 1)]
    graph = csr_array((costs, (np.r_[rows, own], np.r_[columns, own + column_ids.size])))
    rows, columns = min_weight_full_bipartite_matching(graph)
    real = columns < column_ids.size
    return row_ids[rows[real]], column_ids[columns[real]]


def without_specks(cells: Labels, target: Target, cell_width: float) -> Labels:
    """Remove what is under a tenth of a typical cell's area. Packed cells close the gaps."""
    shapes = measure(cells)
    specks = shapes.ids[shapes.area < SPECK_SHARE * np.pi * cell_width**2 / 4]
    kept = np.where(np.isin(cells, specks), 0, cells)
    if target == "objects" or not specks.size:
        return kept
    # The reach keeps a speck in an unanswered area from going to a cell far away.
    grown = part_cells(fill_walls(kept, cell_width / 2))
    freed = ndimage.maximum_filter(kept != cells, 3) & Segmentation(cells).extent
    return part_cells(np.where(freed, grown, kept))
