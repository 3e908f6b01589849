"""Where the review queue puts merges and splits that are planted in a true segmentation.

The segmentation is given as a draft alone. No weights come from these tissues: the pixel
classifier starts from synthetic tissue, and all else is learned from the draft at hand.

IASTAPLE_TEST_DATA=... python -m benchmarks.draft [DRAWS]
"""

import sys

import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.segmentation import watershed

from benchmarks.cases import DRAWS, HARDER_CASES, OBJECT_CASES, SMALL_CASES, Case, load
from napari_iastaple import fuse
from napari_iastaple.editing.queue import queue_of
from napari_iastaple.geometry.labels import areas, fill_walls, neighbours, wall_pixels
from napari_iastaple.model.arrays import Array, Labels, Mask

TISSUES = {
    "Epithelia": SMALL_CASES,
    "Cornea": HARDER_CASES[:3],
    "Neurites": HARDER_CASES[3:],
    "Objects": OBJECT_CASES,
}
KINDS = ("merge", "straight split", "merge", "ridge split")
PLANTED = 0.04
"""Errors for each cell."""
SMALLEST_PART, SMALLEST_CELL = 0.2, 30
BRIDGED = 2
"""Objects can be merged if they meet when grown by so many pixels."""


def planted(case: Case, draw: int) -> tuple[Labels, list[tuple[str, set[int]]]]:
    """The draft, and each error's kind and cells. No cell has a part in two errors."""
    random, cells = np.random.default_rng(draw), case.reference.copy()
    size, grown = areas(cells), fill_walls(cells, BRIDGED)
    free = set(np.flatnonzero(size >= SMALLEST_CELL).tolist()) - {0}
    pairs = [(a, b) for a, b, length in zip(*neighbours(grown), strict=True) if length >= 5]
    ridges = ndimage.gaussian_filter(case.image.astype(float), 1)
    ridges *= np.sign(ridges[wall_pixels(cells)].mean() - ridges[cells > 0].mean())
    errors: list[tuple[str, set[int]]] = []
    wanted = round(PLANTED * np.count_nonzero(size[1:]))
    while len(errors) < wanted:
        kind = KINDS[(len(errors) + draw) % len(KINDS)]
        if kind == "merge":
            a, b = random.choice([pair for pair in pairs if free.issuperset(pair)])
            bridge = ndimage.binary_dilation(grown == a, iterations=BRIDGED)
            bridge &= ndimage.binary_dilation(grown == b, iterations=BRIDGED)
            cells[(cells == b) | (bridge & (cells == 0) & (case.target == "objects"))] = a
        else:
            a, b = random.choice(sorted(free)), cells.max() + 1
            part = _part(cells == a, ridges if kind == "ridge split" else None, random)
            if not SMALLEST_PART <= part.sum() / size[a] <= 1 - SMALLEST_PART:
                continue
            cells[part] = b
        free -= {a, b}
        errors.append((kind, {int(a), int(b)}))
    return cells, errors


def _part(inside: Mask, ridges: Array | None, random: np.random.Generator) -> Mask:
    """One side of a random line, or the basin of one of two random seeds."""
    places = np.argwhere(inside)
    first, second = random.choice(places, 2, replace=False)
    part = np.zeros(inside.shape, np.int32)
    if ridges is None:
        part[inside] = (places - (first + second) / 2) @ (first - second) > 0
        return part > 0
    part[tuple(first)], part[tuple(second)] = 1, 2
    return watershed(ridges, part, mask=inside) == 1


def scored(name: str, draw: int) -> list[dict[str, object]]:
    case = load(name)
    draft, errors = planted(case, draw)
    queue = queue_of(fuse(case.image, draft=draft, target=case.target, progress=False))
    head = set(queue.cells[: round(len(queue) / 10)].tolist())
    stated = queue.table.suspicion.sum() / len(errors)
    return [{"kind": kind, "found": bool(own & head), "stated": stated} for kind, own in errors]


def main(draws: int = DRAWS) -> None:
    table = pd.DataFrame(
        {"tissue": tissue, **row}
        for tissue, names in TISSUES.items()
        for name in names
        for draw in range(draws)
        for row in scored(name, draw)
    )
    table = pd.concat([table, table.assign(tissue="All")])
    by_tissue = table.groupby("tissue", sort=False)
    summary = table.pivot_table("found", "tissue", "kind", sort=False).assign(
        all=by_tissue.found.mean(), planted=by_tissue.size(), stated=by_tissue.stated.mean()
    )
    print("The share in the first tenth of the queue, and the suspicion for each planted error")
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
