"""Runs a fusion as a plain generator, which the dock, the command line and the tests all drive."""

import pickle
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from threading import Event
from time import perf_counter
from typing import TypeVar

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.ranking import pixel_table, with_objects, worker_table
from napari_iastaple.fusion.checks import (
    check_draft,
    check_inputs,
    check_outlines,
    check_size,
    check_volume,
)
from napari_iastaple.fusion.classes.inner import with_inner
from napari_iastaple.fusion.classes.masks import check_class_masks, fuse_class_masks
from napari_iastaple.fusion.classes.objects import classify_objects
from napari_iastaple.fusion.draft.review import review_draft
from napari_iastaple.fusion.draft.standing import (
    is_undisputed,
    ranked_as_draft,
    with_standing_draft,
)
from napari_iastaple.fusion.finish.corrected import known_labels
from napari_iastaple.fusion.finish.outcome import build_result
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.paper.abstention import abstaining
from napari_iastaple.fusion.plus.trust import reputation
from napari_iastaple.fusion.prepare.hot_pixels import mend_pixels
from napari_iastaple.fusion.prepare.likeness import texture_of
from napari_iastaple.fusion.prepare.registration import describe_shift, find_shift
from napari_iastaple.fusion.prepare.scales import (
    Scales,
    channel_weights,
    measure_scales,
    to_gray,
)
from napari_iastaple.fusion.prepare.target import cells_or_objects
from napari_iastaple.fusion.problem import (
    FusionCache,
    Method,
    Problem,
    Stages,
    Step,
)
from napari_iastaple.fusion.transfer import (
    learned_shape,
    resized,
    resized_corrections,
    resized_estimate,
    resized_scales,
    with_look,
)
from napari_iastaple.fusion.witnesses import Witness
from napari_iastaple.geometry.crowd_classes import Classes, classed_by_paint, find_classes
from napari_iastaple.geometry.labels import components
from napari_iastaple.geometry.outlines import Outlines, cover
from napari_iastaple.geometry.paint import are_class_masks
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Mask, Shape, Spacing
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import ArrayImage
from napari_iastaple.model.parameters import TARGET_KINDS, MethodName, Parameters, Target
from napari_iastaple.model.result import Corrections, LearnedModel, Progress, Result
from napari_iastaple.runtime.parallel import THREADS, both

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
    spacing: Spacing | None = None,
    teaching: bool = False,
    stop: Event | None = None,
    cache: FusionCache | None = None,
    method: Method | None = None,
    volume: bool = False,
    classes: Classes | None = None,
    register: bool = True,
    witnesses: tuple[Witness, ...] = (),
    annotated: Mask | None = None,
) -> Generator[Progress, None, Result]:
    """Fuse one image's tasks, reporting progress on the way.

    Parameters
    ----------
    pixels
        (height, width) or (height, width, channels).
    crowd
        This image's tasks. It may have none if `pooled` is given, or if it has a draft.
    previous
        An earlier result for this image. It lends its ids to the cells that stay, and no more.
    corrections
        Cells that the result must keep as they are.
    tissue
        Where there may be cells.
    pooled
        What other images taught; see `pool_models`.
    spacing
        The size of a pixel. An image without tasks is read at the size that `pooled` has.
    teaching
        Whether the model is wanted for other images, even if this one could do without it.
    stop
        Set it to get the estimate so far.
    cache
        Speeds up a later run that differs only in its corrections, tissue mask or witnesses.
    method
        Takes the place of the one that `parameters` names, such as to swap one of its stages.
    volume
        Whether the first axis of `pixels` is depth. The method is then given the volume's sheet.
    classes
        Those of the whole job. By default, those of `crowd`.
    register
        Whether all outlines may be moved to where they fit the image.
    witnesses
        Neighbouring frames of a movie, which vote on walls.
    annotated
        A cell is kept only if most of it lies here. The other pixels are context, with no answer.
    """
    chosen, shape = method or METHODS[parameters.method], pixels.shape[: 2 + volume]
    crowd = crowd.declared(parameters.complete)
    comparable = previous is not None and previous.cells.shape == shape
    earlier = previous.cells if previous is not None and comparable else None

    def steps() -> Generator[Progress, None, Result]:
        yield Progress("Reading the outlines", 0.0)
        check_inputs(pixels, shape, crowd, parameters, corrections, tissue)
        asked = parameters.target
        by_pixel = asked == "classes" or (asked == "auto" and are_class_masks([(shape, crowd)]))
        whole = classed_by_paint(crowd) if by_pixel else crowd
        known = classes or find_classes([whole], nest=not by_pixel)
        if by_pixel:
            settled = replace(parameters, target="classes")
            check_class_masks(whole, settled)
            problem = prepare(pixels, whole, settled, pooled, volume, register=False)
            problem = replace(problem, stop=stop or Event(), annotated=annotated)
            given = earlier, corrections, tissue
            return (yield from fuse_class_masks(problem, pixels, known, *given))
        outer = known.outer_crowd(whole)
        result = classify_objects((yield from instances(outer)), outer, known, corrections, pooled)
        inner = partial(run, pixels, tissue=tissue, stop=stop, method=method, volume=volume)
        return (yield from with_inner(result, whole, known, partial(inner, annotated=annotated)))

    def draft_alone(parameters: Parameters, draft: Crowd) -> Problem:
        problem = prepare(pixels, draft, parameters, None, volume, register=False)
        return replace(problem, annotated=annotated)

    def instances(crowd: Crowd) -> Generator[Progress, None, Result]:
        check_draft(crowd, chosen)
        check_volume(shape, chosen)
        if crowd.drafts and not crowd.tasks and pooled is None:
            problem = draft_alone(parameters, crowd.draft)
            return (yield from review_draft(problem, corrections, tissue))
        lone = chosen.takes_draft and is_undisputed(crowd)
        stages = Stages()
        if cache is not None:
            stages = cache.stages((_key(pixels, crowd, parameters, pooled), spacing, teaching))
        problem = stages.get(Problem) or prepare(
            pixels, crowd, parameters, pooled, volume, register and not lone
        )
        stages.put(problem)
        settled = replace(parameters, target=problem.parameters.target)
        problem = replace(
            problem, parameters=settled, stop=stop or Event(), stages=stages, teaching=teaching
        )
        problem = replace(problem, witnesses=witnesses, annotated=annotated)
        fixed = _on_sheet(corrections)
        solved, fitting = _at_learned_size(problem, fixed, spacing)
        if rescaled := solved.shape != problem.shape:
            scales = resized_scales(solved.scales, solved.shape, problem.shape)
            problem = _with_corrections(replace(problem, scales=scales), fixed)
            solved = _with_corrections(solved, fitting)
        else:
            problem = solved = _with_corrections(problem, fixed)
        yield _progress(problem, shape, Step("Reading the outlines", 0.0, problem.vote_share))
        with closing(chosen.estimate(solved)) as reports:
            try:
                while True:
                    step = next(reports)
                    yield _progress(
                        problem, shape, replace(step, probability=None) if rescaled else step
                    )
            except StopIteration as end:
                estimate = end.value
        yield Progress("Scoring cells and workers", 0.92)
        estimate = resized_estimate(estimate, problem) if rescaled else estimate
        result, texture = both(
            lambda: build_result(problem, chosen, estimate, earlier, corrections, tissue),
            lambda: (
                texture_of(solved.gray, solved.scales.cell_width)
                if estimate.model.segments_images
                else None
            ),
        )
        result = result if texture is None else with_look(result, solved, texture, spacing)
        if lone and not teaching:
            return (yield from ranked_as_draft(result, problem, corrections, tissue))
        if problem.draft is not None and problem.draft.area.any():
            alone = partial(draft_alone, settled, crowd.draft)
            return (yield from with_standing_draft(result, problem, alone, corrections, tissue))
        return result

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
                result = _without_context(end.value, annotated)
                return replace(result, timings=timings, auto_target=parameters.target == "auto")
            phase = phase or progress.phase
            timings[phase] = timings.get(phase, 0) + perf_counter() - started
            phase = progress.phase
            yield progress


def _without_context(result: Result, annotated: Mask | None) -> Result:
    """The context gets no answer, so that no training set takes its cells for background."""
    if annotated is None:
        return result
    answered = annotated | (result.cells > 0)
    return replace(result, probability=np.where(answered, result.probability, np.nan))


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


def teach(
    model: LearnedModel,
    parameters: Parameters,
    corrected: Iterable[tuple[Array, Spacing | None, Corrections]],
) -> LearnedModel:
    """The model after it has seen corrections, each with its image and pixel size."""

    def problems() -> Iterator[tuple[Problem, Corrections]]:
        for pixels, spacing, corrections in corrected:
            problem = prepare(pixels, Crowd(), parameters, model)
            problem, fitting = _at_learned_size(problem, corrections, spacing)
            assert fitting is not None
            yield _with_corrections(problem, fitting), fitting

    if parameters.kind.by_pixel:
        return model
    return METHODS[parameters.method].teach(model, problems())


def warm_up(methods: Iterable[MethodName] = METHODS, target: Target = "cells") -> None:
    """Load the kernels, compiling them the first time, by fusing a tiny grid of squares."""
    side = 16 if TARGET_KINDS[target].packed else 9
    square = np.array([[0, 0], [side, 0], [side, side], [0, side]]) + 0.5
    corners = np.mgrid[0:64:16, 0:64:16].reshape(2, -1).T
    tasks = tuple(
        Task(f"{worker}", f"{corner}", (Outline(square + corner + worker / 2, class_name="a"),))
        for worker in range(2)
        for corner in corners
    )
    inside = np.isin(np.arange(65) % 16, range(1, side))
    pixels = (~(inside & inside[:, None])).astype(np.float32)
    for method in methods:
        parameters = Parameters(method=method, target=target, learning_sweeps=1, averaging_sweeps=1)
        finish(run(pixels, Crowd(tasks), parameters))


def _progress(problem: Problem, shape: Shape, step: Step) -> Progress:
    fraction, probability = 0.05 + 0.85 * step.fraction, step.probability
    if probability is None:
        return Progress(step.phase, fraction)

    def workers() -> pd.DataFrame:
        crowd, polygons, mask = problem.crowd, problem.polygons, probability() > 0.5
        tasks = pixel_table(crowd, problem.votes, mask)
        if problem.packed:
            return worker_table(tasks)
        objects = components(mask)
        tasks = with_objects(tasks, crowd, polygons, cover(polygons, objects), objects)
        # A mask joins objects that touch, so good outlines may not match yet.
        return worker_table(tasks).assign(flag="")

    return Progress(
        step.phase, fraction, lambda: probability().reshape(shape), workers, step.change
    )


def prepare(
    pixels: Array,
    crowd: Crowd,
    parameters: Parameters,
    pooled: LearnedModel | None,
    volume: bool = False,
    register: bool = True,
) -> Problem:
    """Settle the target, mend the inputs, measure and cast the votes; all before corrections."""
    whole = pixels.shape[: 2 + volume]
    as_drawn = crowd
    pixels, crowd = as_sheet(pixels, whole), unrolled(crowd, whole)
    if parameters.target == "auto":
        choice = cells_or_objects([(ArrayImage("", pixels), crowd)])
        parameters = replace(parameters, target=choice.target)
    shape = pixels.shape[0], pixels.shape[1]
    polygons, mended = both(
        partial(crowd_outlines, crowd, shape, parameters.target), partial(mend_pixels, pixels)
    )
    pixels, messages = mended
    if pooled is None:
        check_outlines(crowd, polygons, parameters)
    # A shift is rare, so measuring does not wait for the search.
    measured, shift = both(
        partial(_measure, pixels, polygons, parameters, pooled),
        lambda: find_shift(pixels, polygons, parameters) if register and not volume else None,
    )
    if shift is not None:
        crowd, messages = shifted_crowd(crowd, shift), (*messages, describe_shift(shift))
        as_drawn, polygons = crowd, crowd_outlines(crowd, shape, parameters.target)
        measured = _measure(pixels, polygons, parameters, pooled)
    gray, weights, scales, votes = measured
    # The default method has its own model of who would have drawn what.
    counts_blanks = parameters.method != "iastaple-plus" and not parameters.kind.packed
    if parameters.complete is False and counts_blanks:
        polygons = abstaining(polygons)
        votes = rasterize(polygons, parameters.target, scales.membrane_width)
    return Problem(
        gray=gray,
        crowd=crowd,
        polygons=polygons,
        votes=votes,
        scales=scales,
        parameters=parameters,
        known=np.zeros(shape, np.int8),
        corrected=None,
        pooled=pooled,
        stop=Event(),
        channel_weights=weights,
        stages=Stages(),
        crowd_shift=shift,
        messages=messages,
        image_shape=whole,
        as_drawn=as_drawn,
        draft=crowd_outlines(crowd.draft, shape, parameters.target) if crowd.drafts else None,
    )


def _at_learned_size(
    problem: Problem, corrections: Corrections | None, spacing: Spacing | None
) -> tuple[Problem, Corrections | None]:
    """An image with nothing drawn on it, resampled to the pixel size of the pooled model."""
    crowd, parameters, pooled = problem.crowd, problem.parameters, problem.pooled
    if pooled is None or not pooled.segments_images or crowd.tasks or crowd.drafts:
        return problem, corrections
    if (shape := learned_shape(problem.shape, spacing, pooled)) == problem.shape:
        return problem, corrections
    check_size(shape, crowd, parameters)
    polygons = crowd_outlines(crowd, shape, parameters.target)
    resampled = replace(
        problem,
        gray=resized(problem.gray, shape),
        image_shape=shape,
        polygons=polygons,
        votes=rasterize(polygons, parameters.target, problem.scales.membrane_width),
        known=np.zeros(shape, np.int8),
    )
    return resampled, corrections and resized_corrections(corrections, shape, problem.packed)


def _on_sheet(corrections: Corrections | None) -> Corrections | None:
    if corrections is None:
        return None
    cells, erased = corrections.cells, corrections.erased
    return replace(
        corrections, cells=as_sheet(cells, cells.shape), erased=as_sheet(erased, cells.shape)
    )


def _with_corrections(problem: Problem, corrections: Corrections | None) -> Problem:
    if corrections is None:
        return problem
    known = known_labels(corrections, problem.packed, problem.scales.membrane_width)
    return replace(problem, known=known, corrected=corrections.cells)


def _key(
    pixels: Array, crowd: Crowd, parameters: Parameters, pooled: LearnedModel | None
) -> tuple[object, ...]:
    """Equal only for inputs that give the same stages."""

    def content(*arrays: Array | None) -> int:
        return hash(tuple([None if each is None else each.tobytes() for each in arrays]))

    tasks = [
        (
            task.key,
            task.tile,
            task.painted,
            task.is_complete,
            content(task.ignored),
            [each.z for each in task.outlines],
            content(*[array for each in task.outlines for array in (each.runs, *each.rings)]),
        )
        for task in (*crowd.tasks, *crowd.drafts)
    ]
    image = pixels.shape, pixels.dtype, zlib.crc32(np.ascontiguousarray(pixels).data)
    return image, tasks, len(crowd.drafts), replace(parameters, threads=1), pickle.dumps(pooled)


def _measure(
    pixels: Array, polygons: Outlines, parameters: Parameters, pooled: LearnedModel | None
) -> tuple[Array, Array, Scales, Votes]:
    """The gray image, its weights and scales (borrowed if nobody credible drew), and the votes."""
    weights = channel_weights(pixels, polygons, parameters)
    credible = polygons.area * reputation(polygons.workers, pooled)[polygons.worker]
    if pooled is not None and not credible.any():
        mix = pooled.channel_weights
        if parameters.channel is None and mix is not None and mix.shape == weights.shape:
            weights = mix
        gray = to_gray(pixels, weights)
        scales = Scales(pooled.membrane_width, pooled.cell_width, pooled.shading_scale)
    else:
        gray = to_gray(pixels, weights)
        scales = measure_scales(gray, polygons, parameters)
    return gray, weights, scales, rasterize(polygons, parameters.target, scales.membrane_width)
