"""Candidate corrections of a suspect cell, each scored by how likely it is to be right."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, count, islice
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from napari_iastaple.editing.edits import merge_cells, nearest_seed
from napari_iastaple.editing.patches import (
    SAME_IOU,
    SMALLEST_PIECE,
    EditError,
    Patch,
    among,
    commonest_id,
    dilated,
    fill_holes,
    ids_in,
    largest_piece,
    parts_under,
    same_shape,
    thin_walls,
    window_around,
)
from napari_iastaple.editing.splitting import Evidence, split_further, splits_of
from napari_iastaple.geometry.labels import part_cells
from napari_iastaple.model.arrays import Array, Labels, Mask, Window

WEIGHTS = Path(__file__).with_suffix(".json")
OPERATIONS = ("outline", "image", "merge", "merge three", "split", "split in three", "delete")
SPLITS_TRIED = 5
MERGES_TRIED = 5
OUTLINES_TRIED = 6
_DISC = 2 * np.sqrt(np.pi)
"""The perimeter of a disc of unit area."""


@dataclass(frozen=True, eq=False)
class WorkerOutline:
    """A worker's outline, as a mask of a place."""

    worker: str
    mask: Mask
    trust: float


@dataclass(frozen=True, eq=False)
class Place:
    """A copy of a cell's surroundings, with cells numbered from 1, and all that is known there."""

    labels: Labels
    cell: int
    evidence: Evidence
    drawn: list[WorkerOutline]
    wall_probability: dict[int, float]
    """For each neighbour in the fusion, the chance that the wall to it is real."""
    proposed: str
    """The fix that the fusion proposes."""

    @cached_property
    def inside(self) -> Mask:
        return self.labels == self.cell

    @cached_property
    def areas(self) -> Array:
        return np.bincount(self.labels.ravel())

    @cached_property
    def fits(self) -> Array:
        """For each outline, its IoU with the cell that it matches best."""
        return np.array([best_iou(self.labels, self.areas, each.mask) for each in self.drawn])

    @cached_property
    def boundary_map(self) -> Array:
        return self.evidence.boundary_map(self.window, self.inside)

    @property
    def window(self) -> Window:
        return tuple(slice(0, size) for size in self.labels.shape)

    def fresh(self) -> Iterator[int]:
        return count(int(self.labels.max()) + 1)


class Candidate:
    """One way to correct a cell, and how it compares with the place as it is.

    Attributes
    ----------
    operation, rank
        Which of `OPERATIONS` made it, and how many that one made before it.
    area
        The cells that it changes, before and after.
    added_cells
        How many cells it adds.
    """

    def __init__(self, place: Place, operation: str, rank: int, labels: Labels) -> None:
        self.place, self.operation, self.rank, self.labels = place, operation, rank, labels
        changed = place.labels != labels
        self._touched = ids_in(place.labels[changed]) | ids_in(labels[changed])
        self.area: Mask = among(place.labels, self._touched) | among(labels, self._touched)
        self._areas = np.bincount(labels.ravel())
        self.added_cells = int(
            np.count_nonzero(self._areas[1:]) - np.count_nonzero(place.areas[1:])
        )
        self._fits = np.array([best_iou(labels, self._areas, each.mask) for each in place.drawn])

    @property
    def fix(self) -> str:
        if self.operation == "delete":
            return "delete"
        return "split" if self.added_cells > 0 else "merge" if self.added_cells < 0 else "redraw"

    @property
    def workers(self) -> tuple[str, ...]:
        """Those with an outline that fits it, and clearly better than it fits the cells now."""
        backing = np.flatnonzero(self._fits > np.maximum(0.5, self.place.fits + 0.15))
        return tuple(sorted({self.place.drawn[at].worker for at in backing}))

    @cached_property
    def features(self) -> dict[str, float]:
        place, fix = self.place, self.fix
        window = window_around(self.area)
        # Where objects touch, a line along their border stands for the wall.
        before, after = part_cells(place.labels[window]), part_cells(self.labels[window])
        boundary_map = place.boundary_map[window]
        added = boundary_map[(before != 0) & (after == 0) & (fix != "delete")].clip(-1, 3)
        removed = boundary_map[(before == 0) & (after != 0)].clip(-1, 3)
        trust = np.array([drawn.trust for drawn in place.drawn])
        gains = trust * (_support(self._fits) - _support(place.fits))
        result = place.evidence.result
        usual = result.model.cell_width**2 if after.ndim == 2 else result.cell_table.volume.median()
        size = np.log(place.areas[place.cell] / usual)
        sizes = np.log([self._areas[cell] / usual for cell in self._touched & ids_in(after)] or [1])
        gone = self._touched - ids_in(after) | {int(self.labels[place.inside].max())}
        real = max((place.wall_probability.get(cell, 0) for cell in gone), default=0) or 0.5
        rim = dilated(place.inside[window]) & ~place.inside[window]
        merge, split, delete = fix == "merge", fix == "split", fix == "delete"
        return {
            **{operation: float(self.operation == operation) for operation in OPERATIONS},
            "rank": np.log1p(self.rank),
            "as proposed": float(fix == place.proposed),
            "outlines gained": np.log1p(gains.clip(min=0).sum()),
            "outlines lost": np.log1p(-gains.clip(max=0).sum()),
            "new wall": added.mean() if len(added) and split else 0,
            "weakest of new wall": np.quantile(added, 0.2) if len(added) and split else 0,
            "old wall": removed.mean() if len(removed) and merge else 0,
            "old wall is real": merge * np.log(max(real, 1e-3) / max(1 - real, 1e-3)) / 4,
            "rim opened": merge * (after[rim] != 0).mean() if rim.any() else 0,
            "size, to merge": merge * size,
            "size, to split": split * size,
            "size, to delete": delete * size,
            "merged size": merge * sizes.max(),
            "smallest part": split * sizes.min(),
            "raggedness": 0
            if delete
            else 4 * (_raggedness(after, self._touched) - _raggedness(before, self._touched)),
        }

    @property
    def score(self) -> float:
        """The log odds that it corrects the cell, but for a constant."""
        return sum(_weights()[name] * value for name, value in self.features.items())


def candidates_for(place: Place) -> list[Candidate]:
    """Every candidate that changes something."""
    made, candidates = Counter[str](), []
    for operation, labels in _propose(place):
        if not np.array_equal(labels, place.labels):
            candidates.append(Candidate(place, operation, made[operation], labels))
            made[operation] += 1
    return candidates


def _propose(place: Place) -> Iterator[tuple[str, Labels]]:
    """Each candidate as one of `OPERATIONS`, and the labels that it gives the place."""
    yield from (("outline", labels) for labels in _from_outlines(place))
    yield from _merges(place)
    yield from _splits(place)
    if not place.evidence.walls:
        yield from (("image", labels) for labels in _by_brightness(place))
    yield "delete", place.labels * ~place.inside


def best_iou(labels: Labels, areas: Array, mask: Mask) -> float:
    """The IoU of a mask with the cell that it matches best. `areas` is by cell id."""
    shared = np.bincount(labels[mask], minlength=len(areas))
    iou = shared / (areas + shared.sum() - shared).clip(min=1)
    return float(iou[1:].max(initial=0))


def _merges(place: Place) -> Iterator[tuple[str, Labels]]:
    around = dilated(dilated(place.inside, diagonally=True), across=True)
    near = ids_in(place.labels[around]) - {place.cell}
    others = sorted(near, key=lambda cell: place.wall_probability.get(cell, 1))[:MERGES_TRIED]
    for partners in (*combinations(others, 1), *combinations(others[:3], 2)):
        chain = [place.cell, *partners]
        with suppress(EditError):
            window = window_around(among(place.labels, chain))
            patch = merge_cells(place.labels, window, chain, walls=place.evidence.walls)
            yield "merge three" if len(chain) > 2 else "merge", patch.applied_to(place.labels)


def _splits(place: Place) -> Iterator[tuple[str, Labels]]:
    window, fresh = window_around(place.inside), place.fresh()
    splits = splits_of(place.labels, window, place.cell, place.evidence, fresh)
    patches = [patch for _, patch in islice(splits, SPLITS_TRIED)]
    yield from (("split", patch.applied_to(place.labels)) for patch in patches)
    for patch in patches[:1]:
        with suppress(EditError):
            further = split_further(patch, place.inside[window], place.evidence, fresh)
            yield "split in three", further.applied_to(place.labels)


def _from_outlines(place: Place) -> Iterator[Labels]:
    """The place with each outline that disputes the cell made into a cell."""
    tried: list[Mask] = []
    disputing = (
        drawn for drawn, fit in zip(place.drawn, place.fits, strict=True) if fit < SAME_IOU
    )
    for drawn in sorted(disputing, key=lambda drawn: -drawn.trust):
        mask = drawn.mask
        concerns = (mask & place.inside).sum() >= 0.25 * min(mask.sum(), place.areas[place.cell])
        if concerns and not any(same_shape(mask, each) for each in tried):
            tried.append(mask)
            if (labels := _with_cell(place, mask)) is not None:
                yield labels
            if len(tried) == OUTLINES_TRIED:
                return


def _by_brightness(place: Place) -> Iterator[Labels]:
    """The object as far as it stands out from the background, and its most distinct part."""
    inside, others = place.inside, (place.labels != 0) & ~place.inside
    beyond = ndimage.distance_transform_edt(~inside)
    reach = max(np.sqrt(place.areas[place.cell]) / 2, 6)
    background = (beyond > reach / 2) & (beyond <= reach) & ~dilated(others)
    if not background.any():
        return
    pixels = place.evidence.smoothed(place.window)
    pixels = pixels - np.median(pixels[background], axis=0)
    height = pixels @ pixels[inside].mean(axis=0)
    for level in (
        np.median(height[inside]) * 0.6,
        np.ptp(height[inside]) / 2 + height[inside].min(),
    ):
        parts, _ = ndimage.label((height > level) & (beyond <= reach) & ~others)
        part = commonest_id(parts[inside])
        if part and (labels := _with_cell(place, fill_holes(parts == part))) is not None:
            yield labels


def _with_cell(place: Place, area: Mask) -> Labels | None:
    """Make a cell of an area. The parts under it give way, and go if little is left of them."""
    under, walls = ids_in(place.labels[area]), place.evidence.walls
    reached = np.zeros_like(area)
    for cell in under:
        parts = parts_under(place.labels == cell, area, walls)
        # A packed cell gives way with one part, and its others keep their walls.
        parts.sort(key=lambda part: -np.count_nonzero(part & area))
        reached |= np.any(parts[:1] if walls else parts, axis=0)
    window = window_around(reached | area)
    before, area, old = place.labels[window], area[window], reached[window]
    new, seeds = next(place.fresh()), np.zeros_like(before)
    for cell in under:
        whole = old & (before == cell)
        seeds[_remainder(whole, area, walls)] = cell
    if walls:
        labels = _with_packed_cell(before, old, area, seeds, new, place.boundary_map[window])
    else:
        # What stays of an object shares its fringe with the new one, so no pixel of it is lost.
        zone = area | (old & among(before, ids_in(seeds)))
        labels = np.where(zone, nearest_seed(np.where(area, new, seeds), zone), before * ~old)
    if new not in labels:
        return None
    staying = under & ids_in(labels[old])
    if gone := under - staying:
        heir = max(gone, key=lambda cell: np.sum(before[old] == cell))
        labels[labels == new] = heir
        staying.add(heir)
    if walls:
        _only_give_way(labels, before, old, staying - {place.cell})
    return Patch(window, labels).applied_to(place.labels)


def _remainder(whole: Mask, area: Mask, walls: bool) -> Mask:
    """What is surely left of a cell beside a new one; nothing, if that is too little."""
    rest = whole & ~area
    if area[whole].mean() > 0.4:
        # A thin fringe is the slack of an outline, and no cell.
        rest = ndimage.binary_opening(rest, np.ones((4, 4)), axes=(-2, -1))
    elif not walls:
        return rest
    piece = largest_piece(rest, walls)
    return piece if piece.sum() > whole.sum() / 6 else np.zeros_like(rest)


def _with_packed_cell(
    before: Labels, old: Mask, area: Mask, seeds: Labels, new: int, boundary_map: Array
) -> Labels:
    zone = area | old | ndimage.binary_closing(old, np.ones((3, 3)), axes=(-2, -1))
    zone &= ~dilated((before != 0) & ~old)
    # A hand is a pixel or two off, so the image settles where the wall runs within that.
    depth = ndimage.distance_transform_edt(area)
    seeds = np.where(depth >= min(depth.max() / 2, 3), new, seeds)
    basins = part_cells(watershed(boundary_map, seeds * zone, mask=zone))
    labels = before * ~old
    for cell in ids_in(basins):
        piece = largest_piece(basins == cell)
        if piece.sum() >= SMALLEST_PIECE:
            labels[piece] = cell
    thin_walls(labels, zone)
    return labels


def _only_give_way(labels: Labels, before: Labels, old: Mask, cells: set[int]) -> None:
    """Take back gains of a mere fringe, in place. They would make these cells count as edited."""
    fringed = [cell for cell in cells if dilated((labels != cell) | (before == cell)).all()]
    labels[among(labels, fringed) & (old | (before == 0))] = 0
    for cell in fringed:
        for part in parts_under(before == cell, old, walls=True):
            labels[largest_piece(part & ~dilated(labels != 0))] = cell


@cache
def _weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS.read_bytes())["weights"]
    return weights


def _support(iou: Array) -> Array:
    return ((iou - 0.3) / 0.5).clip(0, 1)


def _raggedness(labels: Labels, cells: set[int]) -> float:
    """The mean over the cells of the log of the perimeter, for a cell of unit area on a slice."""
    masks = [np.pad(labels == cell, 1) for cell in cells & ids_in(labels)]
    slices = [np.count_nonzero(mask.any(axis=(-2, -1))) for mask in masks]
    ratios = [
        (dilated(mask).sum() - mask.sum()) / np.sqrt(mask.sum() * depth)
        for mask, depth in zip(masks, slices, strict=True)
    ]
    return float(np.log(ratios or [_DISC]).mean())
