"""How likely each of a draft's walls is false, and each of its cells is two.

A draft is mostly right. So its neighbours are examples of two cells, and the halves of its cells
are examples of one. A logistic regression learns to tell them apart, and the examples that it
contradicts are the suspects. EM takes those out of the lesson, and finds how common they are.
"""

from collections.abc import Sequence

import numpy as np

from napari_iastaple.fusion.draft.pairs import Pairs
from napari_iastaple.fusion.logistic import fit_logistic, sigmoid
from napari_iastaple.model.arrays import Array

USUAL_RATE = 0.02
"""The share of cells with each kind of error, until the draft shows otherwise."""
_PRIOR_CELLS = 100
"""The usual rate counts as much as so many cells."""
_PRIOR_WEIGHT, _PRECISION = 0.4, 3.0
"""The prior on each weight. Every feature speaks for two cells, so a small draft is ranked too."""
_FURTHEST = 4.0
"""In standard deviations. No feature decides by itself."""
_ROUNDS = 6


def error_chances(walls: Pairs, cuts: Sequence[Pairs], cells: int) -> tuple[Array, Array]:
    """For each wall the chance that it is false, and by cell number the chance that it is two."""
    cut = np.concatenate([each.first for each in cuts])
    false, double = np.zeros(len(walls.first)), np.zeros(cells + 1)
    if not len(cut):
        return false + USUAL_RATE, double
    features = _standardised([walls, *cuts])
    two = np.arange(len(features)) < len(false)
    tried = np.bincount(cut, minlength=cells + 1).clip(min=1)
    prior = np.r_[np.full(features.shape[1] - 1, _PRIOR_WEIGHT), 0]
    precision = np.r_[np.full(features.shape[1] - 1, _PRECISION), 0.1]
    wall_rate, cell_rate = USUAL_RATE * cells / max(len(false), cells), USUAL_RATE
    for _ in range(_ROUNDS):
        weight = np.r_[1 - false, 1 - double[cut]]
        # With the odds of the two kinds of example as an offset, the rest is a likelihood ratio.
        offset = np.log((weight[two].sum() + 1) / (weight[~two].sum() + 1))
        weights = fit_logistic(features, two, prior, precision, weight, offset)
        ratio = np.einsum("ef,f->e", features, weights)
        false = sigmoid(_log_odds(wall_rate) - ratio[two])
        # If a cell is two, any one of its cuts may be the wall.
        mean = np.bincount(cut, np.exp(ratio[~two]), cells + 1) / tried
        double = cell_rate * mean / (cell_rate * mean + 1 - cell_rate)
        wall_rate = _rate(false.sum(), cells) * cells / max(len(false), cells)
        cell_rate = _rate(double.sum(), cells)
    return false, double


def _standardised(groups: Sequence[Pairs]) -> Array:
    """A row for each pair, with 1 for the bias at its end."""
    rows = np.concatenate([np.transpose(list(each.features.values())) for each in groups])
    rows = ((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-6)).clip(-_FURTHEST, _FURTHEST)
    return np.c_[rows, np.ones(len(rows))]


def _rate(errors: float, cells: int) -> float:
    """At most a half, since the model rests on a draft that is mostly right."""
    return min((errors + USUAL_RATE * _PRIOR_CELLS) / (cells + _PRIOR_CELLS), 0.5)


def _log_odds(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))
