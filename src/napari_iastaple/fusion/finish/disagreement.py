"""Widens the interval for a count by how much that count depends on who annotated."""

import numpy as np

from napari_iastaple.fusion.problem import Beliefs, Problem


def with_disagreement(
    interval: tuple[int, int], cells: int, problem: Problem, beliefs: Beliefs | None
) -> tuple[int, int]:
    """Errors on single cells cancel, but a worker who counts generously does so everywhere."""
    spread = _spread_of_counts(problem, cells)
    low, high = (
        cells - np.hypot(cells - interval[0], spread),
        cells + np.hypot(interval[1] - cells, spread),
    )
    return max(0, round(low)), round(high)


def _spread_of_counts(problem: Problem, cells: int) -> float:
    """Two standard errors of the mean count of those who annotated the whole image completely."""
    outlines = problem.polygons
    whole = outlines.sees_all & problem.complete
    if len(np.unique(outlines.task_worker[whole])) < 2:
        return 0.0
    first = np.unique(problem.body, return_index=True)[1]
    counts = np.bincount(outlines.task[first], minlength=len(whole))[whole]
    return float(2 * np.sqrt(np.mean((counts - cells) ** 2) / (len(counts) - 1)))
