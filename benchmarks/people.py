"""Scores the default on real people's annotations, and on separate objects. Prints Markdown.

    IASTAPLE_TEST_DATA=... python -m benchmarks.people [NAME ...]

Where a set has no reference, each person in turn is the judge, and the others are fused. Beside the
default stand one of those others, on average, and the method `vote`.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from skimage.metrics import variation_of_information

from benchmarks.cases import DATA, DRAWS, Case
from napari_iastaple import Crowd, fuse, read_crowd
from napari_iastaple.geometry.labels import fill_walls, overlaps
from napari_iastaple.geometry.outlines import paint_outlines
from napari_iastaple.geometry.slices import sheet_runs, sheet_shape
from napari_iastaple.io.images.sources import open_images, open_mask, read_labels
from napari_iastaple.model.arrays import Array, Labels
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.parameters import MethodName

MISREAD = "w02"
"""This worker outlined the bright spots in the nuclei. They are fused, but never judge or rival."""
Measure = Callable[[Labels, Labels], Array]
"""From a result and the truth to one figure, or to one for each true object."""


def matched(found: Labels, truth: Labels) -> Array:
    """For each true object, whether a found one overlaps it with IoU above 0.5."""
    true, own, shared = overlaps(truth, found)
    union = np.bincount(true, shared)[true] + np.bincount(own, shared)[own] - shared
    return np.isin(np.unique(true[true > 0]), true[(own > 0) & (2 * shared > union)])


def object_f1(found: Labels, truth: Labels) -> Array:
    hits = matched(found, truth)
    return np.array([2 * hits.sum() / (len(hits) + len(np.unique(found[found > 0])))])


def jaccard(found: Labels, truth: Labels) -> Array:
    return np.array([np.sum((found > 0) & (truth > 0)) / np.sum((found > 0) | (truth > 0))])


def dice(found: Labels, truth: Labels) -> Array:
    return 2 - 2 / (1 + jaccard(found, truth))


def information(found: Labels, truth: Labels) -> Array:
    judged = truth > 0
    return variation_of_information(truth[judged], fill_walls(found)[judged]).sum(keepdims=True)


@dataclass(frozen=True)
class Set:
    folder: str
    target: str
    measure: Measure = field(compare=False)
    title: str = field(compare=False)
    judges: int = 0
    """How many people are left out in turn; with 0 there is a reference."""
    axes: str | None = None

    def trials(self) -> Iterator[tuple[ImageSource, Crowd, Labels]]:
        for case in sorted(each for each in (DATA / self.folder).iterdir() if each.is_dir()):
            image = open_images(next(case.glob("image.*")), axes=self.axes)[0]
            source = case / "masks" if (case / "masks").exists() else case / "crowd.csv"
            depth = self.axes if len(image.shape) > 2 else None
            crowd = read_crowd(source, axes=depth)
            if not self.judges:
                reference = open_mask(case / "reference.tif", axes=depth).load_labels()
                yield image, crowd, reference.astype(np.int32)
            for judge in [each for each in crowd.workers if each != MISREAD][: self.judges]:
                yield image, crowd.by(set(crowd.workers) - {judge}), drawn(crowd, judge, image)

    def figure(self, method: MethodName = "iastaple-plus") -> float:
        return float(np.concatenate([self.measure(*pair) for pair in fused(self, method)]).mean())

    def one_worker(self) -> float:
        scores = []
        for image, crowd, truth in self.trials():
            others = (drawn(crowd, each, image) for each in crowd.workers if each != MISREAD)
            scores.extend(np.mean([self.measure(each, truth) for each in others], axis=0))
        return float(np.mean(scores))


@lru_cache(maxsize=1)
def fused(data: Set, method: MethodName) -> list[tuple[Labels, Labels]]:
    """Each result with its truth. Sets that differ only in their measure share them."""
    return [
        (fuse(image, crowd, method=method, target=data.target, progress=False).cells, truth)
        for image, crowd, truth in data.trials()
    ]


SETS = {
    "nuclei-crowd": Set("people/nuclei-crowd", "objects", matched, "Share found ↑", judges=5),
    "nuclei-crowd-f1": Set(
        "people/nuclei-crowd", "objects", object_f1, "F1 of objects ↑", judges=5
    ),
    "single-cells": Set("people/single-cells", "objects", jaccard, "IoU ↑"),
    "experts": Set("experts", "objects", object_f1, "F1 of objects ↑", judges=5),
    "neurites": Set("people/neurites", "cells", information, "Variation of information ↓"),
    "photos": Set("people/photos", "cells", information, "Variation of information ↓", judges=2),
    "nodules": Set("people/nodules", "objects", dice, "Dice ↑", judges=4, axes="ZYX"),
    "neurites-3d": Set(
        "people/neurites-3d", "cells", information, "Variation of information ↓", axes="ZYX"
    ),
    "programs-vessels": Set("programs/vessels", "objects", dice, "Dice ↑"),
    "programs-codex": Set("programs/codex", "objects", object_f1, "F1 of objects ↑", axes="CYX"),
}
COUNTED = (
    "experts",
    "people/codex",
    "programs/codex",
    "programs/vessels",
    "people/nuclei-crowd",
    "people/neurites",
)


def drawn(crowd: Crowd, worker: str, image: ImageSource) -> Labels:
    outlines = [outline for task in crowd.by({worker}).tasks for outline in task.outlines]
    if len(image.shape) > 2:
        outlines = [Outline(runs=sheet_runs(each.runs, image.shape)) for each in outlines]
    return paint_outlines(outlines, sheet_shape(image.shape)).reshape(image.shape)


def simulated_objects(folder: Path, fraction: float) -> Array:
    """Missed plus extra objects per 100, their number, and the number that was expected."""
    image, truth = (
        open_images(folder / "image.tif")[0].load(),
        read_labels(folder / "reference.tif"),
    )
    case, rows = Case(image, read_crowd(folder / "crowd.csv").tasks, truth.astype(np.int32)), []
    for draw in range(DRAWS if fraction < 1 else 1):
        result = fuse(image, case.crowd(fraction, draw), target="objects", progress=False)
        hits = matched(result.cells, case.reference)
        errors = len(hits) + len(result.cell_table) - 2 * hits.sum()
        rows.append(
            [100 * errors / len(hits), errors, result.cell_table.suspicion.sum() + result.missed]
        )
    return np.mean(rows, axis=0)


def counts_covered(folder: str) -> tuple[int, int, float]:
    """How many counts without one worker lie in the interval, of how many; and its width."""
    inside, widths = [], []
    axes = "CYX" if "codex" in folder else None
    for case in sorted(each for each in (DATA / folder).iterdir() if each.is_dir()):
        image = open_images(next(case.glob("image.*")), axes=axes)[0]
        crowd = read_crowd(case / "masks" if (case / "masks").exists() else case / "crowd.csv")
        result = fuse(image, crowd, progress=False)
        low, high = result.count_interval
        widths.append((high - low) / len(result.cell_table))
        for worker in crowd.workers:
            rest, target = crowd.by(set(crowd.workers) - {worker}), result.parameters.target
            inside.append(
                low <= len(fuse(image, rest, target=target, progress=False).cell_table) <= high
            )
    return sum(inside), len(inside), float(np.median(widths))


def main() -> None:
    names = sys.argv[1:] or [*SETS, "objects", "counts"]
    print("| Set | Measure | Default | One worker | `vote` |\n" + "| --- " * 5 + "|")
    for name in (each for each in names if each in SETS):
        own = SETS[name]
        figures = (f"{each:.3f} |" for each in (own.figure(), own.one_worker(), own.figure("vote")))
        print(f"| `{name}` | {SETS[name].title} |", *figures, flush=True)
    if "objects" in names:
        print("\n| Image | Tasks | Wrong per 100 | Wrong | Expected |\n" + "| --- " * 5 + "|")
        for folder in sorted((DATA / "objects").iterdir()):
            for fraction in (1, 0.3, 0.1):
                figures = (f"{each:.1f} |" for each in simulated_objects(folder, fraction))
                print(f"| `{folder.name}` | {fraction:.0%} |", *figures, flush=True)
    if "counts" in names:
        print(
            "\n| Set | Counts without one worker in the interval | Its width |\n"
            + "| --- " * 3
            + "|"
        )
        for name in COUNTED:
            print("| `{}` | {} of {} | {:.0%} |".format(name, *counts_covered(name)), flush=True)


if __name__ == "__main__":
    main()
