"""Says how likely each cell and wall is to be wrong, why, and what might mend it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_iastaple.arrays import Array, Labels, Mask
from napari_iastaple.fusion.baselines import sigmoid
from napari_iastaple.fusion.problem import Estimate, Method, Problem
from napari_iastaple.fusion.weights import Logistic, load_weights
from napari_iastaple.geometry.labels import Geometry, measure, unique_pairs, wall_contacts
from napari_iastaple.geometry.outlines import Cover
from napari_iastaple.parallel import kernel

_SURE = 8.0
"""Log odds beyond this say nothing more."""


@dataclass(frozen=True, eq=False)
class ErrorFeatures:
    """Arrays for cells are indexed by id; those for walls follow `lower` and `higher`."""

    geometry: Geometry
    lower: Array
    higher: Array
    length: Array
    outlines: Array
    """How many credible outlines fit each cell."""
    agree: Array
    cut: Array
    """The weight of the outlines that fit each cell well, and of those that take a part of it."""
    joined: Array
    """For each wall, the weight of the outlines that hold the cells on both of its sides."""
    stake: Array
    """1 for a whole cell, and less for a sliver at the image's edge, which matters little."""
    of_cells: dict[str, Array]
    of_walls: dict[str, Array]


def error_features(
    cells: Labels, mask: Mask, estimate: Estimate, cover: Cover, trust: Array
) -> ErrorFeatures:
    """`cover` is of the final `cells`, and `trust` has a weight for each outline."""
    geometry, size = measure(cells), int(cells.max()) + 1
    area, perimeter, at_edge = np.ones(size), np.ones(size), np.zeros(size, np.bool_)
    area[geometry.ids], perimeter[geometry.ids] = geometry.area, geometry.perimeter
    box = geometry.box
    at_edge[geometry.ids] = (box[:, :2] == 0).any(1) | (box[:, 2:] == cells.shape).any(1)
    stake = np.where(at_edge, (area / np.median(geometry.area if size > 1 else 1)).clip(max=1), 1)

    first, second, pixel = wall_contacts(cells)
    lower, higher, wall = unique_pairs(first, second)
    length = np.bincount(wall, minlength=len(lower))
    along = np.nan_to_num(estimate.probability.reshape(-1)[pixel])
    ends, others = np.r_[lower, higher], np.r_[higher, lower]
    sides = np.bincount(ends, minlength=size)
    around = np.bincount(ends, np.log(area[others]), size) / sides.clip(min=1)
    excess = np.where(sides > 0, np.log(area) - around, 0)
    small = np.where(area[lower] < area[higher], lower, higher)
    walled = np.bincount(ends, np.r_[length, length], size)

    enclosed = np.bincount(cover.polygon, cover.pixels)[cover.polygon]
    of_cell, of_outline = cover.pixels / area[cover.cell], cover.pixels / enclosed
    iou, weight = cover.iou(len(trust), area), trust[cover.polygon]
    agree = np.bincount(cover.cell, weight * (iou > 0.6), size)
    cut = np.bincount(cover.cell, weight * ((of_outline > 0.5) & (of_cell < 0.6)), size)
    tiny = (of_outline > 0.25) & (of_cell < 0.2) & (enclosed < area[cover.cell] / 4)
    outlines = np.bincount(cover.cell[(iou > 0.5) & (weight > 0)], minlength=size)

    width = estimate.model.membrane_width
    stray = _stray(cells, mask, estimate.probability, round(0.6 * width), size)
    kept, hidden = _verdicts(cells, estimate, lower, higher, size)
    joined = _joined(cover, of_cell > 0.5, trust, lower, higher)
    of_cells = {
        "dropped wall": hidden,
        "stray membrane": np.sqrt(stray / np.sqrt(area) / width),
        "agreeing outlines": np.log1p(agree),
        "tiny outlines": np.log1p(np.bincount(cover.cell, weight * tiny, size)),
        "larger": excess.clip(0, 2),
        "smaller": (-excess).clip(0, 3) * ~at_edge,
        "sides": (sides - 6.0).clip(-3, 4),
        "open rim": (1 - walled / perimeter / 0.9).clip(0, 1) * ~at_edge,
    }
    of_walls = {
        "verdict": kept,
        "membrane": np.bincount(wall, along, len(lower)) / length,
        "agreeing outlines": np.log1p(agree[lower]) + np.log1p(agree[higher]),
        # A verdict has already heard these.
        "joining outlines": np.log1p(joined) * (estimate.verdicts is None),
        "smaller": (-excess[small]).clip(0, 3),
        "contact": np.log(length / np.sqrt(area[small])).clip(-2, 1),
    }
    return ErrorFeatures(
        geometry, lower, higher, length, outlines, agree, cut, joined, stake, of_cells, of_walls
    )


def _joined(cover: Cover, held: Mask, trust: Array, lower: Array, higher: Array) -> Array:
    polygon, cell, total = cover.polygon[held], cover.cell[held], np.zeros(len(lower))
    # An outline that holds more than a handful of cells is no opinion about any one wall.
    for apart in range(1, 5):
        both = np.flatnonzero(polygon[apart:] == polygon[:-apart])
        wall = _find(lower, higher, cell[both], cell[both + apart])
        np.add.at(total, wall[wall >= 0], trust[polygon[both[wall >= 0]]])
    return total


def _verdicts(
    cells: Labels, estimate: Estimate, lower: Array, higher: Array, size: int
) -> tuple[Array, Array]:
    """The method's own log odds for each wall and within each cell; 0 if it has none."""
    verdicts = estimate.verdicts
    if verdicts is None or estimate.cells is None:
        return np.zeros(len(lower)), np.zeros(size)
    origin = _origins(cells, estimate.cells, size)
    wall = _find(verdicts.lower, verdicts.higher, origin[lower], origin[higher])
    kept = np.append(verdicts.kept, _SURE)[wall]
    return kept.clip(0, _SURE), verdicts.hidden[origin].clip(-_SURE, 0)


def _find(lower: Array, higher: Array, first: Array, second: Array) -> Array:
    """The index of the wall between each `first` and `second`, or -1."""
    keys = np.append(lower << 32 | higher, np.iinfo(np.int64).max)
    wanted = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    place = np.searchsorted(keys, wanted)
    return np.where(keys[place] == wanted, place, -1)


@kernel
def _origins(cells: Labels, earlier: Labels, size: int) -> Array:
    origin = np.zeros(size, np.int32)
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            if earlier[row, column]:
                origin[cells[row, column]] = earlier[row, column]
    return origin


@kernel
def _stray(cells: Labels, mask: Mask, probability: Array, reach: int, size: int) -> Array:
    """For each cell, the probability summed further than `reach` from its membranes."""
    sums = np.zeros(size)
    for row in range(reach, cells.shape[0] - reach):
        for column in range(reach, cells.shape[1] - reach):
            chance = probability[row, column]
            if chance > 0.02 and not mask[row, column]:
                near = mask[row - reach, column] | mask[row + reach, column]
                near |= mask[row, column - reach] | mask[row, column + reach]
                sums[cells[row, column]] += chance * (not near)
    return sums


_WORTH_A_FIX = 0.005
_IMAGE_ONLY = "Image only: no worker outlined it."
_UNMATCHED = "Workers disagree: no outline fits it."
_SPLIT_BY_SOME = "Workers disagree: some drew a smaller cell in it."
_JOINED_BY_SOME = "Workers disagree: some joined it to a neighbour."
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


def doubts(
    features: ErrorFeatures, problem: Problem, method: Method, found: Findings | None = None
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[int, int]]:
    """The cell table, the wall table, and an interval for the number of cells.

    `suspicion` is the chance that a cell is wrong. `support` is "workers" if a credible outline
    fits it, and otherwise "image". `fix` is "merge" (with the cell `fix_with`), "split", "delete"
    or empty.
    """
    models = load_weights(method.doubt_weights)
    # Without the image, even a cell that no outline fits can only have come from the votes.
    by_image = (features.outlines == 0) & method.reads_image
    false = sigmoid(models["false_wall"].log_odds(features.of_walls))
    if found is None:
        found = _of_packed(features, models["wrong_cell"], false, by_image)
    ids, centroid = features.geometry.ids, features.geometry.centroid
    cells = {
        "cell": ids,
        "area": features.geometry.area,
        "x": centroid[:, 1] + 0.5,
        "y": centroid[:, 0] + 0.5,
        "suspicion": found.suspicion[ids],
        "reason": pd.array(found.reason[ids], dtype="str"),
        "support": pd.array(np.where(by_image[ids], "image", "workers"), dtype="str"),
        "outlines": features.outlines[ids],
        "fix": pd.array(found.fix[ids], dtype="str"),
        "fix_with": found.fix_with[ids],
    }
    walls = {
        "a": features.lower,
        "b": features.higher,
        "length": features.length,
        "probability": 1 - false,
    }
    return pd.DataFrame(cells), pd.DataFrame(walls), _count_interval(len(ids), found)


def _count_interval(count: int, found: Findings) -> tuple[int, int]:
    """Two standard deviations, given that each expectation may itself be off by a third."""
    spread = 2 * np.sqrt(found.more + found.fewer + (found.more**2 + found.fewer**2) / 9)
    middle = count + found.more - found.fewer
    return max(0, min(count, round(middle - spread))), max(count, round(middle + spread))


def _of_packed(
    features: ErrorFeatures, wrong_cell: Logistic, false: Array, by_image: Array
) -> Findings:
    size, lower, higher = len(features.outlines), features.lower, features.higher
    # A false wall is one error, which its two cells share.
    share = np.tile(false * np.minimum(features.stake[lower], features.stake[higher]) / 2, 2)
    ends, others = np.r_[lower, higher], np.r_[higher, lower]
    walls_hold = np.exp(np.bincount(ends, np.log1p(-share), size))
    inside = sigmoid(wrong_cell.log_odds(features.of_cells)) * features.stake
    suspicion = 1 - walls_hold * (1 - inside)

    order = np.argsort(share, kind="stable")
    partner, joined = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    partner[ends[order]] = others[order]
    joined[ends[order]] = np.tile(features.joined > 0.4, 2)[order]
    dwarfed = features.of_cells["smaller"] > 1
    merge = ((1 - walls_hold > inside) | dwarfed) & (partner > 0)

    def weight_of(*names: str) -> Array:
        terms = (wrong_cell.weights[name] * features.of_cells[name] for name in names)
        return sum((term - np.median(term) for term in terms), np.zeros(size))

    faint, odd = weight_of("dropped wall", "stray membrane"), weight_of("larger", "sides")
    worth = suspicion >= _WORTH_A_FIX
    reasons = {
        _JOINED_BY_SOME: worth & merge & joined,
        _TOO_SMALL: worth & merge & dwarfed,
        _FAINT_AROUND: worth & merge,
        _SPLIT_BY_SOME: worth & ((features.cut > 0.5) | (features.of_cells["tiny outlines"] > 0.3)),
        _FAINT_INSIDE: worth & (faint > np.maximum(odd, 0.5)),
        _TOO_LARGE: worth & (odd > 0.5),
        _IMAGE_ONLY: by_image,
        _UNMATCHED: features.outlines == 0,
    }
    reason = np.select(list(reasons.values()), list(reasons), _FINE)
    split = np.isin(reason, [_SPLIT_BY_SOME, _FAINT_INSIDE, _TOO_LARGE])
    fix = np.select([worth & merge, split], ["merge", "split"], "")
    return Findings(
        suspicion,
        reason,
        fix,
        partner * (fix == "merge"),
        float(inside[features.geometry.ids].sum()),
        float(share.sum()),
    )
