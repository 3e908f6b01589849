"""The random numbers from which `fit_ridges` and `fit_objects` make their images."""

import numpy as np

from napari_iastaple.geometry.filters import blur
from napari_iastaple.model.arrays import Array

SIDE = 112


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def smooth_noise(random: np.random.Generator, sigma: float) -> Array:
    """One image of it, with a standard deviation of 1."""
    values = blur(random.standard_normal((SIDE, SIDE)), sigma)
    return values / values.std()
