"""Says how likely each cell and wall is to be wrong, why, and what might mend it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_iastaple.fusion.baselines import sigmoid
from napari_iastaple.fusion.clues import Clues
from napari_iastaple.fusion.doubt_weights import OF_OTHERS, OF_PLUS, Logistic, Odds
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.model.arrays import Array

_WORTH_A_FIX = 0.005
_IMAGE_ONLY = "Image only: no worker outlined it."
_UNMATCHED = "Workers disagree: no outline fits it."
_SPLIT_BY_SOME = "Workers disagree: some drew a smaller cell in it."
_JOINED_BY_SOME = "Workers disagree: some joined it to a neighbour."
_MISSED_BY_SOME = "Workers disagree: some did not outline it."
_FAINT_AROUND = "Faint wall: one of its walls may not be real."
_FAINT_INSIDE = "Faint wall: there may be one inside it."
_TOO_LARGE = "Odd size or shape: it may be two cells."
_TOO_SMALL = "Odd size or shape: it may be part of a neighbour."
_FINE = "Nothing looks wrong."


@dataclass(frozen=True, eq=False)
class _Findings:
    """Indexed by cell id."""

    suspicion: Array
    reason: Array
    fix: Array
    fix_with: Array


def doubts(clues: Clues, problem: Problem) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cell table and the wall table.

    `suspicion` is the chance that a cell is wrong. `support` is "workers" if a credible outline
    fits it, and otherwise "image". `fix` is "merge" (with the cell `fix_with`), "split", "delete"
    or empty.
    """
    method = problem.parameters.method
    odds = OF_PLUS if method == "iastaple-plus" else OF_OTHERS
    # Without the image, even a cell that no outline fits can only have come from the votes.
    by_image = (clues.outlines == 0) & method.startswith("iastaple")
    false = _chance(odds.false_wall, clues.of_walls)
    if problem.packed:
        found = _of_packed(clues, odds, false, by_image)
    else:
        found = _of_objects(clues, problem.coverage)
    ids, centroid = clues.geometry.ids, clues.geometry.centroid
    cells = {
        "cell": ids,
        "area": clues.geometry.area,
        "x": centroid[:, 1] + 0.5,
        "y": centroid[:, 0] + 0.5,
        "suspicion": found.suspicion[ids],
        "reason": pd.array(found.reason[ids], dtype="str"),
        "support": pd.array(np.where(by_image[ids], "image", "workers"), dtype="str"),
        "outlines": clues.outlines[ids],
        "fix": pd.array(found.fix[ids], dtype="str"),
        "fix_with": found.fix_with[ids],
    }
    walls = {"a": clues.lower, "b": clues.higher, "length": clues.length, "probability": 1 - false}
    return pd.DataFrame(cells), pd.DataFrame(walls)


def _chance(model: Logistic, clues: dict[str, Array]) -> Array:
    return sigmoid(
        model.bias + np.sum([model.weights[name] * clues[name] for name in clues], axis=0)
    )


def _of_packed(clues: Clues, odds: Odds, false: Array, by_image: Array) -> _Findings:
    size, lower, higher = len(clues.outlines), clues.lower, clues.higher
    # A false wall is one error, which its two cells share.
    share = np.tile(false * np.minimum(clues.stake[lower], clues.stake[higher]) / 2, 2)
    ends, others = np.r_[lower, higher], np.r_[higher, lower]
    walls_hold = np.exp(np.bincount(ends, np.log1p(-share), size))
    inside = _chance(odds.wrong_cell, clues.of_cells) * clues.stake
    suspicion = 1 - walls_hold * (1 - inside)

    order = np.argsort(share, kind="stable")
    partner, joined = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    partner[ends[order]] = others[order]
    joined[ends[order]] = np.tile(clues.joined > 0.4, 2)[order]
    dwarfed = clues.of_cells["smaller"] > 1
    merge = ((1 - walls_hold > inside) | dwarfed) & (partner > 0)

    def weight_of(*names: str) -> Array:
        terms = (odds.wrong_cell.weights[name] * clues.of_cells[name] for name in names)
        return sum((term - np.median(term) for term in terms), np.zeros(size))

    faint, odd = weight_of("dropped wall", "stray membrane"), weight_of("larger", "sides")
    worth = suspicion >= _WORTH_A_FIX
    reasons = {
        _JOINED_BY_SOME: worth & merge & joined,
        _TOO_SMALL: worth & merge & dwarfed,
        _FAINT_AROUND: worth & merge,
        _SPLIT_BY_SOME: worth & ((clues.cut > 0.5) | (clues.of_cells["tiny outlines"] > 0.3)),
        _FAINT_INSIDE: worth & (faint > np.maximum(odd, 0.5)),
        _TOO_LARGE: worth & (odd > 0.5),
        _IMAGE_ONLY: by_image,
        _UNMATCHED: clues.outlines == 0,
    }
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    split = np.isin(reason, [_SPLIT_BY_SOME, _FAINT_INSIDE, _TOO_LARGE])
    fix = np.select([worth & merge, split], ["merge", "split"], "")
    return _Findings(suspicion, reason, fix, partner * (fix == "merge"))


def _of_objects(clues: Clues, coverage: Array) -> _Findings:
    """An object is in doubt as far as those who saw the place did not draw it."""
    seen = np.zeros(len(clues.outlines))
    seen[clues.geometry.ids] = coverage[tuple(np.rint(clues.geometry.centroid).astype(int).T)]
    drawn = np.minimum(clues.outlines, seen)
    suspicion = (1 - (drawn + 0.5) / (seen + 1)) ** 2
    split = clues.cut > np.maximum(clues.agree, 1.5)
    reasons = {_IMAGE_ONLY: seen == 0, _SPLIT_BY_SOME: split, _MISSED_BY_SOME: drawn < seen}
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    fix = np.select([split, drawn < seen / 2], ["split", "delete"], "")
    return _Findings(suspicion, reason, fix, np.zeros(len(seen), np.int64))
