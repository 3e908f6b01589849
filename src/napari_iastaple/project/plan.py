"""Lays a job's outlines on its images and settles its target, or asks what it needs to know."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from napari_iastaple.errors import IastapleError, InputError, OptionError
from napari_iastaple.fusion import checks
from napari_iastaple.fusion.classes.masks import check_class_masks
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.prepare.target import TargetChoice, cells_or_objects, choose_target
from napari_iastaple.fusion.witnesses import REACH
from napari_iastaple.geometry.completeness import completeness_question
from napari_iastaple.geometry.crowd_classes import (
    Classes,
    classed_by_paint,
    find_classes,
)
from napari_iastaple.geometry.paint import repeat_values, without_say
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.annotations.plausibility import reading_question
from napari_iastaple.io.images.sources import Slide, has_movie, movies_in
from napari_iastaple.model.arrays import Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource, Job
from napari_iastaple.model.parameters import TARGET_KINDS, Parameters, Target
from napari_iastaple.project.movie import frames_around

_PREDICTIONS_LEFT_OUT = (
    "A program's predictions among the annotations were left out. Only the default method starts "
    "from a draft, and not for masks of classes."
)
_TAKEN_AS_CLASSES = (
    "The masks' values are taken as classes, since a few values cover many patches or wrap round "
    'one another. If each is one object, set the mask kind to "labels".'
)
_ALL_EXCLUDED = "Every task is excluded, so there is nothing to fuse."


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
    require_work(job, crowds, unreadable)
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


def explain_failure(image: ImageSource, error: Exception) -> str:
    cause = error if isinstance(error, IastapleError) else f"{type(error).__name__}: {error}"
    return f"{image.name} was not fused: {cause}"


def _why_unreadable(image: ImageSource) -> str | None:
    try:
        image.load()
    except InputError as error:
        return explain_failure(image, error)
    return None


def require_work(job: Job, crowds: dict[int, Crowd], failures: dict[int, str]) -> None:
    left = (crowd for at, crowd in crowds.items() if at not in failures)
    if not any(crowd.tasks or job.learned or job.draft_alone for crowd in left):
        reasons = list(failures.values())[:3]
        raise InputError(" ".join(reasons) or "No image has any outlines to fuse.")
