"""Measures what speaks for and against each cell and each wall of a result."""

from dataclasses import dataclass

import numpy as np

from napari_iastaple.fusion.problem import Estimate
from napari_iastaple.geometry.labels import (
    Geometry,
    measure,
    origins,
    unique_pairs,
    wall_contacts,
    wall_index,
)
from napari_iastaple.geometry.outlines import Cover, Outlines
from napari_iastaple.model.arrays import Array, Labels, Mask

_GOOD_SKILL = 0.8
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
    overruled: Mask
    """Outlines cut the cell in two, and none holds it whole."""
    unconfirmed: Mask
    """At most one outline fits the cell, and the image bears out none of the job's outlines."""
    drafted: Mask
    of_cells: dict[str, Array]
    of_walls: dict[str, Array]
    image_errors: float
    """See `Verdicts`; 0 for a method that has none."""


def error_features(
    cells: Labels, mask: Mask, estimate: Estimate, outlines: Outlines, cover: Cover, trust: Array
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

    enclosed = np.bincount(cover.outline, cover.pixels)[cover.outline]
    of_cell, of_outline = cover.pixels / area[cover.cell], cover.pixels / enclosed
    iou, weight = cover.iou(len(trust), area), trust[cover.outline]
    twins = _twins(outlines)
    independent, copied = (trust / twins)[cover.outline], np.sum(twins > 1) / max(len(twins), 1)
    agree = np.bincount(cover.cell, independent * (iou > 0.6), size)
    cut = np.bincount(cover.cell, weight * ((of_outline > 0.5) & (of_cell < 0.6)), size)
    tiny = (of_outline > 0.25) & (of_cell < 0.2) & (enclosed < area[cover.cell] / 4)
    fitting = np.bincount(cover.cell[(iou > 0.5) & (weight > 0)], minlength=size)

    width = estimate.model.membrane_width
    stray = _stray(cells, mask, estimate.probability, round(0.6 * width), size)
    kept, seen, hidden, drafted = _verdicts(cells, estimate, lower, higher, size)
    joined = _joined(cover, of_cell > 0.5, trust, lower, higher)
    skill = None if estimate.verdicts is None else estimate.verdicts.image_skill
    poor = 0.0 if skill is None else max(_GOOD_SKILL - skill, 0) / _GOOD_SKILL
    alone, one_source = np.exp(-agree), min(10 * poor * copied, 1)
    part = (of_outline > 0.8) & (of_cell > 0.25) & (of_cell < 0.75)
    overruled = (np.bincount(cover.cell, weight * part, size) > 1.5) & (agree < 0.3)
    of_cells = {
        "poor image, one source": np.full(size, one_source),
        "poor image": np.full(size, poor),
        "poor image alone": poor * alone,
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
        "poor image": np.full(len(lower), poor),
        "poor image alone": poor * alone[small],
        "verdict": kept,
        "image": seen,
        "poor image, one source": np.full(len(lower), one_source),
        "membrane": np.bincount(wall, along, len(lower)) / length,
        "agreeing outlines": np.log1p(agree[lower]) + np.log1p(agree[higher]),
        # A verdict has already heard these.
        "joining outlines": np.log1p(joined) * (estimate.verdicts is None),
        "smaller": (-excess[small]).clip(0, 3),
        "contact": np.log(length / np.sqrt(area[small])).clip(-2, 1),
    }
    return ErrorFeatures(
        geometry,
        lower,
        higher,
        length,
        fitting,
        agree,
        cut,
        joined,
        stake,
        overruled,
        (fitting <= 1) & ~drafted & (estimate.verdicts is not None and skill is None),
        drafted,
        of_cells,
        of_walls,
        0.0 if estimate.verdicts is None else estimate.verdicts.image_errors,
    )


def _twins(outlines: Outlines) -> Array:
    """How many outlines are just like each, as when everybody left a machine's draft unchanged."""
    place = outlines.centres.round(2) @ np.array([1, np.sqrt(2)]) + np.pi * outlines.area
    _, index, counts = np.unique(place, return_inverse=True, return_counts=True)
    return counts[index]


def _joined(cover: Cover, held: Mask, trust: Array, lower: Array, higher: Array) -> Array:
    polygon, cell, total = cover.outline[held], cover.cell[held], np.zeros(len(lower))
    # An outline that holds more than a handful of cells is no opinion about any one wall.
    for apart in range(1, 5):
        both = np.flatnonzero(polygon[apart:] == polygon[:-apart])
        wall = wall_index(lower, higher, cell[both], cell[both + apart])
        np.add.at(total, wall[wall >= 0], trust[polygon[both[wall >= 0]]])
    return total


def _verdicts(
    cells: Labels, estimate: Estimate, lower: Array, higher: Array, size: int
) -> tuple[Array, Array, Array, Mask]:
    """The method's own log odds for each wall and within each cell, and the draft's cells."""
    verdicts = estimate.verdicts
    if verdicts is None:
        return np.zeros(len(lower)), np.zeros(len(lower)), np.zeros(size), np.zeros(size, np.bool_)
    origin = origins(cells, verdicts.cells)
    wall = wall_index(verdicts.lower, verdicts.higher, origin[lower], origin[higher])
    kept = np.append(verdicts.kept, _SURE)[wall]
    seen = np.append(verdicts.seen, _SURE)[wall]
    return (
        kept.clip(0, _SURE),
        seen.clip(-4, 4),
        verdicts.hidden[origin].clip(-_SURE, 0),
        verdicts.drafted[origin],
    )


def _stray(cells: Labels, mask: Mask, probability: Array, reach: int, size: int) -> Array:
    """For each cell, the probability summed further than `reach` from its membranes."""
    far = np.pad(~mask, reach)
    (rows, columns), both = mask.shape, 2 * reach
    stray = (probability > 0.02) & ~mask
    for top, left in ((0, reach), (both, reach), (reach, 0), (reach, both)):
        stray &= far[top : top + rows, left : left + columns]
    return np.bincount(cells[stray], probability[stray], size)
