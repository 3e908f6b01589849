"""Pairing the cells of a result with those of a reference."""

from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_iastaple.model.arrays import Array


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
