"""Splitting a cell along its most wall-like lines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
from scipy import ndimage
from skimage.draw import line
from skimage.morphology import convex_hull_image
from skimage.segmentation import watershed

from napari_iastaple.editing.edits import cut_cell, divide, trace
from napari_iastaple.editing.patches import (
    EditError,
    Patch,
    dilated,
    enclose_parts,
    filled_slices,
    ids_in,
    numbered_parts,
    pieces_of,
    same_shape,
    window_around,
)
from napari_iastaple.geometry.slices import slice_step
from napari_iastaple.model.arrays import (
    Array,
    Labels,
    Mask,
    Spacing,
    Window,
    box_of_points,
    corner,
    moved,
)
from napari_iastaple.model.result import Result

PACKED_WAIST_WEIGHT, OBJECT_WAIST_WEIGHT = 0.3, 1.5
"""How much a narrow waist counts beside the image. Touching objects often show nothing else."""
SEEDS_TRIED = 7
FAIR_SHARE = 0.2
"""A part with this share of a cell is as likely a cell of its own as a larger one would be."""
SEARCH_WIDTH = {2: 64, 3: 24}
"""By the number of axes: seeds are sought on a grid no wider than this, to bound the time."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What tells where a wall runs."""

    pixels: Array
    result: Result
    spacing: Spacing | None = None
    region: Window | None = None
    """The part of the image from whose corner windows are counted."""

    @property
    def walls(self) -> bool:
        return self.result.parameters.kind.packed

    def within(self, window: Window) -> "Evidence":
        """The same evidence, for a copy of a window of the cells."""
        return replace(self, region=self._in_image(window))

    def elevation(self, window: Window, inside: Mask) -> Array:
        """The boundary map, sunk towards the cell's middle so that a waist stands out."""
        sampling = (slice_step(self.spacing), 1, 1)[-inside.ndim :]
        depth = ndimage.distance_transform_edt(inside, sampling)
        weight = PACKED_WAIST_WEIGHT if self.walls else OBJECT_WAIST_WEIGHT
        return self.boundary_map(window, inside) - weight * depth / depth.max()

    def boundary_map(self, window: Window, inside: Mask) -> Array:
        """About 0 where the window looks like the cell's inside, and 1 where like its rim."""
        pixels = self.smoothed(window)
        rim = dilated(inside) & ~inside
        height = np.zeros(inside.shape)
        if rim.any():
            # Comparing rim and inside tells dark membranes from bright, and which channel has them.
            level = np.median(pixels[inside], axis=0)
            contrast = pixels[rim].mean(axis=0) - level
            height = (pixels - level) @ contrast / max(contrast @ contrast, 1e-30)
        belief = np.nan_to_num(self.result.probability[self._in_image(window)].astype(float))
        belief = belief if self.walls else 1 - belief
        return height + ndimage.gaussian_filter(belief, self._sigma)

    def smoothed(self, window: Window) -> Array:
        """A window of the image with channels last, blurred by less than a wall's width."""
        pixels = self.pixels[self._in_image(window)].astype(float)
        pixels = pixels.reshape(*pixels.shape[: len(window)], -1)
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        return ndimage.gaussian_filter(pixels, (*self._sigma, 0))

    def _in_image(self, window: Window) -> Window:
        return window if self.region is None else moved(window, self.region)

    @property
    def _sigma(self) -> tuple[float, ...]:
        sigma = max(self.result.model.membrane_width / 3, 0.7)
        return (0, sigma, sigma)[-self.result.cells.ndim :]


def split_between(cells: Labels, path: Array, evidence: Evidence, fresh: Iterator[int]) -> Patch:
    """Split a cell in two, with the path's ends in the two new cells."""
    pixels = trace(path, cells.shape)
    under = cells[tuple(pixels.T)]
    if under.any():
        seeds = pixels[under == under[under != 0][0]][[0, -1]]
        if patch := _split_at(cells, seeds, evidence, fresh):
            return patch
    raise EditError("To split a cell, drag from the middle of one half to the middle of the other.")


def split_at(cells: Labels, seeds: Array, evidence: Evidence, fresh: Iterator[int]) -> Patch:
    """Split a cell into one part for each of some pixels, which all lie in it."""
    seeds = np.floor(np.asarray(seeds, float).reshape(-1, cells.ndim) + 0.5)
    if len(seeds) > 1 and ((seeds >= 0) & (seeds < cells.shape)).all():
        seeds = seeds.astype(int)
        under = cells[tuple(seeds.T)]
        in_one = under[0] and (under == under[0]).all()
        if in_one and (patch := _split_at(cells, seeds, evidence, fresh)):
            return patch
    raise EditError("To split a cell, mark the middle of each of its parts.")


def _split_at(
    cells: Labels, seeds: Array, evidence: Evidence, fresh: Iterator[int]
) -> Patch | None:
    steps = (np.abs(first - second) for first, second in combinations(seeds, 2))
    if any(step[-2:].max() <= 2 and not step[:-2].any() for step in steps):
        return None
    cell = int(cells[tuple(seeds[0])])
    window, walls = enclose_parts(cells, [cell], box_of_points(seeds)), evidence.walls
    inside, seeds = cells[window] == cell, seeds - corner(window)
    parts, _ = numbered_parts(inside, walls)
    if len(ids_in(seeded := parts[tuple(seeds.T)])) == len(seeds):
        return _detach(cells, window, parts, seeded, fresh)
    elevation = evidence.elevation(window, inside)
    # A seed on a slope would be drowned from the other side before its own basin filled.
    sunk = np.array([_descend(elevation, inside, seed) for seed in seeds])
    # Where the image shows no wall at all, each part is what lies nearest to its seed.
    for ground, starts in (
        (elevation, sunk),
        (elevation, seeds),
        (np.zeros_like(elevation), seeds),
    ):
        basins, wall = _basins(ground, inside, starts, walls)
        patch = divide(cells, window, cell, basins, wall, fresh, walls=walls)
        if patch and len(ids_in(patch.labels[inside])) == len(seeds):
            return patch
    return None


def _detach(
    cells: Labels, window: Window, parts: Labels, chosen: Array, fresh: Iterator[int]
) -> Patch:
    """Make a cell of each of some numbered parts. The largest keeps the id."""
    labels = cells[window].copy()
    for part in sorted((parts == each for each in chosen), key=np.count_nonzero)[:-1]:
        labels[part] = next(fresh)
    return Patch(window, labels)


def split_cell(
    cells: Labels,
    window: Window,
    cell: int,
    evidence: Evidence,
    fresh: Iterator[int],
    parts: int = 2,
) -> Patch:
    """Split a cell, which lies in the window, along the most wall-like lines that cross it."""
    patch, inside = Patch(window, cells[window]), cells[window] == cell
    while len(ids_in(patch.labels[inside])) < parts:
        patch = split_further(patch, inside, evidence, fresh)
    return patch


def split_further(patch: Patch, inside: Mask, evidence: Evidence, fresh: Iterator[int]) -> Patch:
    """Split whichever cell in a mask of the patch has the most wall-like line across it."""
    labels, evidence = patch.labels, evidence.within(patch.window)
    best: list[tuple[float, Patch]] = []
    for cell in sorted(ids_in(labels[inside])):
        best += islice(splits_of(labels, window_around(labels == cell), cell, evidence, fresh), 1)
    if not best:
        raise EditError("No wall can be found in this cell. Draw a line across it instead.")
    _, split = max(best, key=lambda each: each[0])
    return Patch(patch.window, split.applied_to(labels))


def splits_of(
    cells: Labels, window: Window, cell: int, evidence: Evidence, fresh: Iterator[int]
) -> Iterator[tuple[float, Patch]]:
    """The distinct ways to split a cell in two, each after its score, best first.

    A cell of several parts loses its second largest, or else its largest is split.
    """
    parts, total = numbered_parts(cells[window] == cell, evidence.walls)
    sizes = np.bincount(parts[parts != 0])
    largest = np.argsort(-sizes, kind="stable")[:2]
    apart = total > 1 and sizes[largest[1]] >= FAIR_SHARE * sizes.sum()
    if apart:
        yield np.inf, _detach(cells, window, parts, largest, fresh)
    inside = parts == largest[0]
    box = window_around(inside)
    for score, patch in _splits_of_part(cells, moved(box, window), inside[box], evidence, fresh):
        yield score, Patch(window, Patch(box, patch.labels).applied_to(cells[window]))
    if total > 1 and not apart:
        yield -np.inf, _detach(cells, window, parts, largest, fresh)


def _splits_of_part(
    cells: Labels, window: Window, inside: Mask, evidence: Evidence, fresh: Iterator[int]
) -> Iterator[tuple[float, Patch]]:
    cell, walls = int(cells[window][inside][0]), evidence.walls
    elevation = evidence.elevation(window, inside)
    boundary_map = evidence.boundary_map(window, inside)
    width = SEARCH_WIDTH[inside.ndim]
    step = -(-np.array([*inside.shape[:-2], *[max(inside.shape[-2:])] * 2]) // width)
    grid = tuple(slice(None, None, each) for each in step)
    if not inside[grid].any():
        return
    trials = [(elevation, pair) for pair in _basin_seeds(elevation[grid], inside[grid])]
    trials += [
        (boundary_map, pair)
        for pair in _rim_seeds(elevation[grid], boundary_map[grid], inside[grid])
    ]
    divided = [_basins(ground[grid], inside[grid], pair, walls) for ground, pair in trials]
    scores = [_split_score(elevation[grid], *each) for each in divided]
    chords = []
    if not walls and inside.ndim == 2:
        for pinch, chord in _chords(inside):
            sides = pieces_of(inside & ~chord)
            if len(sides) > 1:
                chords.append(chord)
                basins = sides[0] + 2 * sides[1]
                divided.append((basins[grid], chord[grid]))
                scores.append(_split_score(elevation + pinch * chord, basins, chord))
    seen: list[Mask] = []
    for at in np.argsort(scores)[::-1]:
        basins, wall = divided[at]
        small = min((basins == own for own in (1, 2)), key=np.count_nonzero)
        if scores[at] == -np.inf or any(same_shape(small, each) for each in seen):
            continue
        if at >= len(trials):
            patch = cut_cell(cells, window, cell, chords[at - len(trials)], fresh, walls=walls)
        else:
            if step.max() > 1:
                basins, wall = _basins(trials[at][0], inside, trials[at][1] * step, walls)
            patch = divide(cells, window, cell, basins, wall, fresh, walls=walls)
        if patch:
            seen.append(small)
            yield scores[at], patch


def _chords(inside: Mask) -> Iterator[tuple[float, Mask]]:
    """Lines between the deepest notches of an outline, each after how much they pinch it.

    Long objects that lie side by side have no waist, but a notch at each end of their contact.
    """
    hull = convex_hull_image(inside)
    depth = ndimage.distance_transform_edt(np.pad(hull, 1))[1:-1, 1:-1]
    bays, total = ndimage.label(hull & ~inside)
    notches = ndimage.maximum_position(depth, bays, np.arange(1, total + 1)) if total else []
    deepest = sorted((each for each in notches if depth[each] > 1), key=lambda each: -depth[each])
    for first, second in combinations(deepest[:4], 2):
        chord = np.zeros_like(inside)
        chord[line(*first, *second)] = True
        yield 4 * (depth[first] + depth[second]) / chord.sum(), chord & inside


def _descend(elevation: Array, inside: Mask, seed: Array) -> Array:
    heights = np.pad(np.where(inside, elevation, np.inf), 1, constant_values=np.inf)
    while True:
        around = heights[tuple(slice(at, at + 3) for at in seed)]
        if around.min() >= around[(1,) * len(seed)]:
            return seed
        seed = seed + np.unravel_index(around.argmin(), around.shape) - 1


def _basins(elevation: Array, inside: Mask, seeds: Array, walls: bool) -> tuple[Array, Mask]:
    """Each seed's basin, and the ridges between them, which lie on the higher side."""
    markers, numbers = np.zeros(inside.shape, np.int32), range(1, len(seeds) + 1)
    markers[tuple(seeds.T)] = numbers
    used, basins, ridges = filled_slices(inside), np.zeros_like(markers), np.zeros_like(inside)
    heights, connectivity = elevation[used], 1 if walls else inside.ndim
    basins[used] = found = watershed(heights, markers[used], connectivity, mask=inside[used])
    for pair in combinations(numbers, 2):
        sides = [
            (found == a) & dilated(found == b, diagonally=not walls, across=True)
            for a, b in (pair, pair[::-1])
        ]
        ridges[used] |= max(sides, key=lambda side: heights[side].mean() if side.any() else 0)
    return basins, ridges


def _local_minima(elevation: Array, inside: Mask) -> tuple[Array, list[Array]]:
    """The local minima, numbered, and one pixel of each."""
    sunk = np.where(inside, elevation, np.inf)
    lowest = inside & (sunk == ndimage.minimum_filter(sunk, 3))
    markers, _ = ndimage.label(lowest, np.ones((3,) * inside.ndim))
    firsts = np.unique(markers[markers > 0], return_index=True)[1]
    return markers, list(np.argwhere(markers)[firsts])


def _basin_seeds(elevation: Array, inside: Mask) -> list[Array]:
    """Seeds for two cells of like size."""
    markers, seeds = _local_minima(elevation, inside)
    sizes = np.bincount(watershed(elevation, markers, mask=inside).ravel())[1:]
    largest = [seeds[at] for at in np.argsort(-sizes)[:SEEDS_TRIED]]
    return [np.array(pair) for pair in combinations(largest, 2)]


def _rim_seeds(elevation: Array, boundary_map: Array, inside: Mask) -> list[Array]:
    """Seeds for a tiny cell in a large one's rim: a high minimum, which the waist would drain."""
    middle = np.unravel_index(np.where(inside, elevation, np.inf).argmin(), inside.shape)
    seeds = sorted(
        _local_minima(boundary_map, inside)[1], key=lambda seed: -boundary_map[tuple(seed)]
    )
    return [np.array([middle, seed]) for seed in seeds[:SEEDS_TRIED]]


def _split_score(elevation: Array, basins: Array, wall: Mask) -> float:
    """How high the wall stands, with a mild preference for parts that are not small."""
    if not wall.any():
        return -np.inf
    halves = [basins == 1, basins == 2]
    rise = elevation[wall].mean() - min(np.median(elevation[half]) for half in halves)
    share = min(half.sum() for half in halves) / np.count_nonzero(basins)
    return float(rise * np.sqrt(min(share, FAIR_SHARE)))
