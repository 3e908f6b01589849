"""Runs the fusion of one image, for the dock, the command line and Python alike."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from threading import Event
from time import perf_counter

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.ranking import pixel_table, with_objects, worker_table
from napari_iastaple.fusion.checks import check_draft, check_inputs, check_size, check_volume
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
from napari_iastaple.fusion.finish.outcome import build_result, decide_cells
from napari_iastaple.fusion.inputs import prepare
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.prepare.likeness import texture_of
from napari_iastaple.fusion.problem import FusionCache, Method, Problem, Stages, Step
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
from napari_iastaple.geometry.outlines import cover
from napari_iastaple.geometry.paint import are_class_masks
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.geometry.votes import crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Mask, Shape, Spacing
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import TARGET_KINDS, MethodName, Parameters, Target
from napari_iastaple.model.result import Corrections, LearnedModel, Progress, Result
from napari_iastaple.runtime.parallel import THREADS, both
from napari_iastaple.runtime.progress import finish, relayed

_READING = "Reading the outlines"

Reports = Generator[Progress, None, Result]


@dataclass(frozen=True, eq=False)
class Fusion:
    """All that the result of one image depends on. It can travel to a cluster."""

    pixels: Array
    """(height, width) or (height, width, channels), with depth first for a `volume`."""
    crowd: Crowd
    """This image's tasks. It may have none if `pooled` is given, or if it has a draft."""
    parameters: Parameters
    _: KW_ONLY
    volume: bool = False
    previous: Result | None = None
    """An earlier result for this image. It lends its ids to the cells that stay, and no more."""
    corrections: Corrections | None = None
    """Cells that the result must keep as they are."""
    tissue: Mask | None = None
    """Where there may be cells."""
    annotated: Mask | None = None
    """A cell is kept only if most of it lies here. The other pixels are context, with no answer."""
    pooled: LearnedModel | None = None
    """What other images taught; see `pool_models`."""
    spacing: Spacing | None = None
    """The size of a pixel. An image without tasks is read at the size that `pooled` has."""
    for_model: bool = False
    """The model is wanted for other images, even if this one could do without it."""
    classes: Classes | None = None
    """Those of the whole job. By default, those of `crowd`."""
    register: bool = True
    """Whether all outlines may be moved to where they fit the image."""
    witnesses: tuple[Witness, ...] = ()
    """Neighbouring frames of a movie, which vote on walls."""
    method: Method | None = None
    """Takes the place of the one that `parameters` names, such as to swap one of its stages."""

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[: 2 + self.volume]

    def steps(self, stop: Event | None = None, cache: FusionCache | None = None) -> Reports:
        """Report progress on the way to the result; `runtime.progress.finish` drives it.

        Set `stop` to get the estimate so far. A `cache` speeds up a later run that differs only in
        its corrections, tissue mask or witnesses.
        """
        # The thread count must hold inside the generator without leaking into its caller.
        context = copy_context()
        context.run(THREADS.set, self.parameters.threads)
        timings: dict[str, float] = defaultdict(float)
        phase = _READING
        with closing(self._by_target(stop or Event(), cache)) as reports:
            while True:
                started = perf_counter()
                try:
                    progress = context.run(next, reports)
                except StopIteration as end:
                    result = _without_context(end.value, self.annotated)
                    break
                finally:
                    timings[phase] += perf_counter() - started
                phase = progress.phase
                yield progress
        return replace(result, timings=dict(timings), auto_target=self.parameters.target == "auto")

    def _by_target(self, stop: Event, cache: FusionCache | None) -> Reports:
        yield Progress(_READING, 0.0)
        pixels, parameters, shape = self.pixels, self.parameters, self.shape
        crowd, asked = self.crowd.declared(parameters.complete), parameters.target
        check_inputs(pixels, shape, crowd, parameters, self.corrections, self.tissue)
        if asked == "classes" or (asked == "auto" and are_class_masks([(shape, crowd)])):
            crowd, parameters = classed_by_paint(crowd), replace(parameters, target="classes")
            check_class_masks(crowd, parameters)
            problem = prepare(pixels, crowd, parameters, self.pooled, self.volume, register=False)
            classes = self.classes or find_classes([crowd], nest=False)
            return (yield from fuse_class_masks(self._bound(problem, stop), pixels, classes))

        def inner(crowd: Crowd, parameters: Parameters, classes: Classes) -> Reports:
            alone = replace(self, previous=None, corrections=None, pooled=None, witnesses=())
            own = replace(alone, crowd=crowd, parameters=parameters, classes=classes)
            return replace(own, register=False, for_model=False).steps(stop)

        classes = self.classes or find_classes([crowd])
        outer = classes.outer_crowd(crowd)
        result = yield from self._instances(outer, stop, cache, last=not classes.inner)
        result = classify_objects(result, outer, classes, self.corrections, self.pooled)
        return (yield from with_inner(result, crowd, classes, inner))

    def _instances(
        self, crowd: Crowd, stop: Event, cache: FusionCache | None, last: bool
    ) -> Reports:
        """A draft, or a lone worker's complete mask, is kept and ranked. All else is fused.

        Unless this is the `last` fusion of the image, the caller's pixels are still needed.
        """
        pixels, parameters, pooled = self.pixels, self.parameters, self.pooled
        method = self.method or METHODS[parameters.method]
        check_draft(crowd, method)
        check_volume(self.shape, method)

        def draft_alone(parameters: Parameters) -> Problem:
            problem = prepare(pixels, crowd.draft, parameters, None, self.volume, register=False)
            return self._bound(problem, stop)

        if crowd.drafts and not crowd.tasks and pooled is None:
            return (yield from review_draft(draft_alone(parameters)))
        lone, stages = method.takes_draft and is_undisputed(crowd), Stages()
        if cache is not None:
            key = _key(pixels, crowd, parameters, pooled), self.spacing, self.for_model
            stages = cache.stages(key)
        problem = stages.get(Problem) or prepare(
            pixels, crowd, parameters, pooled, self.volume, self.register and not lone
        )
        stages.put(problem)
        settled = replace(parameters, target=problem.parameters.target)
        problem = replace(self._bound(problem, stop), parameters=settled, stages=stages)
        keeps_mask = lone and not self.for_model
        has_draft = problem.draft is not None and problem.draft.area.any()
        final = last and not (keeps_mask or has_draft)
        result = yield from _solve(problem, method, self.spacing, final)
        if keeps_mask:
            return (yield from ranked_as_draft(result, problem))
        if has_draft:
            return (yield from with_standing_draft(result, problem, partial(draft_alone, settled)))
        return result

    def _bound(self, problem: Problem, stop: Event) -> Problem:
        """With all that no cached stage may depend on."""
        comparable = self.previous is not None and self.previous.cells.shape == self.shape
        return replace(
            problem,
            stop=stop,
            previous=self.previous.cells if self.previous and comparable else None,
            corrections=self.corrections,
            tissue=self.tissue,
            annotated=self.annotated,
            witnesses=self.witnesses,
            for_model=self.for_model,
        )


def _solve(problem: Problem, method: Method, spacing: Spacing | None, final: bool) -> Reports:
    """With `final`, only the tables are left to do once the cells are decided."""
    fixed = _on_sheet(problem.corrections)
    solved, fitting = _at_learned_size(problem, fixed, spacing)
    if rescaled := solved.shape != problem.shape:
        scales = resized_scales(solved.scales, solved.shape, problem.shape)
        problem = _with_corrections(replace(problem, scales=scales), fixed)
        solved = _with_corrections(solved, fitting)
    else:
        problem = solved = _with_corrections(problem, fixed)
    yield _progress(problem, Step(_READING, 0.0, problem.vote_share))
    estimate = yield from relayed(
        method.estimate(solved),
        lambda step: _progress(problem, replace(step, probability=None) if rescaled else step),
    )
    estimate = resized_estimate(estimate, problem) if rescaled else estimate
    decision = decide_cells(problem, method, estimate)
    cells = decision.cells if final and not decision.by_section else None
    yield Progress("Scoring cells and workers", 0.92, cells=cells)
    if not estimate.model.segments_images:
        return build_result(problem, method, decision)
    result, texture = both(
        partial(build_result, problem, method, decision),
        partial(texture_of, solved.gray, solved.scales.cell_width),
    )
    return with_look(result, solved, texture, spacing)


def _without_context(result: Result, annotated: Mask | None) -> Result:
    """The context gets no answer, so that no training set takes its cells for background."""
    if annotated is None:
        return result
    answered = annotated | (result.cells > 0)
    return replace(result, probability=np.where(answered, result.probability, np.nan))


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
        finish(Fusion(pixels, Crowd(tasks), parameters).steps())


def _progress(problem: Problem, step: Step) -> Progress:
    fraction, probability = 0.05 + 0.85 * step.fraction, step.probability
    if probability is None:
        return Progress(step.phase, fraction)

    def workers() -> pd.DataFrame:
        crowd, outlines, mask = problem.crowd, problem.outlines, probability() > 0.5
        tasks = pixel_table(crowd, problem.votes, mask)
        if problem.packed:
            return worker_table(tasks)
        objects = components(mask)
        tasks = with_objects(tasks, crowd, outlines, cover(outlines, objects), objects)
        # A mask joins objects that touch, so good outlines may not match yet.
        return worker_table(tasks).assign(flag="")

    return Progress(
        step.phase,
        fraction,
        lambda: probability().reshape(problem.image_shape),
        workers,
        step.change,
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
    outlines = crowd_outlines(crowd, shape, parameters.target)
    resampled = replace(
        problem,
        gray=resized(problem.gray, shape),
        image_shape=shape,
        outlines=outlines,
        votes=rasterize(outlines, parameters.target, problem.scales.membrane_width),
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
