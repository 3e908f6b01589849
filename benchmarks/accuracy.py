"""Counts wrong cells, and prints the Markdown tables of docs/accuracy.md.

    IASTAPLE_TEST_DATA=... python -m benchmarks.accuracy [methods additions variants ...]

All crowds are simulated, but for the experts.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import SimpleITK as sitk
from PIL import Image

from benchmarks.cases import (
    DATA,
    DRAWS,
    SMALL_CASES,
    VARIANTS,
    Case,
    Verdict,
    judge,
    load,
    synthetic,
)
from napari_iastaple import fuse, read_crowd
from napari_iastaple.arrays import Array
from napari_iastaple.fusion.plus import looks, merging, packed, survey
from napari_iastaple.geometry.labels import draw_membranes, part_cells
from napari_iastaple.parameters import METHODS
from napari_iastaple.result import Result

FRACTIONS = 1, 0.3, 0.1
SHARES = [f"{fraction:.0%}" for fraction in FRACTIONS]
Runs = list[tuple[Case, Result, Verdict]]


def runs(cases: Iterable[Case], fraction: float, draws: int = DRAWS, **settings: object) -> Runs:
    found = []
    for case in cases:
        for draw in range(draws if fraction < 1 else 1):
            result = fuse(case.image, case.crowd(fraction, draw), progress=False, **settings)
            found.append((case, replace(result, reusable=None), judge(result.cells, case)))
    return found


@cache
def usual_runs(fraction: float, method: str = METHODS[0]) -> Runs:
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

    table(["Method", *SHARES, "IoU at 100%", "Errors queued at 30%"], map(row, METHODS))


def _without() -> Iterator[tuple[str, AbstractContextManager]]:
    def gray_value(self: looks.PixelClassifier) -> Array:
        return 1 / (1 + np.exp(-3 * (looks._normalised(self._problem) - 0.4)))

    def by_brightness(graph: merging.Graph, _cell_width: float) -> Array:
        features = np.zeros((len(graph.lower), len(packed.WALL_WEIGHTS)))
        features[:, 0] = 12 * (graph.sums[:, 1] / graph.sums[:, 0] - 0.6) / packed.WALL_WEIGHTS[0]
        return features

    yield "Nothing", nullcontext()
    yield (
        "The network (gray value in its place)",
        patch.object(looks.PixelClassifier, "chance", gray_value),
    )
    yield "Undoing a shared inset", patch.object(survey, "common_inset", lambda *_: 0.0)
    yield "Snapping", patch.object(survey, "snap", lambda outlines, *_, **__: outlines)
    yield (
        "The crowd's shared shift",
        patch.object(
            survey.Offset,
            "learned",
            lambda drawn, _, __, width: survey.Offset.uniform(None, drawn, width),
        ),
    )
    yield (
        "Trust in tasks",
        patch.object(
            survey, "trust_by_image", lambda polygons, _: np.ones(len(polygons.task_worker))
        ),
    )
    yield (
        "Outlines' word on walls",
        patch.object(packed, "word_weights", lambda counts: np.zeros((len(counts), 2))),
    )
    yield (
        "Each worker's own error rates",
        patch.object(
            packed, "wall_counts", lambda *given: np.zeros((len(given[-1].workers), 2, 2))
        ),
    )
    yield "Shapes beside a wall", patch.object(merging, "wall_features", by_brightness)
    yield "Opening small cells", patch.object(survey, "open_small_cells", lambda *_: None)


def additions() -> None:
    """The variants are of the embryos, at 30% of the tasks, and give the IoU too."""
    embryos = [load(name) for name in SMALL_CASES[:3]]
    variants = (
        "Cells 8 px wide",
        "Everyone 2 px inside",
        "A quarter more cheats",
        "Noise, and a third merging cells",
    )

    def row(name: str, removed: AbstractContextManager) -> list[str]:
        with removed:
            found = [runs(map(load, SMALL_CASES), fraction) for fraction in FRACTIONS]
            hard = [runs(map(VARIANTS[each], embryos), 0.3) for each in variants]
        return [
            name,
            *map(wrong, found),
            iou(found[0]),
            *(f"{wrong(each)}, {iou(each)}" for each in hard),
        ]

    header = ["`iastaple-plus` without", *SHARES, "IoU at 100%", *variants]
    table(header, (row(*each) for each in _without()))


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


def experts() -> None:
    """Four experts are fused, and compared with the fifth."""
    scores = []
    for folder in sorted((DATA / "experts").iterdir()):
        crowd = read_crowd(folder / "masks")
        paths = {worker: folder / "masks" / f"{worker}.png" for worker in crowd.workers}
        masks = {
            worker: np.array(Image.open(path).convert("L")) > 0 for worker, path in paths.items()
        }
        for worker, truth in masks.items():
            others = [
                sitk.GetImageFromArray(np.uint8(masks[each])) for each in masks if each != worker
            ]
            found = {"SimpleITK's STAPLE": sitk.GetArrayFromImage(sitk.STAPLE(others)) > 0.5}
            for method in METHODS:
                settings = {"method": method, "target": "objects", "progress": False}
                found[f"`{method}`"] = fuse(
                    folder / "image.png", crowd, exclude=worker, **settings
                ).mask
            dice = {
                name: 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
                for name, mask in found.items()
            }
            scores.append(dice)
    table(["Method", "Dice"], pd.DataFrame(scores).mean().map("{:.3f}".format).items())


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
    table(header, map(row, METHODS))


def main() -> None:
    parts = {
        each.__name__: each
        for each in (methods, additions, variants, calibration, experts, ranking)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
