"""Opening a job, and fusing all of its images in memory, as the docks do."""

import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import reduce
from pathlib import Path

from napari_iastaple.crowd import Crowd, Exclusions
from napari_iastaple.errors import IastapleError, InputError
from napari_iastaple.fusion import engine
from napari_iastaple.fusion.models import pool_models
from napari_iastaple.io.annotations import read_crowd
from napari_iastaple.io.images import open_images
from napari_iastaple.io.placement import crowd_for_image
from napari_iastaple.job import ImageSource, ImageWork, Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import LearnedModel, Progress, Result


def open_job(
    image_path: str | Path,
    annotation_paths: Sequence[str | Path],
    *,
    tiles: str | Path | None = None,
    label: str | None = None,
    axes: str | None = None,
    drawn_on: str | None = None,
    exclude: Iterable[str] = (),
    masks: Iterable[Path | None] = (),
    reference: Path | None = None,
    parameters: Parameters | None = None,
) -> Job:
    """Read the annotations of an image, a movie or a folder. The pixels stay on disk.

    `masks` are the tissue and the region, which are no workers if they lie among the annotations.
    A `reference` among them may be meant as one, so that is refused.
    """
    images = open_images(image_path, axes=axes)
    crowd = read_crowd(
        annotation_paths,
        tiles=tiles,
        label=label,
        drawn_on=drawn_on,
        images=images,
        ignore=filter(None, masks),
    )
    exclusions = _exclusions(crowd, frozenset(exclude))
    if reference is not None:
        _refuse_voting_reference(reference, crowd.without(exclusions), annotation_paths)
    return Job(
        [ImageWork(image) for image in images], crowd, exclusions, parameters or Parameters()
    )


def _exclusions(crowd: Crowd, workers: frozenset[str]) -> Exclusions:
    for name in sorted(workers - set(crowd.workers)):
        from difflib import get_close_matches

        nearest = ", ".join(map(repr, get_close_matches(name, crowd.workers, cutoff=0)))
        raise InputError(f"There is no worker {name!r} to exclude. The nearest names: {nearest}.")
    return Exclusions(workers)


def _refuse_voting_reference(reference: Path, crowd: Crowd, named: Iterable[str | Path]) -> None:
    """It would be scored against itself. A file that was named as an annotation is meant so."""
    meant, truth = {Path(path).resolve() for path in named}, reference.resolve()
    for source, worker in {task.source: task.worker for task in crowd.tasks}.items():
        if (file := Path(source).resolve()) not in meant and file.is_relative_to(truth):
            raise InputError(
                f"The reference {source} lies among the annotations, so it would be fused as the "
                f"worker {worker} and flatter the scores. Move it, or add --exclude {worker}."
            )


def share_out(job: Job) -> tuple[dict[int, Crowd], dict[int, str]]:
    """The tasks of each image that opens, and why each of the others does not.

    Outlines that do not fit their image stop the whole job here, before any time is spent on it.
    """
    images = [work.image for work in job.images]
    remaining = job.crowd.without(job.exclusions)
    if job.crowd.tasks and not remaining.tasks:
        raise InputError("Every task is excluded, so there is nothing to fuse.")
    crowds, unreadable = {}, {}
    for index, image in enumerate(images):
        try:
            crowd = crowd_for_image(remaining.without(job.exclusions, image.name), image, images)
            _ = image.shape
        except InputError:
            if len(images) == 1 or (problem := _why_unreadable(image)) is None:
                raise
            unreadable[index] = problem
        else:
            crowds[index] = crowd
    require_tasks(crowds, unreadable)
    return crowds, unreadable


def explain_failure(image: ImageSource, error: Exception) -> str:
    cause = error if isinstance(error, IastapleError) else f"{type(error).__name__}: {error}"
    return f"{image.name} was not fused: {cause}"


def _why_unreadable(image: ImageSource) -> str | None:
    try:
        image.load()
    except InputError as error:
        return explain_failure(image, error)
    return None


def require_tasks(crowds: dict[int, Crowd], failures: dict[int, str]) -> None:
    if not any(crowd.tasks for index, crowd in crowds.items() if index not in failures):
        reasons = list(failures.values())[:3]
        raise InputError(" ".join(reasons) or "No image has any outlines to fuse.")


def pool(models: Iterable[LearnedModel]) -> LearnedModel:
    """Join models two at a time, so that they need not all be in memory."""
    return reduce(lambda joined, model: pool_models(joined, model), models)


def marked(result: Result) -> Result:
    """Say so, if nobody annotated the image."""
    if result.messages or not result.tasks.empty:
        return result
    method = result.parameters.method
    if method in ("staple", "vote"):
        note = f"Nobody annotated this image, so {method} has no answer for it."
    else:
        note = "Nobody annotated this image. It was segmented with the model learned from others."
    return replace(result, messages=(note, *result.messages))


def fuse_job(
    job: Job, *, stop: threading.Event | None = None, warm: bool = True
) -> Generator[Progress, None, dict[int, Result]]:
    """Fuse every image, and return the results by index. The job is left as it was.

    Where several images are annotated, each is first fused alone to learn its workers, and then
    again with what all of them taught. With `warm`, each fusion starts from the image's present
    result. After `stop` is set, the estimates reached so far come back. An image that cannot be
    fused is left out, and the other results' messages say why.
    """
    yield Progress("Placing the outlines", 0.0)
    crowds, failures = share_out(job)
    stop = stop or threading.Event()
    # The image on show goes first, so that the user has something to watch.
    order = sorted(crowds, key=lambda index: index != job.current)
    annotated = [index for index in order if crowds[index].tasks]
    again = [index for index in order if annotated != [index]]
    results: dict[int, Result] = {}
    pooled = None
    for step, index in enumerate(steps := annotated + again):
        if results and stop.is_set():
            break
        if step == len(annotated):
            require_tasks(crowds, failures)
            pooled = pool(results[each].model for each in sorted(results))
        if index in failures:
            continue
        work = job.images[index]
        fusion = _fuse_work(work, crowds[index], job.parameters, pooled, stop, warm)
        if len(job.images) > 1:
            stage = "Learning from" if pooled is None else "Fusing"
            fusion = _as_step(fusion, stage, work.image.name, step, len(steps))
        try:
            result = marked((yield from fusion))
        except InputError as error:
            if len(job.images) == 1:
                raise
            failures[index] = explain_failure(work.image, error)
            continue
        if not (result.stopped and index in results):
            # The engine's intermediate work is several times the size of a result.
            results[index] = result
    require_tasks(crowds, failures)
    notes = tuple(failures.values())
    return {index: replace(each, messages=each.messages + notes) for index, each in results.items()}


def _fuse_work(
    work: ImageWork,
    crowd: Crowd,
    parameters: Parameters,
    pooled: LearnedModel | None,
    stop: threading.Event,
    warm: bool,
) -> Generator[Progress, None, Result]:
    from napari_iastaple.editing.corrections import collect_corrections

    return (
        yield from engine.run(
            work.image.load(),
            crowd,
            parameters,
            previous=work.result if warm else None,
            corrections=collect_corrections(work),
            tissue=work.tissue,
            pooled=pooled,
            stop=stop,
        )
    )


def _as_step(
    fusion: Generator[Progress, None, Result], stage: str, image: str, step: int, steps: int
) -> Generator[Progress, None, Result]:
    """Pass on one image's reports as a part of the whole job's."""
    with closing(fusion):
        while True:
            try:
                report = next(fusion)
            except StopIteration as end:
                return end.value
            phase, fraction = f"{stage} {image}: {report.phase}", (step + report.fraction) / steps
            yield replace(report, phase=phase, fraction=fraction, image=image)
