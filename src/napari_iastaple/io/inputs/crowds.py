"""The one way from what a user passes to a `Crowd`.

`_sources` takes lists, stacks and dicts apart. `_read` then reads each source, once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_iastaple.errors import InputError, some_of
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.files import (
    crowd_from_paint,
    from_pages,
    read_files,
    read_frame,
)
from napari_iastaple.io.annotations.mask_values import MaskReader
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.images.sources import UnreadableImage, stored_order, whole_images
from napari_iastaple.io.inputs.forms import (
    Annotations,
    as_array,
    by_image,
    collected,
    is_array,
    is_file,
    is_list,
    is_plane,
    is_table,
    repeated,
    type_text,
)
from napari_iastaple.io.inputs.masks import as_paint
from napari_iastaple.io.names import nfc
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource


@dataclass(frozen=True)
class _Source:
    """What is read in one go, with the worker and the image that its place in the input gives."""

    content: Any
    """A crowd, a table, a list of files and folders, or one mask as an array."""
    worker: str | None = None
    image: ImageSource | None = None


def as_crowd(
    given: Annotations,
    images: Sequence[ImageSource],
    options: ReadingOptions = DEFAULTS,
    skip: Sequence[Path] = (),
) -> Crowd:
    """The annotations as one crowd, in which each array mask names its image.

    Parameters
    ----------
    given
        Files, a table, a crowd or masks; or a list, stack or dict of those by worker, or a dict by
        the images' names.
    images
        The images that were annotated.
    options
        How to read files and masks.
    skip
        Files that are no annotations, though they may lie in a folder of them.
    """
    masks, parts, images = MaskReader(options), [], whole_images(images)
    for source in _sources(given, images):
        if images[1:] and source.image is None and is_array(source.content):
            raise InputError(
                f"The mask of {source.worker} does not say on which of the {len(images)} images it "
                "was drawn. Give each worker a mask for each image, or a dict such as "
                f"{{{images[0].name!r}: mask}}."
            )
        crowd = _read(source, f"The mask of {source.worker}", images, masks, skip)
        own = source.worker is None or (options.pages == "workers" and is_array(source.content))
        parts.append(crowd if own else _by_worker(crowd, source.worker or ""))
    masks.check()
    return _concatenate(parts)


def as_draft(
    given: Annotations | None, images: Sequence[ImageSource], options: ReadingOptions = DEFAULTS
) -> Crowd:
    """A machine's segmentation as the tasks of one author, checked against the images.

    Parameters
    ----------
    given
        A label image; a file or folder in any annotation format, or what `read_crowd` made of it;
        or a stack, list or dict with one of those for each image.
    images
        The images of the job.
    options
        What a mask's values mean, and the image on which it lies if it names none.
    """
    if given is None:
        return Crowd()
    if not images:
        raise InputError("Choose an image first.")
    masks, drawn_on, images = MaskReader(options.of_masks()), options.drawn_on, whole_images(images)
    sources = _sources_of("draft", "The draft", collected(given), images)
    parts = (_read(source, "The draft", images, masks) for source in sources)
    read = _concatenate([Crowd(part.tasks + part.drafts, part.notes) for part in parts])
    masks.check()
    authors = {(task.image or drawn_on, task.worker) for task in read.tasks}
    places = [place for place, _ in authors]
    if None in places and len(images) > 1 and not drawn_on:
        raise InputError(
            f"The draft does not say on which of the {len(images)} images it lies. Give a movie of "
            "the same length, or a folder of files that are named after their images."
        )
    if len(set(places)) < len(places):
        names = some_of(sorted({worker for _, worker in authors}))
        raise InputError(f"The draft must be one segmentation, but it holds those of {names}.")
    if not read.polygon_count:
        raise InputError("The draft is empty: it holds no cells.")
    draft = Crowd(
        tuple(
            replace(task, worker="draft", name=str(number), image=task.image or drawn_on)
            for number, task in enumerate(read.tasks, 1)
        ),
        tuple(note for note in read.notes if note.outcome != "kept"),
    )
    for image in images:
        if not isinstance(image, UnreadableImage):
            crowd_for_image(draft, image, images)
    return draft


def _sources(given: Any, images: Sequence[ImageSource]) -> list[_Source]:
    """The sources of a whole crowd."""
    given = collected(given)
    if is_table(given) or is_file(given):
        return [_Source(given)]
    if not (isinstance(given, Mapping) or is_list(given) or is_array(given)):
        raise InputError(
            "The crowd must be masks in a list, a dict or a stack, a table, or files, "
            f"not {type_text(given)}."
        )
    if not images:
        raise InputError("Choose an image first.")
    if is_array(given):
        given = _unstack(as_array(given, "The crowd"), images)
    named = isinstance(given, Mapping)
    entries = dict(given) if named else {f"worker_{at}": each for at, each in enumerate(given)}
    if all(each is None for each in entries.values()):
        raise InputError("The crowd is empty: it holds no masks and no files.")
    if not named and all(map(is_file, given)):
        return [_Source([limits.as_path(each) for each in given])]
    if _is_by_image(given, images):
        return [
            replace(source, image=images[at])
            for at, each in by_image(given, images, "The crowd").items()
            for source in _sources(each, [images[at]])
        ]
    if not named and all(map(is_table, given)):
        return [_Source(each) for each in given]
    return [
        source
        for worker, each in entries.items()
        for source in _sources_of(nfc(str(worker)), f"The work of {worker}", each, images)
    ]


def _sources_of(worker: str, what: str, given: Any, images: Sequence[ImageSource]) -> list[_Source]:
    """The sources of one worker: a single one, or one for each image."""
    if not worker.strip():
        raise InputError("A worker's name is empty.")
    stacked = len(images) > 1 and is_array(given) and not is_plane(given, images)
    if not (stacked or isinstance(given, Mapping) or is_list(given)):
        return [_Source(given, worker)]
    return [
        replace(source, image=images[at])
        for at, each in by_image(given, images, what).items()
        for source in _sources_of(worker, what, each, [images[at]])
    ]


def _read(
    source: _Source,
    what: str,
    images: Sequence[ImageSource],
    masks: MaskReader,
    skip: Sequence[Path] = (),
) -> Crowd:
    """One source, on its image if it has one. Messages call an array `what`."""
    content, images = source.content, images if source.image is None else [source.image]
    if is_table(content):
        crowd = content if isinstance(content, Crowd) else read_frame(content)
    elif is_file(content) or is_list(content):
        crowd = read_files(content, masks.options, images=images, skip=skip, masks=masks)
    else:
        crowd = _painted(content, source.worker or "", what, images[0], masks)
    return crowd if source.image is None else _on_image(crowd, source.image)


def _painted(given: Any, worker: str, what: str, image: ImageSource, masks: MaskReader) -> Crowd:
    """One mask, or the pages of a stack on a 2D image."""
    shape = tuple(getattr(given, "shape", ()))
    paged = len(shape) == 3 and shape[1:] == image.shape and shape[0] > 1
    paints = (as_paint(m, what, masks, image, drawn=True) for m in (given if paged else [given]))
    first, *others = (crowd_from_paint(worker, paint, what, masks) for paint in paints)
    if not others or not (tasks := [task for page in (first, *others) for task in page.tasks]):
        return first
    return replace(first, tasks=tuple(from_pages(tasks, worker, masks.options.pages)))


def _by_worker(crowd: Crowd, worker: str) -> Crowd:
    # A folder of one worker's files reads as a worker for each file.
    prefix = len(crowd.workers) > 1
    tasks = (
        replace(task, worker=worker, name=f"{task.worker} " * prefix + task.name)
        for task in crowd.tasks
    )
    return replace(crowd, tasks=tuple(tasks))


def _on_image(crowd: Crowd, image: ImageSource) -> Crowd:
    if len(crowd.images) > 1:
        raise InputError(f"The crowd of {image.name} was drawn on {some_of(crowd.images)}.")
    tasks, drafts = (
        tuple(replace(task, image=image.name) for task in each)
        for each in (crowd.tasks, crowd.drafts)
    )
    return Crowd(tasks, crowd.notes, drafts)


def _concatenate(parts: Sequence[Crowd]) -> Crowd:
    if len(parts) == 1:
        return parts[0]
    tasks = tuple(task for part in parts for task in part.tasks)
    if twice := repeated([(task.image, *task.key) for task in tasks]):
        raise InputError(f"The crowd holds the task {twice[2]!r} of {twice[1]!r} twice.")
    notes = tuple(note for part in parts for note in part.notes)
    return Crowd(tasks, notes, tuple(draft for part in parts for draft in part.drafts))


def _unstack(stack: Array, images: Sequence[ImageSource]) -> list[Array]:
    """A stack's workers. One mask is a crowd of one."""
    if stack.ndim < 3 or stack.ndim == len(shape := images[0].shape):
        return [stack]
    turned = stored_order(images, stack.shape[1:])
    if not turned and stack.shape[: len(shape)] == shape != stack.shape[1 : len(shape) + 1]:
        raise InputError(
            f"The crowd has the shape {stack.shape}, but the workers must be its first axis. "
            "Move them there with numpy.moveaxis(masks, -1, 0)."
        )
    return list(stack)


def _is_by_image(given: Any, images: Sequence[ImageSource]) -> bool:
    """Entries are workers, except in a dict whose keys are all the names of images."""
    if not isinstance(given, Mapping) or any(is_plane(each, images) for each in given.values()):
        return False
    return {image.name for image in images}.issuperset(given)
