"""Says how likely each cell and wall is to be wrong, why, and what might mend it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_iastaple.errors import count
from napari_iastaple.fusion.finish.cell_table import cell_table
from napari_iastaple.fusion.finish.error_features import ErrorFeatures
from napari_iastaple.fusion.logistic import Logistic, load_weights, sigmoid
from napari_iastaple.fusion.problem import Method
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.result import (
    DRAFT_ONLY,
    IMAGE_ONLY,
    JOINED_BY_SOME,
    SPLIT_BY_SOME,
    UNCONFIRMED,
)

_WORTH_A_FIX = 0.005
_OVERRULED_SUSPICION = 0.25
_UNCONFIRMED_SUSPICION = 0.5
"""Nothing tells a lone outline from a scribble if the image shows neither."""
_DENIED_SUSPICION = 0.1
"""The least for a wall that as many workers deny as draw."""
_ERRORS_PER_WALL = 2
"""A wall that is wrong spoils the cells on both of its sides."""
_MOST_SUSPECT, _POWERS = 0.9, np.geomspace(1, 50, 20)
"""The highest mean suspicion, and the powers tried on each cell's chance of being right."""
_OVERRULED = "Overruled: a worker drew a wall in it, which the image does not show."
_UNMATCHED = "Workers disagree: no outline fits it."
_FAINT_AROUND = "Faint wall: one of its walls may not be real."
_FAINT_INSIDE = "Faint wall: there may be one inside it."
_TOO_LARGE = "Odd size or shape: it may be two cells."
_TOO_SMALL = "Odd size or shape: it may be part of a neighbour."
_FINE = "Nothing looks wrong."


@dataclass(frozen=True, eq=False)
class Findings:
    """Indexed by cell id."""

    suspicion: Array
    reason: Array
    fix: Array
    fix_with: Array
    more: float = 0.0
    fewer: float = 0.0
    """How many cells are expected to be missing from the count, and to be too many in it."""


def cell_tables(
    cells: Labels, features: ErrorFeatures, method: Method, missed: float, *, rim: bool
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[int, int]]:
    """The cell table, the wall table, and an interval for the number of cells."""
    models = load_weights(method.suspicion_weights)
    # Without the image, even a cell that no outline fits can only have come from the votes.
    by_image = (features.outlines == 0) & method.reads_image
    false = _false_walls(features, models)
    found = cell_findings(features, models, method.reads_image)
    support = np.select([~by_image, features.drafted], ["workers", "draft"], "image")
    columns = found.suspicion, found.reason, support, features.outlines, found.fix, found.fix_with
    table = cell_table(cells, rim, *(each[features.geometry.ids] for each in columns))
    walls = {
        "a": features.lower,
        "b": features.higher,
        "length": features.length,
        "probability": 1 - false,
    }
    return table, pd.DataFrame(walls), count_interval(len(table), found.more + missed, found.fewer)


def overruled_walls(features: ErrorFeatures) -> tuple[str, ...]:
    """A message, if walls that nobody disputes were removed."""
    if not (number := int(features.overruled[features.geometry.ids].sum())):
        return ()
    return (
        f"In {count(number, 'cell')}, a wall that a worker drew was removed, because the image "
        "does not show it. The review lists each as overruled.",
    )


def count_interval(cells: int, more: float, fewer: float) -> tuple[int, int]:
    """Two standard deviations, given that each expectation may itself be off by a third."""
    spread = 2 * np.sqrt(more + fewer + (more**2 + fewer**2) / 9)
    middle = cells + more - fewer
    return max(0, min(cells, round(middle - spread))), max(cells, round(middle + spread))


def cell_findings(
    features: ErrorFeatures, models: dict[str, Logistic], reads_image: bool
) -> Findings:
    """The suspicion of each packed cell, by the models of a file in `weights`."""
    wrong_cell, by_image = models["wrong_cell"], (features.outlines == 0) & reads_image
    false = _false_walls(features, models)
    size, lower, higher = len(features.outlines), features.lower, features.higher
    # A false wall is one error, which its two cells share.
    share = np.tile(false * np.minimum(features.stake[lower], features.stake[higher]) / 2, 2)
    ends, others = np.r_[lower, higher], np.r_[higher, lower]
    walls_hold = np.exp(np.bincount(ends, np.log1p(-share), size))
    inside = sigmoid(wrong_cell.log_odds(features.of_cells)) * features.stake
    # The image cannot show that a worker saw no wall.
    inside[features.overruled] = inside[features.overruled].clip(min=_OVERRULED_SUSPICION)
    inside[features.unconfirmed] = inside[features.unconfirmed].clip(min=_UNCONFIRMED_SUSPICION)
    fitted = 1 - walls_hold * (1 - inside)
    suspicion = _as_measured(fitted, features)

    order = np.argsort(share, kind="stable")
    partner, joined = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    partner[ends[order]] = others[order]
    joined[ends[order]] = np.tile(features.joined > 0.4, 2)[order]
    dwarfed = features.of_cells["smaller"] > 1
    merge = ((1 - walls_hold > inside) | dwarfed) & (partner > 0) & ~features.overruled

    def weight_of(*names: str) -> Array:
        terms = (wrong_cell.weights[name] * features.of_cells[name] for name in names)
        return sum((term - np.median(term) for term in terms), np.zeros(size))

    faint, odd = weight_of("dropped wall", "stray membrane"), weight_of("larger", "sides")
    worth = (suspicion >= _WORTH_A_FIX) & ~features.unconfirmed
    reasons = {
        _OVERRULED: features.overruled,
        UNCONFIRMED: features.unconfirmed & (features.outlines == 1),
        JOINED_BY_SOME: worth & merge & joined,
        _TOO_SMALL: worth & merge & dwarfed,
        _FAINT_AROUND: worth & merge,
        SPLIT_BY_SOME: worth & ((features.cut > 0.5) | (features.of_cells["tiny outlines"] > 0.3)),
        _FAINT_INSIDE: worth & (faint > np.maximum(odd, 0.5)),
        _TOO_LARGE: worth & (odd > 0.5),
        DRAFT_ONLY: by_image & features.drafted,
        IMAGE_ONLY: by_image,
        _UNMATCHED: features.outlines == 0,
    }
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    split = np.isin(reason, [_OVERRULED, SPLIT_BY_SOME, _FAINT_INSIDE, _TOO_LARGE])
    fix = np.select([worth & merge, split], ["merge", "split"], "")
    raised = (suspicion[features.geometry.ids].sum() + 1) / (
        fitted[features.geometry.ids].sum() + 1
    )
    return Findings(
        suspicion,
        reason,
        fix,
        partner * (fix == "merge"),
        float(raised * inside[features.geometry.ids].sum()),
        float(raised * share.sum()),
    )


def _false_walls(features: ErrorFeatures, models: dict[str, Logistic]) -> Array:
    """However plain a wall looks, it is suspect if a fair share of the workers deny it."""
    drawn = np.maximum(features.agree[features.lower], features.agree[features.higher])
    denied = features.joined / (features.joined + drawn).clip(min=1)
    fitted = sigmoid(models["false_wall"].log_odds(features.of_walls))
    return np.maximum(fitted, _DENIED_SUSPICION * (2 * denied).clip(max=1) ** 2)


def _as_measured(suspicion: Array, features: ErrorFeatures) -> Array:
    """Raised until the cells that no outline fits err as often as the image does on those outlined.

    The fitted weights know only other tissues. They keep the order, and the job sets the level. It
    is never lowered, since the image's models have seen the outlined cells.
    """
    ids = features.geometry.ids
    alone = ids[features.outlines[ids] == 0]
    share = min(_ERRORS_PER_WALL * features.image_errors, _MOST_SUSPECT)
    wanted, right = share * features.stake[alone].sum(), 1 - suspicion[alone]

    power = np.interp(wanted, [(1 - right**each).sum() for each in _POWERS], _POWERS)
    raised = suspicion.copy()
    raised[alone] = 1 - right**power
    return raised
