"""Notices a result that is further from all annotations than they are from each other."""

from itertools import combinations

import numpy as np
import pandas as pd
import scipy

from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.filters import sample
from napari_iastaple.geometry.labels import fill_walls, overlaps
from napari_iastaple.geometry.slices import as_sheet, sections
from napari_iastaple.model.arrays import Labels
from napari_iastaple.model.result import DISTRUST

_COMPARED = 4
"""Only the best-ranked workers are compared, since they are the nearest to the result."""
_ENOUGH_PIXELS = 2**21
"""A larger image is checked on a coarser grid."""
_ENOUGH_WIDTH = 6
"""So are objects that stay this many pixels wide on it."""
_LEAST_FIT = 0.4
"""With no two workers to compare, a result that fits the outlines less is not of their cells."""
_WIDEST_WALL = 3
"""In pixels. A wider gap between cells counts as a difference."""
_MARGIN = 0.05
"""Walls, and moving outlines onto the image's edges, cost a good result up to this much."""


def self_check(problem: Problem, cells: Labels, workers: pd.DataFrame) -> tuple[str, ...]:
    """A warning, or nothing. `cells` are as fused, without corrections or a tissue mask."""
    outlines, step = problem.outlines, int(np.ceil(np.sqrt(cells.size / _ENOUGH_PIXELS)))
    if not problem.packed:
        step = max(step, int(problem.scales.cell_width / _ENOUGH_WIDTH))
    whole = outlines.sees_all & problem.complete
    spoke = set(np.array(outlines.workers)[np.r_[outlines.worker, outlines.task_worker[whole]]])
    names = [name for name in workers.worker if name in spoke][:_COMPARED]
    if not names:
        return ()
    if problem.volume:
        cells = as_sheet(sections(cells.reshape(problem.image_shape)), problem.image_shape)
    outlines, cells = outlines.shrunk(step), sample(cells, step)

    def without_walls(labels: Labels) -> Labels:
        if not problem.packed:
            return labels
        # Only between cells, or an outline with no neighbours would grow beyond the result's cell.
        between = scipy.ndimage.grey_closing(labels > 0, _WIDEST_WALL + 2)
        return np.asarray(fill_walls(labels, _WIDEST_WALL / 2) * between)

    cells, judged = without_walls(cells), np.ones(cells.shape, np.bool_)
    if problem.packed:
        # Walls are moved onto the image's membranes, so a pixel's shift of one is no difference.
        judged = scipy.ndimage.morphological_gradient(cells, 3) == 0
    drawn = []
    for worker in map(outlines.workers.index, names):
        painted = without_walls(outlines.where(outlines.worker == worker).painted()) * judged
        drawn.append((painted, bool(whole[outlines.task_worker == worker].any())))
    # An instance that goes on where nobody looked cannot be checked there.
    looked = np.any([each for each, _ in drawn], axis=0) | (sample(problem.coverage, step) > 0)
    result = cells * looked * judged, True
    among = [score for pair in combinations(drawn, 2) if (score := _likeness(*pair)) is not None]
    nearest = max(_likeness(result, each) or 0 for each in drawn)
    if not among and nearest < _LEAST_FIT:
        return (
            f"{DISTRUST}: it overlaps the outlines by only {nearest:.0%}. Check the target and the "
            "method.",
        )
    if not among or nearest + _MARGIN >= np.mean(among):
        return ()
    return (
        f"{DISTRUST}: it is further from every worker than they are from each other. "
        f"They overlap by {np.mean(among):.0%}, and the result overlaps the nearest of them by "
        f"{nearest:.0%}. Check the target and the method.",
    )


def _likeness(first: tuple[Labels, bool], second: tuple[Labels, bool]) -> float | None:
    """The mean over painted pixels of their instance's best IoU with one of the other side.

    Each side is its labels, and whether it marked everything. If not, the other's instances are
    judged only where it painted.
    """
    *ids, shared = overlaps(first[0], second[0])
    both = (ids[0] > 0) & (ids[1] > 0)
    sizes = [np.bincount(each, shared) for each in ids]
    iou = both * shared / (sizes[0][ids[0]] + sizes[1][ids[1]] - shared)
    total = weight = 0.0
    for own, size, complete in zip(ids, sizes, (second[1], first[1]), strict=True):
        best = np.zeros(len(size))
        np.maximum.at(best, own, iou)
        judged = size * (complete | (2 * np.bincount(own, shared * both) > size))
        total, weight = total + float(judged[1:] @ best[1:]), weight + judged[1:].sum()
    return total / weight if weight else 1.0 if first[1] and second[1] else None
