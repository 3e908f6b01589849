"""Puts the annotated regions of a slide in its place, as images of the job.

The crowd stays in the slide's coordinates, and `crowd_for_image` lays it on each region.
"""

from collections.abc import Sequence
from dataclasses import replace

from napari_iastaple.editing.corrections import collect_corrections
from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.placement import tasks_on_slide
from napari_iastaple.io.annotations.slide_regions import (
    annotated_pixels,
    annotated_regions,
    boxes_beyond,
)
from napari_iastaple.io.images.sources import Slide, whole_images
from napari_iastaple.model.arrays import Mask
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource, ImageWork, Job
from napari_iastaple.model.slide import on_slide_of


def with_regions(works: Sequence[ImageWork], crowd: Crowd) -> list[ImageWork]:
    """The work on each image, with each slide's regions as this crowd has them."""
    images = [work.image for work in works]
    if not any(isinstance(image, Slide) or on_slide_of(image) for image in images):
        return list(works)
    by_whole: dict[str, list[ImageWork]] = {}
    for work in works:
        place = on_slide_of(work.image)
        by_whole.setdefault(place.slide if place else work.image.name, []).append(work)
    found = []
    for whole in whole_images(images):
        own = by_whole[whole.name]
        if isinstance(whole, Slide):
            own = _regions(whole, own, crowd, images)
        found += own
    return found


def annotated_part(job: Job, image: ImageSource, placed: Crowd) -> Mask | None:
    """Where a region may have cells, given the crowd that is `placed` on it. None for no region."""
    if on_slide_of(image) is None:
        return None
    return annotated_pixels(placed.tasks if job.crowd.tasks else placed.drafts, image.shape)


def _regions(
    slide: Slide, works: list[ImageWork], crowd: Crowd, images: Sequence[ImageSource]
) -> list[ImageWork]:
    try:
        # A draft may cover the whole slide, so it counts only where nobody has annotated.
        tasks = tasks_on_slide(crowd if crowd.tasks else crowd.draft, slide, images, [])
    except InputError:
        # Laying the crowd on the images says why, or asks.
        return works
    if not slide.layout.tiled:
        # The slide of a project file has no tiles to read further regions from.
        beyond = boxes_beyond(slide, tasks, [work.image for work in works])
        if crowd.tasks and len(beyond):
            x, y = beyond[0, :2].astype(int)
            raise InputError(
                f"Some annotations lie outside the regions of {slide.name} that this project "
                f"holds, such as at x = {x}, y = {y}, so none were added. A saved project does not "
                "hold the rest of the slide. Give the slide and all annotations to a new project."
            )
        return works
    kept = [work.image for work in works if on_slide_of(work.image) and _holds_work(work, crowd)]
    regions = annotated_regions(slide, tasks, kept)
    boxes = {(region.name, region.shape) for region in regions}
    for image in kept:
        if (image.name, image.shape) not in boxes:
            raise InputError(
                f"These annotations would enlarge the region {image.name}, and your work on it "
                "would be lost. Save this project, and give all annotations to a new one."
            )
    earlier = {(work.image.name, work.image.shape): work for work in works}
    found = []
    for image in list[ImageSource](regions) or [slide]:
        work = earlier.get((image.name, image.shape)) or ImageWork(image)
        found.append(work if work.image == image else replace(work, image=image))
    return found


def _holds_work(work: ImageWork, crowd: Crowd) -> bool:
    """Whether the user has given this very region something that a fusion cannot bring back."""
    return (
        work.image.name in crowd.images
        or any(each is not None for each in (work.tissue, work.reference))
        or any(each.classes or collect_corrections(each) for each in (work, *work.inner.values()))
    )
