"""Small label volumes."""

import numpy as np
from scipy import ndimage

SHAPE = 15, 48, 64
CENTRES = [(7, y, x) for y in (12, 36) for x in (12, 32, 52)]


def balls(shift=0, without=()):
    z, y, x = np.indices(SHAPE)
    volume = np.zeros(SHAPE, np.int32)
    for label, (k, j, i) in enumerate(CENTRES, 1):
        if label not in without:
            volume[(z - k) ** 2 + (y - j) ** 2 + (x - i - shift) ** 2 < 45] = label
    return volume


def foam(seed=0):
    seeds = np.zeros(SHAPE, np.int32)
    seeds[tuple(np.random.default_rng(seed).integers(SHAPE, size=(12, 3)).T)] = np.arange(1, 13)
    nearest = ndimage.distance_transform_edt(seeds == 0, (3, 1, 1), False, True)
    return seeds[tuple(nearest)]
