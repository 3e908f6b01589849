"""The one way from a job to its results: learn from each annotated image, pool, and fuse.

One image is a job of one. The dock, the commands and a notebook differ only in the `Store` that
takes the results, and in the `Executor` that does the work.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Protocol

import psutil

from napari_iastaple.editing.corrections import collect_corrections
from napari_iastaple.errors import ClusterError, InputError
from napari_iastaple.fusion import checks, engine
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.models import pool_models
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.fusion.witnesses import REACH, Witness
from napari_iastaple.geometry.crowd_classes import (
    inner_name,
)
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.io.annotations.placement import order_warnings, slide_warnings
from napari_iastaple.model.arrays import Array, Spacing
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import SETTINGS, Parameters
from napari_iastaple.model.result import Corrections, DeferredResult, LearnedModel, Progress, Result
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.project.movie import Movie
from napari_iastaple.project.plan import Plan, explain_failure, require_work
from napari_iastaple.project.slides import annotated_part
from napari_iastaple.runtime.memory import memory_limit
from napari_iastaple.runtime.progress import finish

OnProgress = Callable[[Progress], object]

_REGION_LEFT_OUT = "No annotations are left on this region, so no cells were found in it."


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
        require_work(plan.job, plan.crowds, state.failures)
        return None, state.failures

    annotated = [index for index in order if plan.crowds[index].tasks]
    unlearned = [index for index in annotated if store.model(index) is None]
    state.steps = len(unlearned) + len(order)
    state.for_each("Learning from", unlearned, state.learn)
    require_work(plan.job, plan.crowds, state.failures)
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
    require_work(plan.job, plan.crowds, state.failures)
    return pooled, state.failures


def cells_first(plan: Plan, on_progress: OnProgress | None = None) -> Result:
    """As `run` for a job of one image, but its tables and checks wait until they are read."""
    (work,) = plan.job.images
    fusion = _fusion_of(plan, 0, work, None, learning=False)
    paused = [fusion.steps()]
    noted = partial(_with_notes, plan=plan, work=work, fusion=fusion)

    def whole() -> Result:
        # Steps that were interrupted cannot go on, so they start again.
        return noted(finish(paused.pop() if paused else fusion.steps()))

    while True:
        try:
            progress = next(paused[0])
        except StopIteration as end:
            return noted(end.value)
        if on_progress is not None:
            on_progress(progress)
        if progress.cells is not None:
            return DeferredResult(progress.cells(), whole)


def learn(plan: Plan, on_progress: OnProgress | None = None) -> LearnedModel:
    """The model that `run` would give to a further image that nobody annotated."""
    if plan.job.draft_alone:
        raise InputError("A draft alone cannot segment other images. Outline some cells first.")
    store = MemoryStore(plan.job)
    state = _Run(plan, store, Threads(), on_progress, threading.Event(), None)
    annotated = [index for index, crowd in plan.crowds.items() if crowd.tasks]
    state.steps = len(annotated)
    state.for_each("Learning from", annotated, state.learn)
    require_work(plan.job, plan.crowds, state.failures)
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
            fusion = _fusion_of(self._plan, index, work, pooled, learning)
            report = partial(self._report, index)
            result = self._executor.fuse(
                replace(fusion, witnesses=witnesses), report, self.stop, cache, self._at_once
            )
            return work, _with_notes(result, self._plan, work, fusion)
        except (ClusterError, CancelledError):
            raise
        # Whatever one image does to the engine, the others go on.
        except Exception as error:
            if len(job.images) == 1:
                raise
            self.failures[index] = explain_failure(job.images[index].image, error)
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


def _fusion_of(
    plan: Plan, index: int, work: ImageWork, pooled: LearnedModel | None, learning: bool
) -> Fusion:
    crowd = plan.crowds[index]
    return Fusion(
        work.image.load(),
        crowd,
        plan.parameters,
        volume=len(work.image.shape) == 3,
        previous=None if learning else work.result,
        corrections=None if learning else collect_corrections(work),
        tissue=work.tissue,
        annotated=annotated_part(plan.job, work.image, crowd),
        pooled=pooled,
        spacing=_spacing(plan.job, work),
        for_model=learning,
        classes=plan.classes,
    )


def _with_notes(result: Result, plan: Plan, work: ImageWork, fusion: Fusion) -> Result:
    """With what only the whole job knows about an image."""
    image = work.image
    warnings = *plan.messages, *order_warnings(fusion.crowd, image), *slide_warnings(image)
    undrawn = sorted({*map(inner_name, plan.classes.inner)} - result.inner.keys())
    lacks = (f"Nobody outlined {name!r} on this image, so it has none." for name in undrawn)
    messages = (*warnings, *result.messages, *lacks)
    if fusion.annotated is not None and not fusion.annotated.any():
        messages = (*warnings, _REGION_LEFT_OUT)
    return replace(result, messages=messages, auto_target=plan.job.parameters.target == "auto")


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
