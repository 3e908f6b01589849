"""Widens the interval for a count by how much that count depends on who annotated."""

import numpy as np

from napari_iastaple.fusion.problem import Problem

_OF_MEDIAN = np.sqrt(np.pi / 2)
"""A vote gives about the median count, whose standard error is this many times the mean's."""


def with_disagreement(interval: tuple[int, int], cells: int, problem: Problem) -> tuple[int, int]:
    """Errors on single cells cancel, but a worker who counts generously does so everywhere."""
    below, above = np.hypot(np.subtract(interval, cells), 2 * _standard_error(problem, cells))
    return max(0, round(cells - below)), round(cells + above)


def _standard_error(problem: Problem, cells: int) -> float:
    """From the counts of those who annotated the whole image completely."""
    outlines = problem.outlines
    whole = outlines.sees_all & problem.complete
    if len(np.unique(outlines.task_worker[whole])) < 2:
        return 0.0
    first = np.unique(problem.body, return_index=True)[1]
    counts = np.bincount(outlines.task[first], minlength=len(whole))[whole]
    return float(_OF_MEDIAN * np.sqrt(np.mean((counts - cells) ** 2) / (len(counts) - 1)))
