"""The one way from a job to its results: learn from each annotated image, pool, and fuse.

One image is a job of one. The dock, the commands and a notebook differ only in the `Store` that
takes the results, and in the `Executor` that does the work.
"""

import math
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Protocol

import psutil

from napari_iastaple.editing.corrections import collect_corrections
from napari_iastaple.errors import ClusterError, IastapleError, InputError, OptionError
from napari_iastaple.fusion import checks, engine
from napari_iastaple.fusion.classes.masks import check_class_masks
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.models import pool_models
from napari_iastaple.fusion.prepare.target import TargetChoice, cells_or_objects, choose_target
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.fusion.witnesses import REACH, Witness
from napari_iastaple.geometry.completeness import completeness_question
from napari_iastaple.geometry.crowd_classes import (
    Classes,
    classed_by_paint,
    find_classes,
    inner_name,
)
from napari_iastaple.geometry.paint import repeat_values, without_say
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.annotations.placement import crowd_for_image, order_warnings, slide_warnings
from napari_iastaple.io.annotations.plausibility import reading_question
from napari_iastaple.io.images.sources import Slide, has_movie, movies_in
from napari_iastaple.model.arrays import Array, Shape, Spacing
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource, ImageWork, Job
from napari_iastaple.model.parameters import SETTINGS, TARGET_KINDS, Parameters, Target
from napari_iastaple.model.result import Corrections, LearnedModel, Progress, Result
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.project.movie import Movie, frames_around
from napari_iastaple.project.slides import annotated_part
from napari_iastaple.runtime.memory import memory_limit
from napari_iastaple.runtime.progress import finish

OnProgress = Callable[[Progress], object]


@dataclass(frozen=True, eq=False)
class Plan:
    """A job whose outlines have been laid on their images. Both maps are by image index."""

    job: Job
    crowds: dict[int, Crowd]
    """The tasks to fuse on each image that opens."""
    unreadable: dict[int, str]
    """Why each of the other images does not."""
    choice: TargetChoice
    """What the outlines of the whole job look like."""
    classes: Classes = field(default_factory=Classes)
    messages: tuple[str, ...] = ()
    """What every result says on how the outlines were taken."""

    @property
    def parameters(self) -> Parameters:
        """The job's settings, with its target settled."""
        asked = self.job.parameters
        return replace(asked, target=self.choice.settle(asked.target))

    @cached_property
    def movies(self) -> list[range]:
        """The indices of each movie whose frames check each other."""
        images = [work.image for work in self.job.images]
        return [] if self.parameters.kind.by_pixel else movies_in(images)

    def votes_in(self, movie: range) -> bool:
        """Whether its frames also vote on each other's walls."""
        parameters, job = self.parameters, self.job
        able = METHODS[parameters.method].takes_witnesses and parameters.kind.packed
        shapes = (job.images[at].image.shape for at in movie if at in self.crowds)
        return able and len(next(shapes, ())) == 2 and not job.draft_alone

    def neighbours(self, index: int, present: Collection[int]) -> list[int]:
        """Those of the `present` images on which an image's result depends."""
        for movie in self.movies:
            if index in movie:
                return frames_around(movie, index, present, REACH * self.votes_in(movie) + 1)
        return []

    @property
    def placed_crowd(self) -> Crowd:
        """The whole crowd, with the notes from reading it and from placing it on each image."""
        crowd = self.job.crowd
        later = (note for each in self.crowds.values() for note in each.notes[len(crowd.notes) :])
        return replace(crowd, notes=(*crowd.notes, *later))


class Store(Protocol):
    """A place for results. Its methods may be called from several threads at once."""

    def work(self, index: int) -> ImageWork:
        """The work on an image, with its masks in memory."""

    def model(self, index: int) -> LearnedModel | None:
        """What the image's present tasks taught, if that is known already."""

    def put_model(self, index: int, model: LearnedModel) -> None: ...

    def begin(self, wanted: Sequence[int], taught_by: Sequence[int]) -> Sequence[int]:
        """Learning is over. Return those of the wanted images that still need a result."""

    def put_result(
        self, index: int, work: ImageWork, result: Result, neighbours: Sequence[int] = ()
    ) -> None:
        """`neighbours` are the other frames that had a part in the result."""


@dataclass(eq=False)
class MemoryStore:
    """Keeps the results as objects. With several images, their arrays lie in scratch files."""

    job: Job
    models: dict[int, LearnedModel] = field(default_factory=dict)
    results: dict[int, Result] = field(default_factory=dict)
    _scratch: Scratch = field(default_factory=Scratch)

    def work(self, index: int) -> ImageWork:
        return self.job.images[index]

    def model(self, index: int) -> LearnedModel | None:
        return self.models.get(index)

    def put_model(self, index: int, model: LearnedModel) -> None:
        self.models[index] = model

    def begin(self, wanted: Sequence[int], taught_by: Sequence[int]) -> Sequence[int]:
        return wanted

    def put_result(
        self, index: int, work: ImageWork, result: Result, neighbours: Sequence[int] = ()
    ) -> None:
        self.results[index] = self._scratch.stow(result) if len(self.job.images) > 1 else result


class Executor(Protocol):
    """Where fusions run."""

    def slots(self, plan: Plan) -> int:
        """How many images to have under way at once."""

    def fuse(
        self,
        fusion: Fusion,
        on_progress: OnProgress,
        stop: threading.Event,
        cache: FusionCache | None,
        at_once: int,
    ) -> Result:
        """Fuse one image of `at_once`. An error that `on_progress` raises ends the fusion."""


class Threads:
    """This computer: an image for each core, or as many as fit in half of the free memory."""

    def slots(self, plan: Plan) -> int:
        return side_by_side(plan.job.parameters, _memory_needed(plan))

    def fuse(
        self,
        fusion: Fusion,
        on_progress: OnProgress,
        stop: threading.Event,
        cache: FusionCache | None,
        at_once: int,
    ) -> Result:
        asked = fusion.parameters
        shared = replace(fusion, parameters=replace(asked, threads=_cores(asked) // at_once))
        result = finish(shared.steps(stop, cache), on_progress)
        return replace(result, parameters=replace(result.parameters, threads=asked.threads))


def check_room(parameters: Parameters, shapes: Iterable[Shape]) -> None:
    """Refuse volumes of which none could be fused, before they or their masks are read."""
    smallest = min(shapes, key=math.prod, default=())
    if len(smallest) == 3:
        checks.check_size(smallest, Crowd(), parameters)


def plan_job(job: Job) -> Plan:
    """Lay the outlines on their images. Any that do not fit stop the job before time is spent."""
    images = [work.image for work in job.images]
    remaining = job.crowd.without(job.exclusions)
    if job.crowd.tasks and not remaining.tasks:
        raise InputError(_ALL_EXCLUDED)
    if not job.crowd.has_predictions:
        checks.check_draft(job.crowd, METHODS[job.parameters.method])
    if job.draft_alone:
        checks.check_draft_alone(job.parameters)
    crowds, unreadable = {}, {}
    for index, image in enumerate(images):
        try:
            crowd = crowd_for_image(remaining.without(job.exclusions, image.name), image, images)
            _ = image.shape
        except InputError:
            misfit = len(images) == 1 or isinstance(image, Slide)
            if misfit or (problem := _why_unreadable(image)) is None:
                raise
            unreadable[index] = problem
        else:
            if isinstance(image, Slide):
                unreadable[index] = str(image.refusal)
            elif job.draft_alone and not crowd.drafts:
                unreadable[index] = f"{image.name} was not fused: the draft does not cover it."
            else:
                crowds[index] = crowd.declared(job.parameters.complete)
    excluded = job.exclusions.tasks and not job.draft_alone
    if excluded and not unreadable and not any(c.tasks for c in crowds.values()):
        raise InputError(_ALL_EXCLUDED)
    _require_work(job, crowds, unreadable)
    # If any image fits, the others fail in their turn.
    smallest = min(crowds, key=lambda index: math.prod(images[index].shape))
    checks.check_size(images[smallest].shape, crowds[smallest], job.parameters)
    checks.check_volume(images[smallest].shape, METHODS[job.parameters.method])
    choice = _choice(job, crowds.items())
    if question := _question(job, crowds, choice):
        raise question
    asked, messages = job.parameters.target, choice.warnings(job.parameters.target)
    tasks = (task for crowd in crowds.values() for task in crowd.tasks)
    by_pixel = choice.settle(asked) == "classes"
    if by_pixel or (TARGET_KINDS[choice.target].by_pixel and repeat_values(tasks)):
        guessed = any(
            not o.class_name for c in crowds.values() for t in c.tasks for o in t.outlines
        )
        messages = (_TAKEN_AS_CLASSES,) * (guessed and asked != "classes")
        silent = without_say(list(crowds.values()))
        crowds = {index: classed_by_paint(crowd, silent) for index, crowd in crowds.items()}
    settled = replace(job.parameters, target=choice.settle(asked))
    if job.crowd.has_predictions and not checks.takes_draft(settled):
        crowds = {index: replace(crowd, drafts=()) for index, crowd in crowds.items()}
        messages = (*messages, _PREDICTIONS_LEFT_OUT)
    if by_pixel:
        for crowd in crowds.values():
            check_class_masks(crowd, job.parameters)
    classes = find_classes(crowds.values(), nest=not by_pixel)
    crowds = {index: classes.respelled(crowd) for index, crowd in crowds.items()}
    return Plan(job, crowds, unreadable, choice, classes, messages)


def plan_again(job: Job, earlier: Plan | None) -> Plan:
    """As `plan_job`, but at once if only the corrections or the masks have changed since."""

    def inputs(job: Job) -> tuple[object, ...]:
        sources = job.crowd, job.learned, *(work.image for work in job.images)
        return *map(id, sources), job.exclusions, job.parameters, job.reading_options

    if earlier is None or earlier.unreadable or inputs(earlier.job) != inputs(job):
        return plan_job(job)
    return replace(earlier, job=job)


def job_choice(job: Job) -> TargetChoice:
    """What the job's outlines look like, as `plan_job` finds. Any that do not fit have no say."""
    return _choice(job, _fitting_crowds(job))


def _choice(job: Job, crowds: Iterable[tuple[int, Crowd]]) -> TargetChoice:
    if job.draft_alone:
        return cells_or_objects((job.images[at].image, crowd.draft) for at, crowd in crowds)
    return choose_target((job.images[at].image, crowd) for at, crowd in crowds)


def job_question(job: Job, choice: TargetChoice) -> OptionError | None:
    """What `plan_job` would ask the user, given the `job_choice`."""
    # The dock asks often, and nothing is asked about a table of drawn outlines.
    needed = any(
        task.painted or task.source != job.crowd.tasks[0].source for task in job.crowd.tasks
    )
    return _question(job, dict(_fitting_crowds(job)) if needed else {}, choice)


def _fitting_crowds(job: Job) -> Iterator[tuple[int, Crowd]]:
    for index in range(len(job.images)):
        with suppress(InputError):
            yield index, image_crowd(job, index)


def _question(job: Job, crowds: dict[int, Crowd], choice: TargetChoice) -> OptionError | None:
    placed = [(job.images[at].image.shape, crowd) for at, crowd in crowds.items() if crowd.tasks]
    images, options = [work.image for work in job.images], ReadingOptions(**job.reading_options)
    membranes = "cells" in (choice.settle(job.parameters.target), choice.rival)
    return (
        reading_question(placed, options, [image.name for image in images], membranes=membranes)
        or completeness_question(placed, movie=has_movie(images))
        or choice.question(job.parameters.target)
    )


def job_target(job: Job) -> Target:
    """The target of the job's next fusion. It stays "auto" while there is nothing to tell by."""
    asked, drawn = job.parameters.target, job.crowd.tasks or job.draft_alone
    return job_choice(job).target if asked == "auto" and drawn else asked


def image_crowd(job: Job, index: int) -> Crowd:
    """The tasks on one image, less the exclusions."""
    images = [work.image for work in job.images]
    remaining = job.crowd.without(job.exclusions, images[index].name)
    return crowd_for_image(remaining, images[index], images).declared(job.parameters.complete)


def run(
    plan: Plan,
    store: Store,
    *,
    executor: Executor | None = None,
    on_progress: OnProgress | None = None,
    stop: threading.Event | None = None,
    cache: FusionCache | None = None,
) -> tuple[LearnedModel | None, dict[int, str]]:
    """Fuse every image into a store. The job is left as it was.

    Where there are several images, each annotated one is first fused alone, and only its model is
    kept. Then every image is fused with those models pooled. For the images that nobody annotated,
    the pooled model first learns from the user's corrections. The frames of a movie then check each
    other; see `project.movie`.

    Parameters
    ----------
    plan
        What `plan_job` returned.
    store
        Takes the models and the results.
    executor
        This computer's threads by default.
    on_progress
        Called with one report at a time, from any thread. An error that it raises ends the run.
    stop
        Set it to keep the estimates reached so far, and start no further image.
    cache
        Speeds up the job's current image, and never changes its result.

    Returns
    -------
    The pooled model, or None if nothing was pooled; and why each image that failed did so. The
    failure of a job's only image is raised instead.
    """
    state = _Run(plan, store, executor or Threads(), on_progress, stop or threading.Event(), cache)
    # The image on show goes first, so that the user has something to watch.
    order = sorted(plan.crowds, key=lambda index: index != plan.job.current)
    several = len(plan.job.images) > 1
    if plan.job.draft_alone or (not several and plan.job.learned is None):
        todo = store.begin(order, [])
        state.steps = len(todo)
        state.fuse_all("Fusing" * several, todo, lambda index: None)
        _require_work(plan.job, plan.crowds, state.failures)
        return None, state.failures

    annotated = [index for index in order if plan.crowds[index].tasks]
    unlearned = [index for index in annotated if store.model(index) is None]
    state.steps = len(unlearned) + len(order)
    state.for_each("Learning from", unlearned, state.learn)
    _require_work(plan.job, plan.crowds, state.failures)
    if state.stop.is_set() and state.finished:
        for index, (work, result) in state.estimates.items():
            store.put_result(index, work, result)
        return None, state.failures
    state.estimates.clear()
    taught_by = sorted(set(annotated) - state.failures.keys())
    pooled = _pooled(plan.job, store, taught_by)
    todo = store.begin([index for index in order if index not in state.failures], taught_by)
    state.steps = state.finished + len(todo)
    models: dict[int, LearnedModel | None] = dict.fromkeys(annotated, pooled)
    if len(taught_by) == 1 and plan.job.learned is None:
        # The only annotated image has nothing to learn from itself.
        models[taught_by[0]] = None
    taught = _with_corrections(plan, pooled) if plan.crowds.keys() - models.keys() else pooled
    state.fuse_all("Fusing", todo, lambda index: models.get(index, taught))
    _require_work(plan.job, plan.crowds, state.failures)
    return pooled, state.failures


def learn(plan: Plan, on_progress: OnProgress | None = None) -> LearnedModel:
    """The model that `run` would give to a further image that nobody annotated."""
    if plan.job.draft_alone:
        raise InputError("A draft alone cannot segment other images. Outline some cells first.")
    store = MemoryStore(plan.job)
    state = _Run(plan, store, Threads(), on_progress, threading.Event(), None)
    annotated = [index for index, crowd in plan.crowds.items() if crowd.tasks]
    state.steps = len(annotated)
    state.for_each("Learning from", annotated, state.learn)
    _require_work(plan.job, plan.crowds, state.failures)
    return _with_corrections(plan, _pooled(plan.job, store, annotated))


class _Run:
    """What the threads of one `run` share."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        executor: Executor,
        on_progress: OnProgress | None,
        stop: threading.Event,
        cache: FusionCache | None,
    ) -> None:
        self._plan, self._store, self._executor, self._cache = plan, store, executor, cache
        self._on_progress, self.stop = on_progress, stop
        self.failures = dict(plan.unreadable)
        self.estimates: dict[int, tuple[ImageWork, Result]] = {}
        """What to keep if the run is stopped while it learns."""
        self.steps = self.finished = 0
        self._stage, self._at_once, self._counts = "", 1, True
        self._under_way: dict[int, float] = {}
        self._lock = threading.Lock()
        self._cancelled = False

    @cached_property
    def _slots(self) -> int:
        return self._executor.slots(self._plan)

    def for_each(
        self, stage: str, indices: Sequence[int], task: Callable[[int], None], counts: bool = True
    ) -> None:
        def attempt(index: int) -> None:
            if self._cancelled or (self.stop.is_set() and self.finished):
                return
            task(index)
            with self._lock:
                self._under_way.pop(index, None)
                self.finished += counts

        self._stage, self._counts = stage, counts
        self._at_once = min(self._slots, len(indices)) if indices[1:] else 1
        if self._at_once == 1:
            for index in indices:
                attempt(index)
            return
        with ThreadPoolExecutor(self._at_once) as threads:
            try:
                for future in as_completed([threads.submit(attempt, each) for each in indices]):
                    future.result()
            except BaseException:
                # Leaving the pool waits for its threads, so tell them to give up.
                self._cancelled = True
                raise

    def learn(self, index: int) -> None:
        if done := self._attempt(index, None, learning=True):
            work, result = done
            if not result.stopped:
                self._store.put_model(index, result.model)
            if work.result is None and (result.stopped or index == self._plan.job.current):
                self.estimates[index] = done

    def fuse_all(
        self, stage: str, todo: Sequence[int], model: Callable[[int], LearnedModel | None]
    ) -> None:
        def fuse(
            index: int, cache: FusionCache | None, witnesses: tuple[Witness, ...]
        ) -> tuple[ImageWork, Result] | None:
            cache = (self._cache if index == self._plan.job.current else None) or cache
            return self._attempt(index, model(index), False, cache, witnesses)

        def still(index: int) -> None:
            if done := fuse(index, None, ()):
                self._store.put_result(index, *done)

        movie_of = {index: movie for movie in self._plan.movies for index in movie}
        for movie in dict.fromkeys(map(movie_of.get, todo)):
            own = [index for index in todo if movie_of.get(index) == movie]
            if movie is None:
                self.for_each(stage, own, still)
            else:
                room = _free_memory() > 2 * (2 * REACH + self._slots) * _memory_needed(self._plan)
                frames = Movie(movie, fuse, voting=self._plan.votes_in(movie), caching=room)
                self._fuse_movie(stage, own, frames)

    def _fuse_movie(self, stage: str, todo: list[int], movie: Movie) -> None:
        waiting, present = set(todo), self._plan.crowds.keys() - self.failures.keys()
        self.steps += len({j for i in todo for j in self._plan.neighbours(i, present)} - waiting)

        def put(index: int) -> None:
            self._store.put_result(index, *movie.result(index))
            waiting.remove(index)

        # Onwards from the frame on show, and then from the start.
        order = sorted(todo, key=lambda index: (index < todo[0], index))
        for step, frames, ready in movie.steps(order, present, self._slots):
            self.for_each(stage, frames, step, counts=step == movie.fuse_alone)
            self.for_each(stage, [i for i in ready if i not in self.failures], put, counts=False)
            if self.stop.is_set():
                for index, done in movie.so_far().items():
                    if index in waiting and index not in self.failures:
                        self._store.put_result(index, *done)
                return

    def _attempt(
        self,
        index: int,
        pooled: LearnedModel | None,
        learning: bool,
        cache: FusionCache | None = None,
        witnesses: tuple[Witness, ...] = (),
    ) -> tuple[ImageWork, Result] | None:
        job = self._plan.job
        try:
            work = self._store.work(index)
            crowd = self._plan.crowds[index]
            fusion = Fusion(
                work.image.load(),
                crowd,
                self._plan.parameters,
                tissue=work.tissue,
                pooled=pooled,
                spacing=_spacing(job, work),
                for_model=learning,
                volume=len(work.image.shape) == 3,
                classes=self._plan.classes,
                witnesses=witnesses,
                annotated=annotated_part(job, work.image, crowd),
            )
            if not learning:
                corrections = collect_corrections(work)
                fusion = replace(fusion, previous=work.result, corrections=corrections)
            report = partial(self._report, index)
            result = self._executor.fuse(fusion, report, self.stop, cache, self._at_once)
            asked = job.parameters.target
            warnings = *self._plan.messages, *order_warnings(crowd, work.image)
            warnings += tuple(slide_warnings(work.image))
            undrawn = sorted({*map(inner_name, self._plan.classes.inner)} - result.inner.keys())
            lacks = (f"Nobody outlined {name!r} on this image, so it has none." for name in undrawn)
            messages = (*warnings, *result.messages, *lacks)
            if fusion.annotated is not None and not fusion.annotated.any():
                messages = (*warnings, _REGION_LEFT_OUT)
            return work, replace(result, messages=messages, auto_target=asked == "auto")
        except (ClusterError, CancelledError):
            raise
        # Whatever one image does to the engine, the others go on.
        except Exception as error:
            if len(job.images) == 1:
                raise
            self.failures[index] = _explain_failure(job.images[index].image, error)
            return None

    def _report(self, index: int, progress: Progress) -> None:
        if self._cancelled:
            raise CancelledError
        if self._on_progress is None:
            return
        with self._lock:
            if self._stage:
                self._under_way[index] = progress.fraction * self._counts
                name = self._plan.job.images[index].image.name
                progress = replace(
                    progress,
                    phase=f"{self._stage} {name}: {progress.phase}",
                    fraction=(self.finished + sum(self._under_way.values())) / self.steps,
                    image=name,
                )
            self._on_progress(progress)


_PREDICTIONS_LEFT_OUT = (
    "A program's predictions among the annotations were left out. Only the default method starts "
    "from a draft, and not for masks of classes."
)
_TAKEN_AS_CLASSES = (
    "The masks' values are taken as classes, since a few values cover many patches or wrap round "
    'one another. If each is one object, set the mask kind to "labels".'
)
_REGION_LEFT_OUT = "No annotations are left on this region, so no cells were found in it."
_ALL_EXCLUDED = "Every task is excluded, so there is nothing to fuse."


def _pooled(job: Job, store: Store, indices: Iterable[int]) -> LearnedModel:
    return reduce(pool_models, filter(None, chain([job.learned], map(store.model, indices))))


def _with_corrections(plan: Plan, model: LearnedModel) -> LearnedModel:
    def corrected() -> Iterator[tuple[Array, Spacing | None, Corrections]]:
        for work in (plan.job.images[index] for index in plan.crowds):
            # An image that cannot be read is reported when it is fused.
            with suppress(InputError):
                if corrections := collect_corrections(work):
                    arrays = work.image.load(), corrections.cells, corrections.erased
                    pixels, cells, erased = (as_sheet(each, work.image.shape) for each in arrays)
                    on_sheet = replace(corrections, cells=cells, erased=erased)
                    yield pixels, _spacing(plan.job, work), on_sheet

    return engine.teach(model, plan.parameters, corrected())


def _spacing(job: Job, work: ImageWork) -> Spacing | None:
    # The file's word comes first: even a wrong one is comparable between a microscope's images.
    return work.image.spacing or job.spacing


def side_by_side(parameters: Parameters, memory: int) -> int:
    """How many fusions that need so many bytes this computer should run at once."""
    return max(1, min(_cores(parameters), _free_memory() // (2 * memory)))


def _free_memory() -> int:
    return int(min(psutil.virtual_memory().available, memory_limit()[0]))


def _memory_needed(plan: Plan) -> int:
    """By the largest of the job's fusions."""
    job = plan.job
    return max(
        checks.memory_needed(job.images[index].image.shape, crowd, job.parameters)
        for index, crowd in plan.crowds.items()
    )


def _cores(parameters: Parameters) -> int:
    return parameters.threads or min(os.cpu_count() or 1, int(SETTINGS["threads"].highest))


def _explain_failure(image: ImageSource, error: Exception) -> str:
    cause = error if isinstance(error, IastapleError) else f"{type(error).__name__}: {error}"
    return f"{image.name} was not fused: {cause}"


def _why_unreadable(image: ImageSource) -> str | None:
    try:
        image.load()
    except InputError as error:
        return _explain_failure(image, error)
    return None


def _require_work(job: Job, crowds: dict[int, Crowd], failures: dict[int, str]) -> None:
    left = (crowd for at, crowd in crowds.items() if at not in failures)
    if not any(crowd.tasks or job.learned or job.draft_alone for crowd in left):
        reasons = list(failures.values())[:3]
        raise InputError(" ".join(reasons) or "No image has any outlines to fuse.")
