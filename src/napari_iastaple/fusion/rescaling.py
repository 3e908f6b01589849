"""Runs a method on the shrunk grid, and brings its answer back to the image's own pixels."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from napari_iastaple.cells.regions import flood
from napari_iastaple.fusion.grid import enlarge, repeat
from napari_iastaple.fusion.problem import Estimate, Problem, Steps
from napari_iastaple.model.arrays import Array


def on_working_grid(method: Callable[[Problem], Steps], problem: Problem) -> Steps:
    """The models' neighbourhoods are in pixels, so large cells are made small enough for them."""
    step, shape = problem.step, problem.shape
    if step == 1:
        return (yield from method(problem))

    def full_size(small: Callable[[], Array]) -> Callable[[], Array]:
        return lambda: enlarge(small(), step, shape)

    with closing(method(problem.shrunk())) as steps:
        while True:
            try:
                report = next(steps)
            except StopIteration as end:
                return _enlarged(end.value, problem)
            shown = report.probability and full_size(report.probability)
            yield replace(report, probability=shown)


def _enlarged(estimate: Estimate, problem: Problem) -> Estimate:
    step, shape = problem.step, problem.shape
    estimate = replace(
        estimate,
        probability=enlarge(estimate.probability, step, shape),
        model=replace(estimate.model, **vars(problem.scales), step=step),
    )
    if estimate.cells is None or estimate.landscape is None:
        return estimate
    landscape = enlarge(estimate.landscape, step, shape).astype(np.uint8)
    return replace(estimate, cells=flood(repeat(estimate.cells, step, shape), landscape))
