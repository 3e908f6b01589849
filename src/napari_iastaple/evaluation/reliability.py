"""Coefficients of agreement from counts, and their 95% intervals."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtri

from napari_iastaple.evaluation.scores import ratio
from napari_iastaple.model.arrays import Array

Sums: TypeAlias = Mapping[str, Array]
"""Counts by name. The coefficients work element by element, and are NaN where undefined."""
RESAMPLES = 1000
FEWEST_UNITS = 5
"""Resampling fewer units than this says little."""
_TAILS = 0.025, 0.975


def dice(sums: Sums) -> Array:
    return ratio(2 * sums["both"], 2 * sums["both"] + sums["only_first"] + sums["only_second"])


def cohen_kappa(sums: Sums) -> Array:
    a, b, c, d = (sums[name] for name in ("both", "only_first", "only_second", "neither"))
    return ratio(2 * (a * d - b * c), (a + b) * (b + d) + (a + c) * (c + d))


def krippendorff_alpha(sums: Sums) -> Array:
    """For two values. `conflicts` sums marks × other votes / (votes - 1) over the pixels."""
    votes, marks = sums["votes"], sums["marks"]
    return 1 - ratio((votes - 1) * sums["conflicts"], marks * (votes - marks))


class Bootstrap:
    """Draws units, such as blocks or images, with replacement. The draws are always the same."""

    def __init__(self, units: int) -> None:
        units = max(units, 1)
        draws = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), RESAMPLES)
        self._weights = np.c_[np.ones(units), draws.T]

    def sums(self, table: pd.DataFrame, group: Array, groups: int) -> Sums:
        """Each other column than `unit`, summed by group, as (groups, 1 + `RESAMPLES`).

        The first of those is the sum of the data as they are. `table.unit` names each row's unit.
        """
        place, shape = (group, table.unit.to_numpy()), (groups, len(self._weights))
        return {
            str(name): sparse.csr_array((column.to_numpy(), place), shape=shape) @ self._weights
            for name, column in table.drop(columns="unit").items()
        }


def with_interval(values: Array, units: Array) -> Array:
    """(n, 3): the value, low and high, from rows as `Bootstrap.sums` gives them.

    A row gets no interval if it rests on too few `units`, or if no resample differs, which would
    claim certainty.
    """
    # NaN sorts last. NumPy's nanquantile would loop over the rows in Python.
    ordered = np.sort(values[:, 1:], axis=1)
    last = np.count_nonzero(~np.isnan(ordered), axis=1) - 1
    bounds = np.take_along_axis(ordered, np.rint(np.outer(last, _TAILS)).astype(int), axis=1)
    bounds[(units < FEWEST_UNITS) | (bounds[:, 0] == bounds[:, 1])] = np.nan
    return np.c_[values[:, 0], bounds]


def intraclass_correlation(counts: Array) -> tuple[str, float, float, float]:
    """Its form, value, low and high, from (images, workers) with NaN for what was not counted.

    If the same workers counted every image, it is ICC(2,1): two-way, absolute agreement, single
    measures. Otherwise it is the one-way ICC(1,1). The intervals follow from the F distribution.
    """
    counts = counts[np.count_nonzero(~np.isnan(counts), axis=1) > 1]
    counts = counts[:, ~np.isnan(counts).all(axis=0)]
    if len(counts) < 2 or np.nanmin(counts) == np.nanmax(counts):
        return "", np.nan, np.nan, np.nan
    form, estimate = ("ICC(1,1)", _one_way) if np.isnan(counts).any() else ("ICC(2,1)", _two_way)
    if (np.nanmin(counts, axis=1) == np.nanmax(counts, axis=1)).all():
        return form, 1.0, np.nan, np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        value, low, high = map(float, estimate(counts))
    return form, value, low, high


def _one_way(counts: Array) -> Array:
    sizes, means = np.count_nonzero(~np.isnan(counts), axis=1), np.nanmean(counts, axis=1)
    n, total = len(counts), sizes.sum()
    between = sizes @ (means - np.nanmean(counts)) ** 2 / (n - 1)
    within = np.nansum((counts - means[:, None]) ** 2) / (total - n)
    k = (total - sizes @ sizes / total) / (n - 1)
    f = between / within / np.r_[1, fdtri(n - 1, total - n, _TAILS[::-1])]
    return (f - 1) / (f + k - 1)


def _two_way(counts: Array) -> Array:
    n, k = counts.shape
    by_image, by_worker = counts.mean(axis=1), counts.mean(axis=0)
    images, workers = k * by_image.var(ddof=1), n * by_worker.var(ddof=1)
    residuals = counts - by_image[:, None] - by_worker + counts.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    spread = k * workers + (k * n - k - n) * error
    icc = n * (images - error) / (spread + n * images)
    # Satterthwaite's degrees of freedom.
    a, b = k * icc * workers, (n * (1 + (k - 1) * icc) - k * icc) * error
    freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
    scaled = images / np.r_[1, fdtri(n - 1, freedom, _TAILS[::-1])]
    return n * (scaled - error) / (spread + n * scaled)
