"""The reference cases, harder variants of them, and a count of a result's wrong cells."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import tifffile
from scipy import ndimage

from napari_iastaple import read_crowd
from napari_iastaple.geometry.labels import fill_walls, overlaps, pieces, wall_pixels
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Target
from napari_iastaple.simulate.sample import make_sample

DATA = Path(os.environ["IASTAPLE_TEST_DATA"])
SMALL_CASES = ("embryo-0", "embryo-1", "embryo-2", "epicure-0", "epicure-10", "larva")
HARDER_CASES = ("cornea-3", "cornea-6", "cornea-9", "neurites-0", "neurites-5")
OBJECT_CASES = ("nuclei", "axons-rat1_data1")
DRAWS = 3
DRAWS_OF_FEW = 6
"""So many draws of a few outlines are scored. Weights are fitted on later ones."""


@dataclass(frozen=True, eq=False)
class Case:
    image: Array
    tasks: tuple[Task, ...]
    reference: Labels
    """With its walls given to the nearest cell, and 0 where it does not apply."""
    empty: Mask | None = None
    """Where there is no tissue, so that any cell is an error."""
    target: Target = "cells"

    def crowd(self, fraction: float = 1, draw: int = 0) -> Crowd:
        """A share of the tasks, which are in random order; draws start at different places."""
        order = np.roll(np.arange(len(self.tasks)), -draw * len(self.tasks) // DRAWS)
        chosen = np.sort(order[: max(2, round(fraction * len(order)))])
        return Crowd(tuple(self.tasks[index] for index in chosen))


@cache
def load(name: str) -> Case:
    folder = _folder(name)
    if name in OBJECT_CASES:
        image, truth = (tifffile.imread(folder / f"{each}.tif") for each in ("image", "reference"))
        tasks = read_crowd(folder / "crowd.csv").tasks
        return Case(image, tasks, truth.astype(np.int32), empty=truth == 0, target="objects")
    reference = fill_walls(tifffile.imread(folder / "reference.tif").astype(np.int32))
    reference *= tifffile.imread(folder / "region.tif") > 0
    return Case(
        tifffile.imread(folder / "image.tif"), read_crowd(folder / "crowd.csv").tasks, reference
    )


def few_outlines(name: str, count: int, draw: int) -> Crowd:
    """Honest workers' outlines of different cells, as one worker's. Odd draws are scattered."""
    case = load(name)
    if name in OBJECT_CASES:
        outlines = [each for task in case.tasks for each in task.outlines if _fits(each, case)]
    else:
        truth = pd.read_csv(_folder(name) / "true_workers.csv")
        honest = set(truth.worker[~truth.spammer.astype(bool)])
        outlines = [each for task in case.tasks if task.worker in honest for each in task.outlines]
    order = np.random.default_rng(draw).permutation(len(outlines))
    by_cell = {_at(case.reference, outlines[at]): outlines[at] for at in order}
    chosen = [outline for cell, outline in by_cell.items() if cell]
    if draw % 2 == 0:
        middle = chosen[0].points.mean(axis=0)
        chosen.sort(key=lambda each: np.linalg.norm(each.points.mean(axis=0) - middle))
    return Crowd((Task("me", "1", tuple(chosen[:count])),))


def _fits(outline: Outline, case: Case) -> bool:
    """Whether it is about as large as the object under its middle."""
    cell, area = _at(case.reference, outline), shapely.Polygon(outline.points).area
    return cell > 0 and 2 / 3 < area / _areas(case)[cell] < 3 / 2


@cache
def _areas(case: Case) -> Array:
    return np.bincount(case.reference.reshape(-1))


def _folder(name: str) -> Path:
    return (
        DATA
        / ("objects" if name in OBJECT_CASES else "harder" if name in HARDER_CASES else "cells")
        / name
    )


@dataclass(frozen=True, eq=False)
class Verdict:
    """A reference cell is right if a result cell overlaps it with IoU above 0.5."""

    cells: int
    missed: Array
    """Reference cells that are not right."""
    extra: Array
    """Unmatched result cells that lie mostly where the reference applies, or where no tissue is."""
    iou: Array
    """Of the cells that are right."""
    judged: Array
    """Result cells that lie mostly where the reference applies."""
    home: Array
    """For each result id, the reference cell that holds most of it, or 0."""
    touching: Array
    """(n, 2) reference and result cells that share over a quarter of the smaller one."""

    @property
    def errors(self) -> int:
        return len(self.missed) + len(self.extra)

    @property
    def at_fault(self) -> Array:
        """Result cells that are extra, or lie on a missed cell."""
        true, found = self.touching.T
        return np.union1d(found[np.isin(true, self.missed)], self.extra)

    def head_of(self, cell_table: pd.DataFrame) -> Array:
        """The most doubtful 5% of the judged cells."""
        judged = cell_table[cell_table.cell.isin(self.judged)]
        return judged.nlargest(-(-len(self.judged) // 20), "suspicion").cell.to_numpy()

    def errors_near(self, visited: Array) -> int:
        """How many errors someone sees who looks at these result cells."""
        true, found = self.touching.T
        seen = true[np.isin(found, visited)]
        extra = np.isin(self.extra, found[np.isin(true, seen)])
        return int(np.isin(self.missed, seen).sum() + extra.sum())


def judge(cells: Labels, case: Case) -> Verdict:
    packed = case.target == "cells"
    filled = np.where(case.reference > 0, fill_walls(cells), cells) if packed else cells
    true, found, shared = overlaps(case.reference, filled)
    true_area, found_area = np.bincount(true, shared), np.bincount(found, shared)
    iou = shared / (true_area[true] + found_area[found] - shared)
    both = (true > 0) & (found > 0)
    right = both & (iou > 0.5)
    inside = np.bincount(found, shared * both) > found_area / 2
    invented = np.zeros_like(inside)
    if case.empty is not None:
        invented[1:] = (np.bincount(filled[case.empty], minlength=len(inside)) > found_area / 2)[1:]
    home, most = np.zeros(len(inside), np.int64), 2 * shared > found_area[found]
    home[found[most]] = true[most]
    touch = both & (4 * shared > np.minimum(true_area[true], found_area[found]))
    return Verdict(
        cells=np.count_nonzero(true_area[1:]),
        missed=np.setdiff1d(true[true > 0], true[right]),
        extra=np.setdiff1d(np.flatnonzero(inside | invented), found[right]),
        iou=iou[right],
        judged=np.flatnonzero(inside if packed else inside | invented),
        home=home,
        touching=np.c_[true[touch], found[touch]],
    )


def _moved(case: Case, move: Callable[[Array], Array]) -> tuple[Task, ...]:
    return tuple(
        replace(task, outlines=tuple(Outline(move(each.points)) for each in task.outlines))
        for task in case.tasks
    )


def _contrast(case: Case) -> float:
    """How much brighter a typical wall is than a typical cell."""
    walls = wall_pixels(case.reference)
    return float(np.median(case.image[walls]) - np.median(case.image[case.reference > 0]))


def _noise(case: Case, strength: float, shape: tuple[int, ...] | None = None) -> Array:
    return np.random.default_rng(0).normal(0, strength * _contrast(case), shape or case.image.shape)


def dark(case: Case) -> Case:
    return replace(case, image=case.image.max() - case.image)


def scaled(case: Case, factor: float) -> Case:
    source = ndimage.gaussian_filter(case.image.astype(float), max(0, 0.3 / factor - 0.3))
    image = ndimage.zoom(source, factor, order=1, grid_mode=True, mode="nearest")
    reference = ndimage.zoom(case.reference, factor, order=0, grid_mode=True, mode="nearest")
    stretch = np.divide(image.shape, case.image.shape)[::-1]
    return Case(image, _moved(case, lambda points: points * stretch), reference)


def thick(case: Case) -> Case:
    """Dark membranes of about 10 px around grainy cells of 40 px, as in an electron micrograph."""
    large = scaled(case, 2)
    grain = ndimage.gaussian_filter(_noise(case, 2, large.image.shape), 1.5)
    disc = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
    return replace(large, image=grain - ndimage.grey_dilation(large.image, footprint=disc))


def noisy(case: Case) -> Case:
    """Added noise of half a typical membrane's contrast."""
    return replace(case, image=case.image + _noise(case, 0.5))


def shaded(case: Case) -> Case:
    """Lighting that falls tenfold across the image, under waves thrice the membranes' contrast."""
    rows, columns = np.indices(case.image.shape)
    waves = 3 * _contrast(case) * np.sin(rows / 35) * np.cos(columns / 45)
    return replace(case, image=(case.image + waves) * 0.1 ** (columns / columns.max()))


def cheated(case: Case) -> Case:
    """Every fourth worker scribbles random polygons of the right size, besides the usual cheat."""
    random = np.random.default_rng(0)
    cheats = sorted({task.worker for task in case.tasks})[1::4]

    def scribble(points: Array) -> Array:
        size, angles = points.std(axis=0).mean(), np.sort(random.uniform(0, 2 * np.pi, 6))
        spokes = size * random.uniform(0.8, 2.2, (6, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        return points.mean(axis=0) + random.normal(0, size, 2) + spokes

    pairs = zip(case.tasks, _moved(case, scribble), strict=True)
    return replace(case, tasks=tuple(bad if bad.worker in cheats else good for good, bad in pairs))


def timid(case: Case) -> Case:
    """Everyone keeps 2 px inside the membrane."""

    def inset(points: Array) -> Array:
        shape = shapely.Polygon(points).buffer(-2, join_style="mitre")
        whole = shape.geom_type == "Polygon" and not shape.is_empty
        return np.array(shape.exterior.coords)[:-1] if whole else points

    return replace(case, tasks=_moved(case, inset))


def shaky(case: Case) -> Case:
    """Each outline, and each of its vertices, is off by a further 1.5 px."""
    off = partial(np.random.default_rng(0).normal, 0, 1.5)
    return replace(case, tasks=_moved(case, lambda points: points + off(points.shape) + off(2)))


def hasty(case: Case) -> Case:
    """Every third worker draws two neighbours as one cell, half of the time."""
    workers = sorted({task.worker for task in case.tasks})[::3]

    def joined(outlines: tuple[Outline, ...]) -> Iterator[Outline]:
        waiting = [shapely.Polygon(each.points).convex_hull for each in outlines]
        for turn in range(len(waiting)):
            if not waiting:
                return
            shape = waiting.pop()
            if waiting and turn % 2:
                nearest = min(waiting, key=lambda other: other.centroid.distance(shape.centroid))
                if nearest.distance(shape) < 3:
                    waiting.remove(nearest)
                    shape = shape.union(nearest).convex_hull
            yield Outline(np.array(shape.exterior.coords)[:-1])

    tasks = (
        replace(task, outlines=tuple(joined(task.outlines))) if task.worker in workers else task
        for task in case.tasks
    )
    return replace(case, tasks=tuple(tasks))


def on_background(case: Case) -> Case:
    """The referenced tissue alone, in a wide margin of empty, noisy background."""
    margin = 80
    reference = np.pad(case.reference, margin)
    fade = (2.5 - ndimage.distance_transform_edt(reference == 0) / 2).clip(0, 1)
    image = np.pad(case.image.astype(float), margin, mode="edge")
    inside = case.image[case.reference > 0]
    background = np.quantile(inside, 0.1) + _noise(case, 0.12, image.shape)
    tasks = _moved(case, lambda points: points + margin)
    # Some cells were outlined beyond the reference, and are now rubbed out.
    kept = tuple(
        replace(task, outlines=tuple(each for each in task.outlines if _at(reference, each)))
        for task in tasks
    )
    return Case(fade * image + (1 - fade) * background, kept, reference, empty=fade == 0)


def _at(labels: Labels, outline: Outline) -> int:
    x, y = outline.points.mean(axis=0).clip(0, np.subtract(labels.shape[::-1], 1))
    return int(labels[int(y), int(x)])


def synthetic(seed: int) -> Case:
    sample = make_sample(seed)
    order = np.random.default_rng(seed).permutation(len(sample.crowd.tasks))
    tasks = tuple(sample.crowd.tasks[index] for index in order)
    return Case(sample.image, tasks, fill_walls(sample.reference, 1.5))


VARIANTS: dict[str, Callable[[Case], Case]] = {
    "As given": lambda case: case,
    "Dark membranes": dark,
    "Thick dark membranes": thick,
    "Noise": noisy,
    "Strong shading": shaded,
    "Cells 8 px wide": lambda case: scaled(case, 0.42),
    "Cells 100 px wide": lambda case: scaled(case, 5),
    "Everyone 2 px inside": timid,
    "Shaky hands": shaky,
    "A quarter more cheats": cheated,
    "Noise, and a third merging cells": lambda case: hasty(noisy(case)),
    "Empty background": on_background,
}


def curriculum() -> Iterator[tuple[str, Case, float, int]]:
    """The tissue, case, share of the tasks and draw of each run that weights are fitted on."""
    few = [(each, draw) for each in (0.2, 0.1) for draw in range(DRAWS)]
    for name in (*SMALL_CASES, *HARDER_CASES):
        # There are only a dozen tasks on each image of neurites.
        shares = [(2.5 * each, draw) for each, draw in few] if "neurites" in name else few
        yield from ((name.split("-")[0], load(name), *draw) for draw in [(1, 0), *shares])
        for draw, count in enumerate((5, 5, 15, 15), DRAWS_OF_FEW):
            case = replace(load(name), tasks=few_outlines(name, count, draw).tasks)
            yield name.split("-")[0], case, 1, 0
    small = VARIANTS["Cells 8 px wide"]
    for name in SMALL_CASES[1::3]:
        for turn, change in enumerate((thick, noisy, small, cheated, on_background, timid, shaky)):
            case = change(load(name))
            yield from ((name.split("-")[0], case, share, turn % DRAWS) for share in (0.6, 0.15))
    for case in map(synthetic, range(2)):
        yield from (("synthetic", case, *draw) for draw in [(1, 0), (0.3, 1), (0.15, 2)])


FITTED_ON = (
    "Simulated crowds on the images in cells/ (but mosaic) and harder/, on variants of two of "
    "them, and on two synthetic tissues"
)


def proofreaders() -> Iterator[Case]:
    """Five real people's label images of neurites, all corrected from one machine's draft."""
    for folder in sorted((DATA / "people" / "neurites").iterdir()):
        reference = pieces(tifffile.imread(folder / "reference.tif"))
        crowd = read_crowd(sorted((folder / "masks").iterdir()))
        yield Case(tifffile.imread(folder / "image.tif"), crowd.tasks, reference)
