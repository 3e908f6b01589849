"""Links the cells of one frame to those of the next, with divisions, losses and newcomers.

Each way in which a cell may go on has a likelihood, and the likeliest set of them that uses no cell
twice is chosen. The tissue's drift and the likelihoods' scales are learned from a first choice.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy  # Loads its solver, trees and transforms on first use, which only a movie makes.
from scipy.ndimage import find_objects, fourier_gaussian
from scipy.sparse import csr_array

from napari_iastaple.geometry.labels import areas, fill_walls, measure, overlaps
from napari_iastaple.geometry.slices import volume_neighbours
from napari_iastaple.model.arrays import Array, Labels, Mask

_CANDIDATES, _AROUND = 6, 12
"""A cell may go on as one of so many nearest, and drifts as do so many round it."""
_TAILS = 5
"""The degrees of freedom of Student's t, which allows for the odd cell that jumps or swells."""
_PRIOR_CELLS = 10
"""What is expected of any movie counts as so many of its own cells."""
_USUAL_STEP, _USUAL_GROWTH = 0.2, 0.25
"""The spread of a cell's own step, in cell widths, and of the change in its log size."""
_CUT_GROWTH, _CUT_SIZE = 0.5, 2.0
"""The spread of that change, and of the log size itself, for a cell that the image's edge cuts."""
_DIVISIONS, _LOSSES, _NEWCOMERS, _CROSSINGS = 0.02, 0.02, 0.005, 0.2
"""The usual shares of the cells that divide, vanish and appear; and that do so at the rim."""
_OVERLAP_SAY, _EVEN_OVERLAP = 12.0, 0.4
"""The log odds that a fate gains for each unit of IoU beyond that which says nothing."""
_SISTERS_APART, _SISTERS_SPREAD = 0.73, 0.25
"""Daughters' centres lie this many of their joint widths apart. That varies by the same share as
their sizes do."""
_RIPENESS = 3.0
"""The rate of division rises with this power of a cell's size."""
_HOPELESS = 10.0
"""A fate is not considered if its log likelihood is so far below the cell's best."""


@dataclass(frozen=True, eq=False)
class Cells:
    """What linking needs of one frame. Cells are numbered from 0, in the order of `ids`."""

    ids: Array
    centre: Array
    size: Array
    """The log of the area or volume."""
    territory: Labels
    """For each pixel, the nearest cell; -1 on a slice that has none."""
    beside: csr_array
    """1 for each two cells whose territories touch."""
    at_rim: Mask
    cut: Mask
    """Whether each cell's territory reaches the image's edge, and whether the cell itself does."""
    room: float
    """The usual free space between two cells, in pixels."""
    labels: Labels
    """Each cell's number plus 1."""
    edges: Mask
    depth: float = 1.0
    """A slice's thickness in pixels, which `centre` and `size` allow for."""

    @classmethod
    def of(cls, labels: Labels) -> "Cells":
        found = measure(labels)
        ids, area, centre = (
            each[found.ids > 0] for each in (found.ids, found.area, found.centroid)
        )
        numbered = np.searchsorted(np.r_[0, ids], labels).astype(np.int32)
        filled = fill_walls(numbered)
        lower, higher, _ = volume_neighbours(filled)
        ends = np.r_[lower, higher] - 1, np.r_[higher, lower] - 1
        beside = csr_array((np.ones(2 * len(lower)), ends), (len(ids),) * 2)
        at_rim, cut = (
            np.isin(
                np.arange(len(ids)) + 1,
                np.concatenate([each.take([0, -1], axis).ravel() for axis in range(each.ndim)]),
            )
            for each in (filled, numbered)
        )
        widths = np.array([areas(filled, len(ids) + 1)[1:], area]) ** (1 / labels.ndim)
        room = float(np.median(widths[0] - widths[1])) if len(ids) else 0.0
        edges = (np.diff(numbered, append=0) != 0) | (np.diff(numbered, axis=-2, append=0) != 0)
        size = np.log(area)
        return cls(ids, centre, size, filled - 1, beside, at_rim, cut, room, numbered, edges)

    @property
    def width(self) -> float:
        return float(np.exp(np.median(self.size) / self.centre.shape[1]))

    @property
    def spacing(self) -> Array:
        return np.array([self.depth, 1, 1][-self.labels.ndim :])

    def stretched(self, depth: float) -> "Cells":
        centre, room = self.centre * [depth, 1, 1], self.room * depth ** (1 / 3)
        return replace(self, centre=centre, size=self.size + np.log(depth), room=room, depth=depth)

    def in_view(self, places: Array) -> Mask:
        pixels = np.rint(places / self.spacing)
        return np.asarray(((pixels >= 0) & (pixels < self.labels.shape)).all(axis=1))


@dataclass(frozen=True, eq=False)
class _Fates:
    """Ways in which cells go on. The two heirs are the same cell unless it divides."""

    cell: Array
    first: Array
    second: Array

    @property
    def divides(self) -> Mask:
        return np.asarray(self.first != self.second)

    def where(self, kept: Array) -> "_Fates":
        return _Fates(self.cell[kept], self.first[kept], self.second[kept])


def link(before: Cells, after: Cells, fixed: Mapping[int, int] | None = None) -> Array:
    """For each cell of `after`, the id of the one that it comes from, or 0. Daughters share one.

    `fixed` holds the user's word on that, by id. Such cells take no part in other links.
    """
    origin = np.zeros(len(after.ids), np.int64)
    if not len(before.ids) or not len(after.ids):
        return origin
    given = np.isin(after.ids, list(fixed or ()))
    origin[given] = [(fixed or {})[cell] for cell in after.ids[given].tolist()]
    origin *= np.isin(origin, before.ids)
    taken = np.isin(before.ids, origin)
    if before.labels.ndim == 3:
        depth = _slice_depth(before.labels)
        before, after = before.stretched(depth), after.stretched(depth)

    def solve(expected: Array, earlier: _Fates | None) -> tuple[float, _Fates, Array]:
        fates = _possible(expected, after)
        fates = fates.where(~(taken[fates.cell] | given[fates.first] | given[fates.second]))
        lost, new = _log_unlinked(before, after, expected, earlier)
        gain = _log_likelihood(before, after, expected, fates, earlier)
        gain -= lost[fates.cell] + new[fates.first] + fates.divides * new[fates.second]
        kept = _likeliest(fates, gain, len(before.ids), len(after.ids))
        total = gain[kept].sum() + lost.sum() + new.sum() + _log_drift(before, expected)
        return total, fates.where(kept), expected

    starts = (solve(before.centre + drift, None) for drift in _likely_drifts(before, after))
    _, chosen, expected = max(starts, key=lambda each: each[0])
    _, chosen, _ = solve(_drifted(before, after, chosen, expected), chosen)
    origin[chosen.first] = origin[chosen.second] = before.ids[chosen.cell]
    return origin


def nearest(points: Array, places: Array, count: int) -> tuple[Array, Array]:
    """For each place, the distances and the indices of up to `count` nearest points."""
    apart, near = scipy.spatial.KDTree(points).query(
        places, [*range(1, min(count, len(points)) + 1)]
    )
    return np.asarray(apart), np.asarray(near)


def _slice_depth(labels: Labels) -> float:
    """The thickness of a slice that makes cells round. Labels seldom state their voxel size."""
    boxes = [box for box in find_objects(labels) if box]
    deep, high, wide = np.array([[side.stop - side.start for side in box] for box in boxes]).T
    return float(np.median(np.sqrt(high * wide) / deep))


def _log_drift(before: Cells, expected: Array) -> float:
    """The log odds of a drift against none. Without them, drift would explain any lone cell."""
    square, axes = ((expected - before.centre) ** 2).sum(axis=1).mean(), expected.shape[1]
    if not square:
        return 0.0
    none = _log_student(0 * square, _USUAL_STEP * before.width, axes)
    return float(_log_student(square, before.width, axes) - none)


def _likely_drifts(before: Cells, after: Cells) -> Iterator[Array]:
    """No drift; a shift of the whole; and for each cell, the step that suits those round it."""
    shape, width, centre = np.array(before.labels.shape), before.width, before.centre
    own, other = (
        scipy.fft.rfftn(each.edges - np.float32(each.edges.mean())) for each in (before, after)
    )
    spectrum = fourier_gaussian(
        other * own.conj(), _USUAL_STEP * width / 2 / before.spacing, shape[-1]
    )
    match = scipy.fft.irfftn(spectrum, before.labels.shape)
    peak = np.array(np.unravel_index(match.argmax(), match.shape))
    shift = ((peak + shape // 2) % shape - shape // 2) * before.spacing
    yield 0 * shift
    if np.linalg.norm(shift) > _USUAL_STEP * width:
        yield shift

    near = np.concatenate([nearest(after.centre, centre + by, _AROUND)[1] for by in (0, shift)], 1)
    steps, around = after.centre[near] - centre[:, None], nearest(centre, centre, 2 * _AROUND)[1]
    places = centre[around][:, None] + steps[:, :, None]
    pixels = np.rint(places / after.spacing).astype(int).clip(0, shape - 1)
    hit = after.territory[*np.moveaxis(pixels, -1, 0)]
    off = ((after.centre[hit] - places) ** 2).sum(axis=-1) / (_USUAL_STEP * width) ** 2
    off += ((after.size[hit] - before.size[around][:, None]) / _USUAL_GROWTH) ** 2
    # Patterns repeat, so a longer step must fit better by more than chance would have it.
    far = np.log1p(np.linalg.norm(steps, axis=-1) / width) * np.sqrt(around.shape[1]) / 2
    best = ((1 / (1 + off / 4)).sum(axis=-1) - far).argmax(axis=1)
    yield np.median(steps[np.arange(len(steps)), best][around], axis=1)


def _drifted(before: Cells, after: Cells, chosen: _Fates, expected: Array) -> Array:
    """Where each cell would be if it moved as the others round it did."""
    if len(chosen.cell) < 2:
        return expected
    steps = _joined(after, chosen)[0] - before.centre[chosen.cell]
    apart, around = nearest(before.centre[chosen.cell], before.centre, _AROUND)
    odd = np.linalg.norm(steps[around] - np.median(steps[around], axis=1)[:, None], axis=-1)
    width = before.width
    weight = (apart > 0) / (1 + (apart / width) ** 2) / (1 + (2 * odd / width) ** 2) + 1e-12
    drift = np.einsum("ca,cax->cx", weight, steps[around]) / weight.sum(1)[:, None]
    # Free cells do not move as their neighbours do, so those count as far as they foretell steps.
    common = np.median(steps, axis=0)
    own, foretold = steps - common, drift[chosen.cell] - common
    trust = np.clip((own * foretold).sum() / ((foretold**2).sum() + 1e-12), 0, 1)
    return np.asarray(before.centre + common + trust * (drift - common))


def _possible(expected: Array, after: Cells) -> _Fates:
    near = nearest(after.centre, expected, _CANDIDATES)[1]
    one, other = np.triu_indices(near.shape[1])
    cell = np.arange(len(near)).repeat(len(one))
    fates = _Fates(cell, near[:, one].reshape(-1), near[:, other].reshape(-1))
    return fates.where(~fates.divides | (after.beside[fates.first, fates.second] > 0))


def _joined(after: Cells, fates: _Fates) -> tuple[Array, Array]:
    """The centre and the log size of each fate's heirs together."""
    first, second = after.size[fates.first], after.size[fates.second]
    both = np.logaddexp(first, second)
    share = np.exp(first - both)[:, None]
    centre = share * after.centre[fates.first] + (1 - share) * after.centre[fates.second]
    return centre, np.where(fates.divides, both, first)


def _log_student(squares: Array, spread: float | Array, axes: int = 1) -> Array:
    """The log density at some squared distances, with the normal distribution's constant."""
    tail = np.log1p(squares / spread**2 / _TAILS) * (_TAILS + axes) / 2
    return -tail - axes * np.log(np.sqrt(2 * np.pi) * spread)


def _rate(events: Mask, usual: float) -> float:
    return float((events.sum() + _PRIOR_CELLS * usual) / (len(events) + _PRIOR_CELLS))


def _spread(values: Array, usual: float) -> float:
    """A standard deviation about 0 that outliers do not sway."""
    own = 1.48 * np.median(abs(values)) if values.size else usual
    return float((len(values) * own + _PRIOR_CELLS * usual) / (len(values) + _PRIOR_CELLS))


def _log_likelihood(
    before: Cells, after: Cells, expected: Array, fates: _Fates, earlier: _Fates | None
) -> Array:
    """Of each fate, with the spreads and rates of an `earlier` choice if there is one."""
    known = earlier or fates.where(np.zeros(0, np.intp))
    width, axes, plain = before.width, expected.shape[1], known.where(~known.divides)
    # Before any link is known, the nearest cells tell how far free ones wander.
    shortest = abs(after.centre[nearest(after.centre, expected, 1)[1][:, 0]] - expected)
    usual = max(_USUAL_STEP * width, float(np.sqrt(np.mean(np.median(shortest, axis=0) ** 2))))
    step = _spread(after.centre[plain.first] - expected[plain.cell], usual)
    growth = _spread(after.size[plain.first] - before.size[plain.cell], _USUAL_GROWTH)
    mothers = known.where(known.divides)
    swelling = (_joined(after, mothers)[1] - before.size[mothers.cell]).sum()
    swelling /= len(mothers.cell) + _PRIOR_CELLS
    divisions = _rate(known.divides, _DIVISIONS)

    (centre, size), divides = _joined(after, fates), fates.divides
    fit = _log_student(((centre - expected[fates.cell]) ** 2).sum(axis=1), step, axes)
    cut = before.cut[fates.cell] | after.cut[fates.first] | after.cut[fates.second]
    grown = size - before.size[fates.cell] - divides * swelling
    fit += _log_student(grown**2, np.hypot(growth, _CUT_GROWTH * cut))
    iou = _iou(before, after, _overlap(before, after, expected), fates)
    # Cells that wander further than their width overlap nothing, and then that says nothing.
    say = _OVERLAP_SAY * (_USUAL_STEP * width / usual) ** 2
    # It says less, too, where cells have room to dart and daughters to part.
    fit += say / (1 + (after.room / width) ** 2) * (iou - _EVEN_OVERLAP)

    apart = np.linalg.norm(after.centre[fates.first] - after.centre[fates.second], axis=1)
    span = _SISTERS_APART * np.exp(size / axes)
    parting = np.hypot(_SISTERS_SPREAD * span, min(after.room / 2, width + step))
    sisters = _log_student((apart - span) ** 2, parting)
    sisters += _log_student(
        (after.size[fates.first] - after.size[fates.second]) ** 2, _SISTERS_SPREAD
    )
    ripe = np.exp(_RIPENESS * (before.size - np.median(before.size)).clip(-1, 1))
    rate = divisions * ripe[fates.cell] / ripe.mean()
    # The line between the daughters may point any way.
    fit += divides * (sisters + np.log(rate / (np.pi * np.maximum(span, apart) ** (axes - 1))))
    return np.asarray(fit)


def _log_unlinked(
    before: Cells, after: Cells, expected: Array, earlier: _Fates | None
) -> tuple[Array, Array]:
    """The log likelihood of each cell being lost, and of each in the next frame being new."""
    steps = (expected - before.centre)[nearest(expected, after.centre, 1)[1][:, 0]]
    stays, was_there = after.in_view(expected), before.in_view(after.centre - steps)
    lost = _shares(before, stays, earlier.cell if earlier else None, _LOSSES)
    heirs = np.r_[earlier.first, earlier.second] if earlier else None
    density = len(after.ids) / (after.territory.size * after.depth)
    new = np.log(_shares(after, was_there, heirs, _NEWCOMERS) * density)
    sizes = after.size - np.median(after.size)
    new += _log_student(sizes**2, np.where(after.cut, _CUT_SIZE, _spread(sizes, 2 * _USUAL_GROWTH)))
    return np.log(lost), new


def _overlap(before: Cells, after: Cells, expected: Array) -> csr_array:
    """The pixels that each cell, moved with the tissue, shares with each of the next frame."""
    pixels = np.nonzero(before.labels)
    cell, steps = (
        before.labels[pixels] - 1,
        np.rint((expected - before.centre) / before.spacing).astype(np.intp),
    )
    moved = zip(pixels, steps.T, after.labels.shape, strict=True)
    under = after.labels[*((at + step[cell]).clip(0, end - 1) for at, step, end in moved)]
    own, other, shared = overlaps(cell, under)
    return csr_array((shared, (own, other)), (len(before.ids), len(after.ids) + 1))[:, 1:]


def _iou(before: Cells, after: Cells, overlap: csr_array, fates: _Fates) -> Array:
    if not len(fates.cell):
        return np.zeros(0)
    shared = overlap[fates.cell, fates.first] + fates.divides * overlap[fates.cell, fates.second]
    both = np.exp(before.size[fates.cell]) + np.exp(_joined(after, fates)[1])
    return np.asarray(shared / (both - shared).clip(min=1))


def _shares(cells: Cells, in_view: Mask, linked: Array | None, usual: float) -> Array:
    """For each cell, the share of its like, at the rim or within, that have no link.

    A cell whose place in the other frame is not `in_view` needs none.
    """
    rim, within = cells.at_rim & in_view, ~cells.at_rim & in_view
    rates = [_CROSSINGS, usual]
    if linked is not None:
        alone = ~np.isin(np.arange(len(cells.ids)), linked)
        rates = [_rate(alone[rim], _CROSSINGS), _rate(alone[within], usual)]
    return np.select([rim, within], rates, 1.0)


def _likeliest(fates: _Fates, gain: Array, cells: int, heirs: int) -> Array:
    """The indices of the fates with the highest total gain, of which no two share a cell."""
    best = np.zeros(cells)
    np.maximum.at(best, fates.cell, gain)
    kept = np.flatnonzero((gain > 0) & (gain > best[fates.cell] - _HOPELESS))
    fates, gain, index = fates.where(kept), gain[kept], np.arange(len(kept))
    if not len(kept):
        return kept
    rows = np.r_[fates.cell, cells + fates.first, cells + fates.second[fates.divides]]
    columns = np.r_[index, index, index[fates.divides]]
    uses = csr_array((np.ones(len(rows)), (rows, columns)), (cells + heirs, len(gain)))
    once = scipy.optimize.LinearConstraint(uses, ub=1)
    solved = scipy.optimize.milp(-gain, constraints=once, integrality=1, bounds=(0, 1))
    return kept[solved.x > 0.5]
