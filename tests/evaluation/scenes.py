"""Tiny scenes whose scores can be worked out by eye."""

import numpy as np
from scipy.spatial import KDTree

SIDE = 10


def blocks(ids, *, wall=0):
    """A grid of 10 × 10 cells. With `wall`, each gives up its last row and column to one."""
    labels = np.kron(np.array(ids), np.ones((SIDE, SIDE), int)).astype(np.int32)
    return walled(labels) if wall else labels


def walled(labels):
    parted = labels.copy()
    parted[:-1][labels[:-1] != labels[1:]] = 0
    parted[:, :-1][labels[:, :-1] != labels[:, 1:]] = 0
    return parted


def honeycomb(seed=0):
    """Eighty irregular cells about 20 px wide, parted by one-pixel walls."""
    centres = np.mgrid[10:160:20, 10:200:20].reshape(2, -1).T
    centres = centres + np.random.default_rng(seed).uniform(-5, 5, centres.shape)
    nearest = KDTree(centres).query(np.moveaxis(np.indices((160, 200)), 0, -1))[1]
    return walled(nearest.astype(np.int32) + 1)


NINE = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


def nine_cells(wall=0):
    return blocks(NINE, wall=wall)


def one_merge(wall=0):
    """Cells 4 and 5 are one."""
    return blocks([[1, 2, 3], [4, 4, 6], [7, 8, 9]], wall=wall)


def one_split():
    """Cell 5 is cut into an upper and a lower half."""
    labels = nine_cells()
    labels[15:20, 10:20] = 10
    return labels


def one_missing():
    return blocks([[1, 2, 3], [4, 0, 6], [7, 8, 9]])


def nuclei(shift=0):
    """Two squares of 100 and 16 pixels on a 50 × 50 background; the larger one can move right."""
    labels = np.zeros((50, 50), np.int32)
    labels[20:30, 20 + shift : 30 + shift] = 1
    labels[42:46, 42:46] = 2
    return labels
