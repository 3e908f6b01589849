"""How likely each of a draft's walls is false, and each of its cells is two.

A draft is mostly right. So its neighbours are examples of two cells, and the halves of its cells
are examples of one. A logistic regression learns to tell them apart, and the examples that it
contradicts are the suspects. EM takes those out of the lesson, and finds how common they are.

Common errors make their own shapes look usual, but not a wall where the image shows none. So a
second regression sees the image alone, and the two have an equal say.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from napari_iastaple.fusion.draft.pairs import IMAGE_FEATURES, Pairs
from napari_iastaple.fusion.logistic import fit_logistic, sigmoid
from napari_iastaple.model.arrays import Array

_USUAL_RATE = 0.02
"""The share of cells with each kind of error, until the draft shows otherwise."""
UNSEEN_RATE = 0.01
"""The share of cells that are wrong and look right. A machine errs where the image misleads."""
_PRIOR_CELLS = 100
"""The usual rate counts as much as so many cells."""
_PRIOR_WEIGHT, _PRECISION = 0.4, 10.0
"""The prior on each weight. Every feature speaks for two cells, so a small draft is ranked too."""
_FURTHEST = 4.0
"""In standard deviations. No feature decides by itself."""
_ROUNDS = 6
_DEGREES = 30
"""Of Student's t. Tails a little heavier than a Gaussian's keep the chances from certainty."""
_FIRST_WALLS = np.array([4, 8, 12])
"""For a draft with hardly any neighbours: made-up walls, which score so much above the cuts."""
_INEXACT = 0.25
"""A cut follows a hidden wall only roughly, and loses this share of a wall's lead over cuts."""
_LEAST_SPREAD = 0.3
"""Of a feature or a score. Where all cells are alike, a trifle must not stand out."""


@dataclass(frozen=True)
class _Scores:
    """How the regression scores one kind of pair.

    Its own odds are too timid, since the two kinds hardly overlap and some examples are wrong.
    """

    middle: float
    spread: float

    @classmethod
    def of(cls, scores: Array) -> "_Scores":
        """By the median and its deviation, which the errors among them do not move."""
        middle = float(np.median(scores))
        return cls(middle, max(1.4826 * float(np.median(abs(scores - middle))), _LEAST_SPREAD))

    def log_ratio(self, lower: "_Scores", score: Array) -> Array:
        """How much likelier a score is for this kind than for one that scores lower."""
        # Beyond the two middles the ratio of the tails could turn back, so it goes on in a line.
        between = score.clip(lower.middle, max(lower.middle, self.middle))
        return self._log_density(between) - lower._log_density(between) + (score - between) / 2

    def _log_density(self, score: Array) -> Array:
        squared = ((score - self.middle) / self.spread) ** 2
        return -(_DEGREES + 1) / 2 * np.log1p(squared / _DEGREES) - np.log(self.spread)


def error_chances(walls: Pairs, cuts: Sequence[Pairs], cells: int) -> tuple[Array, Array]:
    """For each wall the chance that it is false, and by cell number the chance that it is two."""
    cut = np.concatenate([each.first for each in cuts])
    false, double = np.zeros(len(walls.first)), np.zeros(cells + 1)
    if not len(cut):
        return false + _USUAL_RATE, double
    features = _standardised([walls, *cuts])
    two = np.arange(len(features)) < len(false)
    by_image = np.r_[np.isin(list(walls.features), IMAGE_FEATURES), True]
    wall_rate, cell_rate = _USUAL_RATE * cells / max(len(false), cells), _USUAL_RATE
    for _ in range(_ROUNDS):
        weight = np.r_[1 - false, 1 - double[cut]]
        scores = (_fitted(each, two, weight) for each in (features, features[:, by_image]))
        ratios = [_log_ratios(each[two], each[~two], cut, cells) for each in scores]
        is_false, is_double = (np.mean(each, axis=0) for each in zip(*ratios, strict=True))
        false, double = sigmoid(logit(wall_rate) + is_false), sigmoid(logit(cell_rate) + is_double)
        wall_rate = _rate(false.sum(), cells) * cells / max(len(false), cells)
        cell_rate = _rate(double.sum(), cells)
    return false, double


def _fitted(features: Array, two: Array, weight: Array) -> Array:
    """Each pair's score for being two cells."""
    prior = np.r_[np.full(features.shape[1] - 1, _PRIOR_WEIGHT), 0]
    precision = np.r_[np.full(features.shape[1] - 1, _PRECISION), 0.01]
    return np.einsum("ef,f->e", features, fit_logistic(features, two, prior, precision, weight))


def _log_ratios(walls: Array, cuts: Array, cut: Array, cells: int) -> tuple[Array, Array]:
    """What the scores say for each wall being false, and by number for each cell being two."""
    best = np.full(cells + 1, -np.inf)
    np.maximum.at(best, cut, cuts)
    of_cuts, of_best = _Scores.of(cuts), _Scores.of(best[np.unique(cut)])
    examples = np.r_[walls, of_cuts.middle + _FIRST_WALLS]
    # Only the weaker half of the walls can be mistaken for cuts, so it alone gives the spread.
    weaker = examples[examples <= (middle := np.median(examples))]
    of_walls = _Scores.of(np.r_[weaker, 2 * middle - weaker])
    # If a cell is two, its best cut is nearly a wall.
    loss = _INEXACT * (middle - of_best.middle)
    of_hidden = _Scores(middle - loss, of_walls.spread)
    # However alike the cells are, the cut of an odd one may gain by chance what another loses.
    of_best = _Scores(of_best.middle, max(of_best.spread, loss / 2))
    return -of_walls.log_ratio(of_cuts, walls), of_hidden.log_ratio(of_best, best)


def background_chances(contrast: Array) -> Array:
    """For each object the chance that it is background, which has no contrast with its own kind."""
    known, chances = np.isfinite(contrast), np.zeros(len(contrast))
    if known.any():
        contrast = contrast[known] * np.sign(np.median(contrast[known]))
        objects = _Scores.of(contrast)
        ratio = objects.log_ratio(_Scores(0, objects.spread), contrast)
        chances[known] = sigmoid(logit(_USUAL_RATE) - ratio)
    return chances


def _standardised(groups: Sequence[Pairs]) -> Array:
    """A row for each pair, with 1 for the bias at its end."""
    rows = np.concatenate([np.transpose(list(each.features.values())) for each in groups])
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0).clip(min=_LEAST_SPREAD)).clip(
        -_FURTHEST, _FURTHEST
    )
    return np.c_[rows, np.ones(len(rows))]


def _rate(errors: float, cells: int) -> float:
    """At most a half, since the model rests on a draft that is mostly right."""
    return min((errors + _USUAL_RATE * _PRIOR_CELLS) / (cells + _PRIOR_CELLS), 0.5)
