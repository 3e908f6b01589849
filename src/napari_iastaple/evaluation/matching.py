"""Pairs a result's cells with a reference's, by overlap or by centres, in any number of axes."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import scipy
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from napari_iastaple.evaluation.scores import Detection, ratio
from napari_iastaple.geometry.labels import overlaps, totals
from napari_iastaple.model.arrays import Array, Labels, Mask

MATCHING_IOU = 0.5
"""Above this, a cell can have only one partner."""
IOU_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))

Overlap = tuple[Array, Array, Array]
"""As `overlaps` gives it: the reference's id, the result's id, and the pixels that they share."""


@dataclass(frozen=True, eq=False)
class Matching:
    """The pairs of cells whose intersection over union (IoU) is above 0.5, and the other cells."""

    iou: Array
    """Of each pair."""
    missed: Array
    """Ids of the reference cells without a partner."""
    extra: Array
    """Ids of the result's cells without a partner."""
    pairs: Array
    """(n, 2): the reference's id and the result's."""

    def at(self, threshold: float = MATCHING_IOU) -> Detection:
        """The counts and scores if a pair needs at least this IoU."""
        right = int(np.count_nonzero(self.iou >= threshold))
        lost = len(self.iou) - right
        extra, missed = len(self.extra) + lost, len(self.missed) + lost
        return Detection(
            iou=threshold,
            true_positives=right,
            false_positives=extra,
            false_negatives=missed,
            precision=ratio(right, right + extra),
            recall=ratio(right, right + missed),
            object_f1=ratio(2 * right, 2 * right + extra + missed),
            average_precision=ratio(right, right + extra + missed),
        )

    @property
    def panoptic_quality(self) -> float:
        return ratio(self.iou.sum(), len(self.iou) + (len(self.missed) + len(self.extra)) / 2)


def match_by_overlap(overlap: Overlap, counted: tuple[Array, Array]) -> Matching:
    """Pair the cells of an overlap table, in which 0 is no cell.

    `counted` holds the ids that are judged, of the reference and of the result. Any other cell
    may still be a partner, and a pair counts if its reference cell does.
    """
    true, found, _ = overlap
    true_ids, found_ids = counted
    iou = overlap_iou(overlap)
    paired = iou > MATCHING_IOU
    judged = paired & np.isin(true, true_ids)
    return Matching(
        iou[judged],
        np.setdiff1d(true_ids, true[paired]),
        np.setdiff1d(found_ids, found[paired]),
        np.c_[true[judged], found[judged]],
    )


def overlap_iou(overlap: Overlap) -> Array:
    """The IoU of each row's two cells, or 0 where one of them is no cell."""
    true, found, shared = overlap
    union = totals(true, shared) + totals(found, shared) - shared
    return np.where((true > 0) & (found > 0), shared / union, 0)


def with_walls(touching: Labels, walls: Mask) -> Labels:
    """Clear the pixels at which two cells touch, if they are among another image's `walls`.

    A cell that would lose half its pixels stays whole, so that a speck on a wall still counts.
    """
    cut: Mask = np.zeros(touching.shape, np.bool_)
    for axis in (-2, -1):
        values, marks = np.moveaxis(touching, axis, 0), np.moveaxis(cut, axis, 0)
        contact = (values[1:] != values[:-1]) & (values[1:] != 0) & (values[:-1] != 0)
        marks[1:] |= contact
        marks[:-1] |= contact
    cut &= walls
    ids, is_cut, pixels = overlaps(touching, cut.astype(np.int32))
    specks = ids[(is_cut == 1) & (2 * pixels >= totals(ids, pixels))]
    cut[cut] = ~np.isin(touching[cut], specks)
    return touching * ~cut


def match_close_cells(reference: Array, radii: Array, result: Array) -> tuple[Array, Array]:
    """Hungarian matching of two (n, axes) arrays of centroids, as two arrays of paired indices.

    A pair is allowed if the result's centroid lies within the reference cell's radius. The matching
    has as many pairs as possible, and among such matchings the least total distance.
    """
    count, others = len(reference), len(result)
    if not count or not others:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    near = scipy.spatial.KDTree(result, balanced_tree=False).query_ball_point(reference, radii)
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
