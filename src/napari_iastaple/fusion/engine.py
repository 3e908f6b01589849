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
import psutil

from napari_iastaple.arrays import Array, Mask, Shape
from napari_iastaple.crowd import Crowd, Outline, Task
from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.ranking import pixel_table, worker_table
from napari_iastaple.fusion.baselines import majority_vote, staple
from napari_iastaple.fusion.iastaple import iastaple
from napari_iastaple.fusion.outcome import build_result, known_labels
from napari_iastaple.fusion.plus.cells import fuse_cells
from napari_iastaple.fusion.plus.objects import fuse_objects
from napari_iastaple.fusion.problem import (
    FusionCache,
    Groundwork,
    Problem,
    Step,
    Steps,
    identities,
    on_working_grid,
    settings_of,
)
from napari_iastaple.fusion.scales import (
    Scales,
    channel_weights,
    measure_scales,
    outline_separate_objects,
    to_gray,
)
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.geometry.votes import crowd_outlines, rasterize
from napari_iastaple.parallel import THREADS
from napari_iastaple.parameters import METHODS, Method, Parameters
from napari_iastaple.result import Corrections, LearnedModel, Progress, Result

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
    cache: FusionCache | None = None,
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
        return build_result(problem, estimate, corrections, tissue)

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


MOST_PIXELS = 2**30
"""Pixels are numbered with 32-bit integers."""
_MOST_CHANNELS = 64


def memory_needed(shape: Shape, crowd: Crowd, parameters: Parameters) -> int:
    """Roughly the peak memory of a fusion in bytes, from measurements at several sizes."""
    per_pixel = 65 if parameters.method == "iastaple-plus" else 35
    return 300_000_000 + per_pixel * shape[0] * shape[1] + 2500 * crowd.polygon_count


def prepare(
    pixels: Array,
    crowd: Crowd,
    parameters: Parameters,
    previous: Result | None,
    corrections: Corrections | None,
    tissue: Mask | None,
    pooled: LearnedModel | None,
    stop: Event,
) -> Problem:
    _check_image(pixels, crowd, parameters)
    shape = pixels.shape[0], pixels.shape[1]
    corrected = None if corrections is None else corrections.cells
    for name, layer in (("tissue mask", tissue), ("layer of corrected cells", corrected)):
        if layer is not None and layer.shape != shape:
            raise InputError(
                f"The {name} is {_size(layer.shape)}, but the image is {_size(shape)}."
            )
    if previous is not None and previous.cells.shape != shape:
        previous = None

    settings, tasks, kept = settings_of(pixels, parameters), identities(crowd), None
    ground = None if previous is None else previous.reusable
    fixed = 0 if corrected is None else int(np.count_nonzero(corrected))
    if isinstance(ground, Groundwork):
        kept = ground.tasks_kept(tasks, settings, fixed)
    if isinstance(ground, Groundwork) and kept is not None:
        polygons, votes = ground.polygons, ground.votes
        if not kept.all():
            polygons, votes = polygons.only(kept), votes.only(kept)
        gray = to_gray(pixels, ground.channel_weights)
    else:
        polygons = crowd_outlines(crowd, shape, parameters.target)
        if pooled is None:
            _check_outlines(crowd, polygons, parameters)
        gray, weights, scales = _measure(pixels, polygons, parameters, pooled)
        votes = rasterize(polygons, parameters.target, scales.membrane_width)
        ground = Groundwork(settings, tasks, polygons, votes, scales, weights, fixed)
    return Problem(
        gray=gray,
        crowd=crowd,
        polygons=polygons,
        votes=votes,
        scales=ground.scales,
        parameters=parameters,
        known=known_labels(corrections, shape, parameters.target, ground.scales.membrane_width),
        corrected=corrected,
        pooled=pooled,
        previous=previous,
        stop=stop,
        groundwork=ground,
        kept=kept,
    )


def _measure(
    pixels: Array, polygons: Outlines, parameters: Parameters, pooled: LearnedModel | None
) -> tuple[Array, Array, Scales]:
    """The gray image, the channels' weights in it, and the scales; borrowed if nobody drew."""
    weights = channel_weights(pixels, polygons, parameters)
    if pooled is not None and not polygons.area.any():
        if pooled.channel_weights is not None and pooled.channel_weights.shape == weights.shape:
            weights = pooled.channel_weights
        scales = Scales(pooled.membrane_width, pooled.cell_width, pooled.shading_scale)
        return to_gray(pixels, weights), weights, scales
    gray = to_gray(pixels, weights)
    scales = measure_scales(gray, polygons, parameters)
    _check_target(gray, polygons, scales, parameters)
    return gray, weights, scales


def _check_outlines(crowd: Crowd, polygons: Outlines, parameters: Parameters) -> None:
    if polygons.area.any():
        return
    if not crowd.tasks:
        raise InputError("There are no annotations to fuse: none were read, or all are excluded.")
    if len(polygons):
        size = _size(polygons.shape)
        raise InputError(f"No outline encloses any pixel of the image, which is {size}.")
    if parameters.target == "cells":
        raise InputError("The annotations hold no outlines of cells: every one is empty.")


def _check_target(gray: Array, polygons: Outlines, scales: Scales, parameters: Parameters) -> None:
    """The methods that read the image would cut the whole background into invented cells."""
    invents = parameters.target == "cells" and parameters.method.startswith("iastaple")
    if invents and outline_separate_objects(gray, polygons, scales.cell_width):
        raise InputError(
            "The outlines enclose separate objects on a background, such as nuclei, and not packed "
            'cells parted by membranes. Set the target to "objects" (--target objects).'
        )


def _check_image(pixels: Array, crowd: Crowd, parameters: Parameters) -> None:
    planar = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= _MOST_CHANNELS)
    if not planar or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "The image must hold real numbers as (height, width) or (height, width, channels), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    shape = pixels.shape[0], pixels.shape[1]
    if shape[0] * shape[1] > MOST_PIXELS:
        raise InputError(f"The image is {_size(shape)}, over the limit of {MOST_PIXELS:,} pixels.")
    needed, installed = memory_needed(shape, crowd, parameters), psutil.virtual_memory().total
    if needed > 0.9 * installed:
        raise InputError(
            f"Fusing this image of {_size(shape)} needs about {needed / 1e9:.1f} GB of memory, and "
            f"this computer has {installed / 1e9:.1f} GB. Crop the image, or use a larger computer."
        )


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape[::-1])) + " px"
