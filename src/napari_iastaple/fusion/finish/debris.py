"""Suspects the cells that rest on the image alone, and are unlike those that workers outlined.

A cell is a few traits, none of which counts against it for being bright, as mitotic cells are. The
outlined cells give each trait a Student distribution. Debris is a second kind, in which any trait
may be spread far more widely, and EM finds its share of each image.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from napari_iastaple.fusion.finish.suspicion import count_interval
from napari_iastaple.fusion.logistic import sigmoid
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import blurred_rows, sample, shrink
from napari_iastaple.geometry.labels import label_sums, moments
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.model.result import UNLIKE_OUTLINED, Result

_LEAST_SPREADS = np.array([0.25, 0.12, 0.025, 0.035, 0.04])
"""For each of `_traits`, since even the outlines and detections of the same cells differ."""
_FEW = 10
"""Workers pick the plainest cells first. With so many, the least variances are doubled."""
_DEGREES_OF_FREEDOM = 8
_WIDER = 5.0
"""Each trait of debris is as likely to be spread this many times as widely as to be a cell's."""
_PRIOR_DEBRIS, _PRIOR_CELLS = 0.1, 5
"""Pseudo-counts for the share of debris."""
_EM_STEPS = 30
_SUREST = 0.95
"""A real cell can be of a kind that nobody outlined, which is also why none is removed."""
_SLIVER = 0.25
"""A packed cell of less than this many squared cell widths is mostly wall, and is not judged."""


def with_debris_suspected(result: Result, problem: Problem) -> Result:
    """Note in the model what the outlined cells are like, and suspect those that are not."""
    model, table = result.model, result.cell_table.copy()
    if not (isinstance(model, PlusModel) and model.segments_images) or problem.volume:
        return result
    traits = _traits(result, problem)[table.cell]
    usual: Array | None
    if problem.crowd.tasks:
        # Most cells of a tissue are real, and they vary more than a few outlined ones show.
        usual = _distribution(traits[(table.support == "workers") | problem.packed])
    else:
        usual = problem.pooled.cell_traits if isinstance(problem.pooled, PlusModel) else None
    if usual is None:
        return result
    judged = (table.support == "image").to_numpy(copy=True)
    if problem.corrections is not None:
        judged &= ~np.isin(table.cell, np.unique(problem.corrections.cells))
    chance = np.zeros(len(table))
    scores = (traits[judged] - usual[0]) / usual[1]
    # A gap lacks the cells' stain, whereas a dividing cell often has more of it.
    scores[:, -1] = scores[:, -1].clip(min=0)
    chance[judged] = _chance_of_debris(scores)
    added = (chance - table.suspicion).clip(lower=0)
    table["suspicion"] += added.astype(table.suspicion.dtype)
    table.loc[(added > 0) & (chance > 0.5), ["reason", "fix", "fix_with"]] = (
        UNLIKE_OUTLINED,
        "delete",
        0,
    )
    assert result.count_interval is not None
    low, high = result.count_interval
    low = min(low, count_interval(len(table), 0, chance.sum())[0])
    model = replace(model, cell_traits=usual)
    return replace(result, model=model, cell_table=table, count_interval=(low, high))


def _distribution(traits: Array) -> Array:
    """Each trait's median and spread, as two rows; NaN without examples."""
    examples = pd.DataFrame(traits)
    middle = examples.median()
    spread = (examples - middle).abs().median() / scipy.special.ndtri(0.75)
    variance = spread**2 + _LEAST_SPREADS**2 * (1 + _FEW / examples.count())
    return np.stack([middle, np.sqrt(variance)])


def _chance_of_debris(scores: Array) -> Array:
    """From each cell's standard scores."""
    squares, power = scores**2 / _DEGREES_OF_FREEDOM, (_DEGREES_OF_FREEDOM + 1) / 2
    ratio = ((1 + squares) / (1 + squares / _WIDER**2)) ** power / _WIDER
    evidence = np.nansum(np.log((1 + ratio) / 2), axis=1)
    share = _PRIOR_DEBRIS / _PRIOR_CELLS
    for _ in range(_EM_STEPS):
        chance = sigmoid(evidence + scipy.special.logit(share))
        share = (chance.sum() + _PRIOR_DEBRIS) / (len(chance) + _PRIOR_CELLS)
    return _SUREST * chance


def _traits(result: Result, problem: Problem) -> Array:
    """For each id: size, elongation, raggedness, sharpness and darkness; NaN where unknown."""
    cells, step = result.cells, problem.step
    labels, size = sample(cells, step), int(cells.max()) + 1
    gray, width = shrink(problem.gray, step), problem.scales.cell_width / step

    walls = sample(result.mask, step)

    def planes(rows: slice) -> tuple[Array, ...]:
        light, medium, heavy = (blurred_rows(gray, width / part, rows) for part in (20, 10, 5))
        coarse = medium - heavy
        return (light - medium) * coarse, coarse**2, walls[rows], walls[rows] * gray[rows]

    sums = moments(labels, gray, gray)
    sums = np.r_[np.pad(sums, ((0, size - len(sums)), (0, 0))).T, label_sums(labels, planes, size)]
    area = sums[0]
    with np.errstate(all="ignore"):
        _, y, x, yy, xx, xy, _, overall, joint, power, walled, on_wall = sums / area
        # A pixel has a variance of its own.
        yy, xx, xy = yy - y * y + 1 / 12, xx - x * x + 1 / 12, xy - x * y
        variance = np.sqrt(yy * xx - xy**2)
        elongation = np.arccosh(((yy + xx) / (2 * variance)).clip(min=1)) / 2
        form = np.c_[np.log(area / width**2), elongation, np.log(4 * np.pi * variance / area)]
        cut = np.r_[cells[0], cells[-1], cells[:, 0], cells[:, -1]]
        form[cut] = np.nan
        # The slope of fine detail on coarse detail, which noise changes little.
        traits = np.c_[form, joint / power, np.full(size, np.nan)]
        if problem.packed:
            level = (overall - on_wall) / (1 - walled)
            traits[:, -1] = _darkness(level, on_wall / walled, result.walls)
            # Neighbours dent a real cell, above all one that rounds up to divide.
            traits[:, 2] = np.nan
            traits[area < _SLIVER * width**2] = np.nan
            # What the image's edge leaves of a cell may be mostly wall too.
            traits[cut] = np.nan
    return np.where(np.isfinite(traits), traits, np.nan)


def _darkness(level: Array, wall_level: Array, walls: pd.DataFrame) -> Array:
    """How far each cell lies below its neighbours, in units of the height of their walls."""
    ends, others = np.r_[walls.a, walls.b], np.r_[walls.b, walls.a]
    beside = pd.DataFrame(np.c_[level, wall_level - level][others]).groupby(ends).median()
    usual, height = beside.reindex(range(len(level))).to_numpy().T
    return (usual - level) / height
