"""Runs a fusion as a plain generator, which the docks, the command line and the tests all drive."""

from collections.abc import Callable, Generator
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from threading import Event
from time import perf_counter
from typing import TypeVar

import numpy as np
import pandas as pd

from napari_iastaple.fusion.baselines import majority_vote, staple
from napari_iastaple.fusion.iastaple import iastaple
from napari_iastaple.fusion.outcome import conclude
from napari_iastaple.fusion.plus.packed import fuse_cells
from napari_iastaple.fusion.plus.separate import fuse_objects
from napari_iastaple.fusion.preparation import memory_needed, prepare
from napari_iastaple.fusion.problem import Problem, Step, Steps
from napari_iastaple.fusion.rescaling import on_working_grid
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import METHODS, Method, Parameters
from napari_iastaple.model.result import Corrections, LearnedModel, Progress, Result
from napari_iastaple.parallel import THREADS
from napari_iastaple.ranking.tasks import pixel_table
from napari_iastaple.ranking.workers import worker_table

__all__ = ["finish", "memory_needed", "run", "warm_up"]

Answer = TypeVar("Answer")


def run(
    pixels: Array,
    crowd: Crowd,
    parameters: Parameters,
    *,
    previous: Result | None = None,
    corrections: Corrections | None = None,
    tissue: Mask | None = None,
    pooled: LearnedModel | None = None,
    stop: Event | None = None,
) -> Generator[Progress, None, Result]:
    """Fuse one image's tasks, reporting progress on the way.

    Parameters
    ----------
    pixels
        (height, width) or (height, width, channels).
    crowd
        This image's tasks. It may be empty if `pooled` is given.
    previous
        An earlier result for this image: the warm start, and the source of the cells' ids.
    corrections
        Cells that the result must keep as they are.
    tissue
        Where there may be cells.
    pooled
        What other images taught; see `pool_models`.
    stop
        Set it to get the estimate so far.
    """

    def steps() -> Generator[Progress, None, Result]:
        yield Progress("Reading the outlines", 0.0)
        problem = prepare(
            pixels, crowd, parameters, previous, corrections, tissue, pooled, stop or Event()
        )
        yield _progress(problem, Step("Reading the outlines", 0.0, problem.vote_share))
        with closing(_method(problem)) as method:
            try:
                while True:
                    yield _progress(problem, next(method))
            except StopIteration as end:
                estimate = end.value
        yield Progress("Scoring cells and workers", 0.92)
        return conclude(problem, estimate, corrections, tissue)

    # The thread count must hold inside the generator without leaking into its caller.
    context = copy_context()
    context.run(THREADS.set, parameters.threads)
    timings: dict[str, float] = {}
    phase = ""
    with closing(steps()) as fusion:
        while True:
            started = perf_counter()
            try:
                progress = context.run(next, fusion)
            except StopIteration as end:
                timings[phase] = timings.get(phase, 0) + perf_counter() - started
                return replace(end.value, timings=timings)
            phase = phase or progress.phase
            timings[phase] = timings.get(phase, 0) + perf_counter() - started
            phase = progress.phase
            yield progress


def finish(
    fusion: Generator[Progress, None, Answer],
    on_progress: Callable[[Progress], object] | None = None,
) -> Answer:
    """Drive a fusion to its end."""
    with closing(fusion):
        while True:
            try:
                progress = next(fusion)
            except StopIteration as end:
                return end.value
            if on_progress is not None:
                on_progress(progress)


def warm_up(methods: tuple[Method, ...] = METHODS) -> None:
    """Load the kernels, compiling them the first time, by fusing a tiny grid of cells twice."""
    square = np.array([[0.5, 0.5], [16.5, 0.5], [16.5, 16.5], [0.5, 16.5]])
    corners = np.mgrid[0:64:16, 0:64:16].reshape(2, -1).T
    tasks = tuple(
        Task(f"{worker}", f"{corner}", (Outline(square + corner + worker / 2),))
        for worker in range(2)
        for corner in corners
    )
    lines = np.arange(65) % 16 == 0
    pixels = (lines | lines[:, None]).astype(np.float32)
    for method in methods:
        parameters = Parameters(method=method, learning_sweeps=1, averaging_sweeps=1)
        first = finish(run(pixels, Crowd(tasks), parameters))
        finish(run(pixels, Crowd(tasks[1:]), parameters, previous=first))


def _method(problem: Problem) -> Steps:
    match problem.parameters.method:
        case "vote":
            return majority_vote(problem)
        case "staple":
            return staple(problem)
        case "iastaple":
            return on_working_grid(iastaple, problem)
        case "iastaple-plus":
            return on_working_grid(fuse_cells if problem.packed else fuse_objects, problem)


def _progress(problem: Problem, step: Step) -> Progress:
    fraction, probability = 0.05 + 0.85 * step.fraction, step.probability
    if probability is None:
        return Progress(step.phase, fraction)

    def workers() -> pd.DataFrame:
        return worker_table(pixel_table(problem.crowd, problem.votes, probability() > 0.5))

    return Progress(step.phase, fraction, probability, workers, step.change)
