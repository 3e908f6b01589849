"""Counts wrong cells, and prints the Markdown tables of docs/accuracy.md.

    IASTAPLE_TEST_DATA=... python -m benchmarks.accuracy [methods harder variants ...]

All of its crowds are simulated. `benchmarks.people` has real people's.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.morphology import h_minima
from skimage.segmentation import watershed

from benchmarks.cases import (
    DATA,
    DRAWS,
    HARDER_CASES,
    SMALL_CASES,
    VARIANTS,
    Case,
    Verdict,
    judge,
    load,
    synthetic,
)
from napari_iastaple import fuse
from napari_iastaple.geometry.labels import draw_membranes, part_cells
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import METHOD_NAMES
from napari_iastaple.model.result import Result

FRACTIONS = 1, 0.3, 0.1
SHARES = [f"{fraction:.0%}" for fraction in FRACTIONS]
Runs = list[tuple[Case, Result, Verdict]]


def runs(cases: Iterable[Case], fraction: float, draws: int = DRAWS, **settings: object) -> Runs:
    found = []
    for case in cases:
        for draw in range(draws if fraction < 1 else 1):
            result = fuse(
                case.image, case.crowd(fraction, draw), target="cells", progress=False, **settings
            )
            found.append((case, result, judge(result.cells, case)))
    return found


@cache
def usual_runs(fraction: float, method: str = METHOD_NAMES[0]) -> Runs:
    return runs(map(load, SMALL_CASES), fraction, method=method)


def wrong(found: Runs) -> str:
    return f"{100 * sum(v.errors for *_, v in found) / sum(v.cells for *_, v in found):.2f}"


def iou(found: Runs) -> str:
    return f"{np.concatenate([verdict.iou for *_, verdict in found]).mean():.3f}"


def queued(found: Runs) -> str:
    seen = sum(v.errors_near(v.head_of(result.cell_table)) for _, result, v in found)
    return f"{seen} of {sum(v.errors for *_, v in found)}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("", f"| {' | '.join(header)} |", "| --- " * len(header) + "|", sep="\n")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def methods() -> None:
    def row(method: str) -> list[str]:
        found = [usual_runs(fraction, method) for fraction in FRACTIONS]
        return [f"`{method}`", *map(wrong, found), iou(found[0]), queued(found[1])]

    table(["Method", *SHARES, "IoU at 100%", "Errors queued at 30%"], map(row, METHOD_NAMES))


def harder() -> None:
    def row(names: Sequence[str]) -> list[str]:
        return [", ".join(names), *(wrong(runs(map(load, names), each)) for each in FRACTIONS)]

    table(["Images", *SHARES], map(row, (HARDER_CASES[:3], HARDER_CASES[3:], HARDER_CASES)))


def drafts() -> None:
    """Wrong cells from one worker's task, from a draft, and from both."""

    def rows(name: str, polarity: int) -> Iterator[list[object]]:
        case = load(name)
        few, image = Crowd(case.tasks[:1]), polarity * case.image.astype(float)
        ridges = ndimage.gaussian_filter(image, 1.5) - ndimage.gaussian_filter(image, 15)
        basins = {
            f"Watershed, depth {depth}": watershed(
                ridges, ndimage.label(h_minima(ridges / ridges.std(), depth))[0]
            )
            for depth in (0.1, 0.4)
        }
        alone = judge(fuse(case.image, few, target="cells", progress=False).cells, case).errors
        for kind, draft in {"The reference": case.reference, **basins}.items():
            both = fuse(case.image, few, draft=draft, target="cells", progress=False)
            errors = (judge(cells, case).errors for cells in (part_cells(draft), both.cells))
            yield [name, few.polygon_count, kind, alone, *errors]

    header = ["Image", "Outlines", "Draft", "Outlines alone", "Draft alone", "Both"]
    table(header, [*rows("embryo-0", 1), *rows("neurites-5", -1)])


def variants() -> None:
    given = [load(name) for name in ("embryo-0", "epicure-0")]

    def rows() -> Iterator[list[str]]:
        for name, change in VARIANTS.items():
            found = [runs(map(change, given), fraction, draws=2) for fraction in FRACTIONS]
            yield [name, *map(wrong, found), iou(found[0])]
        found = [runs([synthetic(2), synthetic(3)], fraction, draws=2) for fraction in FRACTIONS]
        yield ["Synthetic tissue", *map(wrong, found), iou(found[0])]

    table(["Variant", *SHARES, "IoU at 100%"], rows())
    print(f"\nOnly two tasks: {wrong(runs(given, 0))} wrong cells per 100")


def _reliability(title: str, stated: Array, came_true: Array, edges: Sequence[float]) -> None:
    groups = pd.DataFrame({"stated": stated, "true": came_true}).groupby(
        pd.cut(stated, edges, include_lowest=True), observed=True
    )
    rows = (
        [
            f"{max(band.left, 0):g} to {band.right:g}",
            f"{len(part):,}",
            *part.mean().map("{:.3f}".format),
        ]
        for band, part in groups
    )
    table([title, "Count", "Mean stated", "Share true"], rows)


def calibration() -> None:
    walls, cells, pixels = [], [], []
    for case, result, verdict in usual_runs(0.3) + usual_runs(0.1):
        judged = result.walls[result.walls[["a", "b"]].isin(verdict.judged).all(axis=1)]
        first, second = verdict.home[judged.a], verdict.home[judged.b]
        walls.append(np.c_[judged.probability, (first != second) | (first == 0)])
        judged = result.cell_table[result.cell_table.cell.isin(verdict.judged)]
        cells.append(np.c_[judged.suspicion, judged.cell.isin(verdict.at_fault)])
        membranes = draw_membranes(part_cells(case.reference), result.model.membrane_width)
        pixels.append(np.c_[result.probability[case.reference > 0], membranes[case.reference > 0]])
    _reliability("A kept wall is real", *np.concatenate(walls).T, [0, 0.8, 0.95, 0.99, 1])
    _reliability("A cell is wrong", *np.concatenate(cells).T, [0, 0.01, 0.05, 0.2, 0.5, 1])
    _reliability("A pixel is membrane", *np.concatenate(pixels).T, [0, 0.1, 0.35, 0.65, 0.9, 1])


def ranking() -> None:
    case = load("mosaic")
    true = pd.read_csv(DATA / "cells" / "mosaic" / "true_workers.csv").set_index("worker")

    def row(method: str) -> list[object]:
        result = fuse(case.image, case.crowd(), method=method, membrane_width=3, progress=False)
        workers = result.workers.set_index("worker").join(true.spammer)
        difference = (workers["rank"] - true.accuracy.rank(ascending=False)).abs().mean()
        last, flagged = (
            workers.spammer[-true.spammer.sum() :].sum(),
            workers.spammer[workers.flag != ""],
        )
        return [f"`{method}`", f"{difference:.1f}", last, flagged.sum(), (~flagged).sum()]

    header = [
        "Method",
        "Mean rank difference",
        "Spammers last",
        "Spammers flagged",
        "Others flagged",
    ]
    table(header, map(row, METHOD_NAMES))


def main() -> None:
    parts = {
        each.__name__: each for each in (methods, harder, variants, calibration, drafts, ranking)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
