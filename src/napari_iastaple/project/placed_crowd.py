"""The crowd of a job as it lies on one of its images."""

from collections.abc import Callable

from napari_iastaple.geometry.crowd_classes import Classes
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageWork, Job


def crowd_on(job: Job, work: ImageWork) -> Crowd:
    """The tasks on one of the job's images, excluded ones too, moved as its fusion moved them."""
    if not job.crowd.tasks and not job.crowd.drafts:
        return job.crowd
    crowd = crowd_for_image(job.crowd, work.image, [each.image for each in job.images])
    return shifted_crowd(crowd.declared(job.parameters.complete), work.crowd_shift)


def crowd_to_review(job: Job, inner: str | None) -> Callable[[], Crowd]:
    """Lays today's crowd, less the exclusions, on the current image. Any thread may call it."""
    work, crowd, exclusions = job.images[job.current], job.crowd, job.exclusions
    images = [each.image for each in job.images]
    work = work if inner is None else work.inner[inner]
    image, shift, result = work.image, work.crowd_shift, work.result

    def placed() -> Crowd:
        if result is None or not crowd.tasks:
            return Crowd()
        own = crowd_for_image(crowd, image, images).without(exclusions, image.name)
        classes = Classes.of(result)
        own = classes.from_paint(own.declared(result.parameters.complete))
        own = classes.outer_crowd(own) if inner is None else classes.crowd_of(own)
        if len(image.shape) == 3:
            return own
        return interpret_masks(shifted_crowd(own, shift), image.shape, result.parameters.target)

    return placed
