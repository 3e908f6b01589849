"""Where a result is wrong: a list of merges and splits, and images of the errors."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from napari_iastaple.evaluation.comparison import (
    Comparison,
    Side,
)
from napari_iastaple.evaluation.scores import Scores
from napari_iastaple.geometry.labels import wall_pixels
from napari_iastaple.model.arrays import Array, Shape

MISTAKE_KINDS = ("merge", "split", "missed", "extra", "misplaced")
"""In `cell_errors`, each is painted as its place here plus 1."""
REFERENCE_WALL, VEIL = len(MISTAKE_KINDS) + 1, len(MISTAKE_KINDS) + 2


@dataclass(frozen=True)
class Mistake:
    """One error, which may make several cells wrong."""

    kind: str
    """One of `MISTAKE_KINDS`."""
    reference: tuple[int, ...]
    """Ids of the reference cells involved."""
    result: tuple[int, ...]
    """Ids of the result's cells involved."""
    box: tuple[int, int, int, int]
    """Top, left, bottom and right in the full image."""
    z: int | None = None
    """In a volume, the slice in the middle of the cells involved."""

    @property
    def description(self) -> str:
        """The error in a few words, for a list."""
        match self.kind:
            case "merge":
                return f"Cell {self.result[0]} joins {len(self.reference)} reference cells"
            case "split":
                return f"Reference cell {self.reference[0]} is in {len(self.result)} pieces"
            case "missed":
                return f"Reference cell {self.reference[0]} is missing"
            case "extra":
                return f"Cell {self.result[0]} is not in the reference"
        return f"Cell {self.result[0]} fits reference cell {self.reference[0]} poorly"


def list_mistakes(comparison: Comparison) -> list[Mistake]:
    """Explain each wrong cell by what covers most of it. Top to bottom, by kind."""
    truth, found = comparison.reference, comparison.result
    first, second, shared = comparison.overlap
    in_result = _best_overlaps(first, second, shared, len(truth.counted))
    in_truth = _best_overlaps(second, first, shared, len(found.counted))
    joined, pieces = _group_by_overlap(in_result, truth), _group_by_overlap(in_truth, found)

    def explain(true: int, cell: int) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
        if cell < 0:
            return "missed", (true,), ()
        if len(joined[cell]) > 1:
            return "merge", tuple(joined[cell]), (cell,)
        if true < 0:
            return "extra", (), (cell,)
        if len(pieces[true]) > 1:
            return "split", (true,), tuple(pieces[true])
        return "misplaced", (true,), (cell,)

    missed, extra = comparison.matching.missed, comparison.matching.extra
    groups = {explain(true, in_result[true]) for true in truth.index_of(missed)}
    groups |= {explain(in_truth[cell], cell) for cell in found.index_of(extra)}
    # A cell whose counterpart is far too small or too large is not also missed or extra.
    paired = [(true, cells) for _, true, cells in groups if true and cells]
    groups -= {("missed", (each,), ()) for true, _ in paired for each in true}
    groups -= {("extra", (), (each,)) for _, cells in paired for each in cells}
    mistakes = [_mistake(comparison, kind, list(true), list(cells)) for kind, true, cells in groups]
    return sorted(
        mistakes, key=lambda each: (MISTAKE_KINDS.index(each.kind), each.box, each.result)
    )


def cell_errors(comparison: Comparison, mistakes: list[Mistake]) -> Array:
    """A uint8 image of the comparison's window, with each wrong cell painted as its kind."""
    painted = np.zeros(comparison.judged.shape, np.uint8)
    for code, kind in enumerate(MISTAKE_KINDS, 1):
        chosen = [each for each in mistakes if each.kind == kind]
        # The side that has several cells shows the wall that the other one lacks.
        if kind in ("merge", "missed"):
            side, ids = comparison.reference, [i for each in chosen for i in each.reference]
        else:
            side, ids = comparison.result, [i for each in chosen for i in each.result]
        if ids:
            painted[np.isin(side.segments, ids)] = code
    return painted * comparison.judged


def pixel_errors(comparison: Comparison) -> Array:
    """A uint8 image of the window: 1 for false membrane or foreground, and 2 for missed."""
    truth, found = comparison.reference.marked, comparison.result.marked
    return ((truth ^ found) & comparison.scored) * (truth + np.uint8(1))


def _best_overlaps(own: Array, other: Array, shared: Array, count: int) -> Array:
    """For each cell, the index of the other side's cell that covers most of it, or -1."""
    order = np.lexsort((-shared, own))
    cells, largest = np.unique(own[order], return_index=True)
    best = np.full(count, -1)
    best[cells[cells >= 0]] = other[order][largest][cells >= 0]
    return best


def _group_by_overlap(best: Array, side: Side) -> dict[int, list[int]]:
    """For each cell of the other side, this side's counted cells that lie mostly in it."""
    groups = defaultdict(list)
    for cell in np.flatnonzero(side.counted).tolist():
        groups[best[cell]].append(cell)
    return groups


def _mistake(comparison: Comparison, kind: str, true: list[int], cells: list[int]) -> Mistake:
    truth, found = comparison.reference.cells, comparison.result.cells
    boxes = np.r_[truth.box[true], found.box[cells]]
    origin = [axis.start for axis in comparison.window]
    low, high = np.split(boxes + np.tile(origin, 2), 2, axis=1)
    *first, top, left = low.min(axis=0).tolist()
    *stop, bottom, right = high.max(axis=0).tolist()
    ids = tuple(truth.ids[true].tolist()), tuple(found.ids[cells].tolist())
    z = (first[0] + stop[0] - 1) // 2 if first else None
    return Mistake(kind, *ids, (top, left, bottom, right), z)


@dataclass(frozen=True, eq=False)
class ErrorMap:
    scores: Scores
    mistakes: list[Mistake]
    wrong_cells: Array
    """The whole image, with mistakes painted by kind, and the reference's walls."""
    wrong_pixels: Array


def paint_errors(comparison: Comparison, shape: Shape) -> ErrorMap:
    """List a comparison's mistakes, and paint them on an image of this shape."""
    mistakes = list_mistakes(comparison)
    pictures = cells, pixels = np.zeros((2, *shape), np.uint8)
    pixels[comparison.window] = pixel_errors(comparison)
    window = cells[comparison.window]
    window[:] = cell_errors(comparison, mistakes)
    window[wall_pixels(comparison.reference.segments) & comparison.judged] = REFERENCE_WALL
    # The cells' own random colours would drown those of the errors.
    pictures[pictures == 0] = VEIL
    return ErrorMap(comparison.scores, mistakes, cells, pixels)
