"""Which tasks belong to which image.

A task lies on the image that it names. In a job of one image it need name none, or may name one
other picture of the same size. Work on any other picture is reported, and a file that has only
such work may be a question.
"""

import filecmp
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from operator import lt
from pathlib import Path

from napari_iastaple.errors import InputError, OptionError, Remedy, size_text, some_of
from napari_iastaple.io.annotations.fit import fit_to_image
from napari_iastaple.io.annotations.nesting import settled
from napari_iastaple.io.annotations.planes import (
    flattened,
    frames_as_slices,
    settle_in_plane,
    settle_in_volume,
)
from napari_iastaple.io.annotations.reading import Reading, describe_task
from napari_iastaple.io.annotations.slide_regions import cut_tasks
from napari_iastaple.io.annotations.tiles import moved_task
from napari_iastaple.io.images.sources import Slide, dimensions_of, whole_images
from napari_iastaple.io.names import (
    NameIndex,
    is_bare_frame,
    loose_name,
    path_parts,
    shared_folders,
    shortest_names,
)
from napari_iastaple.model.crowd import Crowd, Note, Task
from napari_iastaple.model.grid import check_grids, grid_of
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.slide import on_slide_of

_GIVE_TILES = Remedy(
    "If these are tiles, and a manifest lists their tile, x, y, width and height,",
    "tiles",
    "tiles.csv",
)
_STRANGER = "it was drawn on a picture that is neither an image nor a tile of this job"
_REGION = "only the annotated regions of so large an image are read, each as an image of its own"
_NAMESAKE = "it was drawn on an image of the same name in another folder"


def crowd_for_image(crowd: Crowd, image: ImageSource, images: Sequence[ImageSource]) -> Crowd:
    """The tasks and drafts on one of a job's `images`, checked against it and ready to fuse.

    Its notes are the crowd's, followed by what this step repaired or dropped.
    """
    names = tuple(each.name for each in images) or (image.name,)
    paths = tuple(map(_path_of, images or (image,)))
    volume = dimensions_of([image]) == 3
    if len(names) == 1 and volume:
        crowd = frames_as_slices(crowd)
    cut, first = crowd, list[Note]()
    if crowd.tasks and any(map(on_slide_of, images)):
        cut, first = _on_regions(crowd, tuple(images))  # type: ignore[arg-type]
    by_image, strangers = _sorted_by_image(cut, names, paths)
    tasks, notes = by_image.get(image.name, []), []
    if image.name == names[0]:
        notes = [*first, *_left_out(strangers, tasks, image, len(names) == 1)]
    if isinstance(image, Slide):
        tasks = tasks_on_slide(crowd, image, images or (image,), notes)
    elif tasks:
        notes += _other_names(tasks, image, _index(names))
        tasks = [_at_image_size(task, image, notes) for task in tasks]
        grids = {task.source or task.worker: task.grid for task in tasks if not task.tile}
        check_grids({image.name: grid_of(image), **grids}, image.shape)
        settle = partial(settled, shape=image.shape[-2:], notes=notes)
        laid = settle_in_volume if volume else settle_in_plane
        tasks = fit_to_image([laid(task, image, settle) for task in tasks], image, notes)
    draft = crowd_for_image(crowd.draft, image, images) if crowd.drafts else Crowd()
    return Crowd(tuple(tasks), (*crowd.notes, *notes, *draft.notes), draft.tasks)


def tasks_on_slide(
    crowd: Crowd, slide: Slide, images: Sequence[ImageSource], notes: list[Note]
) -> list[Task]:
    """The tasks that are in the coordinates of one of the job's slides, checked against it."""
    tasks = _by_whole_image(crowd, images)[0].get(slide.name, [])
    notes += _other_names(tasks, slide, _index(tuple(each.name for each in whole_images(images))))
    tasks = [_at_image_size(task, slide, notes) for task in tasks]
    return fit_to_image([settle_in_plane(t, slide, lambda t: t) for t in tasks], slide, notes)


def _by_whole_image(
    crowd: Crowd, images: Sequence[ImageSource]
) -> tuple[dict[str, list[Task]], list[Task]]:
    """As `_sorted_by_image`, with slides in place of regions, less the tasks that name a region."""
    regions, whole = {each.name for each in images if on_slide_of(each)}, whole_images(images)
    rest = Crowd(tuple(task for task in crowd.tasks if task.image not in regions))
    return _sorted_by_image(rest, tuple(each.name for each in whole), tuple(map(_path_of, whole)))


@lru_cache(maxsize=4)
def _on_regions(crowd: Crowd, images: tuple[ImageSource, ...]) -> tuple[Crowd, list[Note]]:
    """The crowd with the tasks of each slide shared out among its regions, and notes on that."""
    by_whole, strangers = _by_whole_image(crowd, images)
    gone, parts = set(strangers), list[Task]()
    notes = [_dropped(task, _STRANGER) for task in strangers]
    for slide in whole_images(images):
        own = [each for each in images if (at := on_slide_of(each)) and at.slide == slide.name]
        if not own:
            continue
        assert isinstance(slide, Slide)
        gone.update(by_whole.get(slide.name, ()))
        notes += [Note("kept", slide.name, each.name, _REGION) for each in own]
        parts += cut_tasks(tasks_on_slide(crowd, slide, images, notes), own, notes)
    return Crowd((*(task for task in crowd.tasks if task not in gone), *parts)), notes


def slide_warnings(image: ImageSource) -> list[str]:
    """A sentence, if the image is a region of a slide."""
    if (place := on_slide_of(image)) is None:
        return []
    return [
        f"{place.slide} is too large to fuse whole, so only its annotated regions were fused. "
        "Cells were kept only in the boxes and tiles, and within each cluster of other outlines."
    ]


def order_warnings(crowd: Crowd, image: ImageSource) -> list[str]:
    """A sentence, if masks with no place in the world lie on an image that is shown turned."""
    grid = grid_of(image)
    bare = {t.worker for t in crowd.tasks if t.painted and not (t.grid and t.grid.oriented)}
    if not (grid and grid.turned and bare):
        return []
    return [
        f"{image.name} is shown turned or mirrored, as its header says, and the masks of "
        f"{some_of(sorted(bare))} have no such header. They are taken to lie on it as it is shown. "
        "If they are in the file's own order, save them as NIfTI or NRRD with its header."
    ]


def with_draft(crowd: Crowd, draft: Crowd) -> Crowd:
    """The crowd with the tasks of `draft` as its drafts, in place of any that it had.

    A file or layer that is the draft is no worker, even if it was read as one.
    """
    if not crowd.drafts and not draft.tasks:
        return crowd
    own = {os.path.realpath(task.source) for task in draft.tasks if task.source}
    sources = {task.source for task in crowd.tasks}
    twice = sorted(each for each in sources if each and os.path.realpath(each) in own)
    tasks = tuple(task for task in crowd.tasks if task.source not in twice)
    outdated = {task.source for task in crowd.drafts}.union(twice)
    notes = (
        *(note for note in crowd.notes if note.source not in outdated),
        *(Note("dropped", each, "", "this is the draft, and no worker") for each in twice),
        *draft.notes,
    )
    return Crowd(tasks if twice else crowd.tasks, notes, draft.tasks)


def assign_image(crowd: Crowd, name: str, but: Collection[str] = ()) -> Crowd:
    """Say on which image or frame the tasks lie, where the files name none or only one.

    Tasks stay on the images in `but`.
    """
    crowd = flattened(crowd, name)
    stated = {task.image for task in (*crowd.tasks, *crowd.drafts) if task.image} - {*but}
    # Naming one of several like-named pictures by its folder does not make them one.
    one_picture = len({*map(loose_name, stated)}) == 1 and not ("/" in name and name in stated)
    replaced = {None, *stated} if one_picture else {None}

    def assigned(tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(replace(t, image=name) if t.image in replaced else t for t in tasks)

    return replace(crowd, tasks=assigned(crowd.tasks), drafts=assigned(crowd.drafts))


def without_namesakes(crowd: Crowd, images: Sequence[ImageSource]) -> Crowd:
    """The crowd less its work on like-named images in other folders.

    This is settled on reading, since a saved project no longer knows its images' folders.
    """
    paths = {image.name: _path_of(image) for image in images}
    index, notes, parts = _index(tuple(paths)), list(crowd.notes), []
    for part in (crowd, crowd.draft):
        try:
            others = _namesakes(part, {name: index.find(name) for name in part.images}, paths)
        except OptionError:
            # Fusing asks again, if the question is still open then.
            others = set()
        parts.append(tuple(task for task in part.tasks if task.image not in others))
        notes += [_dropped(task, _NAMESAKE) for task in part.tasks if task.image in others]
    return Crowd(parts[0], tuple(notes), parts[1])


def _path_of(image: ImageSource) -> str:
    return str(getattr(image, "path", ""))


def shorten_picture_paths(readings: Collection[Reading]) -> None:
    """Name each picture by its file, and by the folders that tell it from its namesakes."""
    names = shortest_names(reading.picture_paths for reading in readings)
    for reading in readings:
        short: dict[str | None, str | None] = {}
        for path in reading.picture_paths:
            # The job's own tiles or images may have namesakes too.
            known = reading.pictures.find(path)
            short[path] = names[path] if reading.pictures.find(names[path]) == known else known
        for tasks in (reading.tasks, reading.drafts):
            tasks[:] = [replace(t, image=short.get(t.image) or t.image) for t in tasks]


@lru_cache(maxsize=2)
def _index(names: tuple[str, ...]) -> NameIndex:
    return NameIndex(names)


# A job asks for each of its images in turn, of its tasks and of its drafts.
@lru_cache(maxsize=4)
def _sorted_by_image(
    crowd: Crowd, names: tuple[str, ...], paths: tuple[str, ...]
) -> tuple[dict[str, list[Task]], list[Task]]:
    """The tasks of each image, and those that were drawn on something else."""
    index = _index(names)
    found: dict[str | None, str | None] = {name: index.find(name) for name in crowd.images}
    if len(names) == 1:
        found[None] = names[0]
        # One frame, or one picture of another name, can only mean this image.
        frames = [name for name in crowd.images if is_bare_frame(name)]
        pictures = [name for name in crowd.images if not is_bare_frame(name)]
        if len(frames) == 1:
            found[frames[0]] = names[0]
        tiled = any(task.tile for task in crowd.tasks if not task.image)
        if len({*map(loose_name, pictures)}) == 1 and not tiled:
            found |= dict.fromkeys(pictures, names[0])
    found |= dict.fromkeys(_namesakes(crowd, found, dict(zip(names, paths, strict=True))))
    by_image: dict[str, list[Task]] = {}
    strangers: list[Task] = []
    for task in crowd.tasks:
        name = found.get(task.image)
        (strangers if name is None else by_image.setdefault(name, [])).append(task)
    sources = {task.source for tasks in by_image.values() for task in tasks}
    any_named = any(found[name] for name in crowd.images)
    for task in strangers:
        if task.image is None or index.is_movie(task.image):
            raise _unassigned(task, names)
        no_such_frame = index.is_beyond_movie(task.image) or (
            len(names) == 1 and is_bare_frame(task.image)
        )
        if no_such_frame or not (any_named or task.source in sources):
            raise _unknown_pictures([t for t in strangers if t.source == task.source], index)
    return by_image, strangers


def _namesakes(
    crowd: Crowd, found: dict[str | None, str | None], paths: dict[str, str]
) -> set[str]:
    """The pictures that have an image's name, but are shown by their folder to be other images.

    Folders that differ between files may only be those of the workers' computers. They count if
    one file uses both, or if both are there.
    """
    claims: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for task in crowd.tasks:
        if task.image and not task.tile and (image := found.get(task.image)):
            claims[image][task.image].add(task.source)
    others = set()
    for image, sources in claims.items():
        if not any(map(_folder, sources)):
            continue
        path = Path(paths[image]).absolute() if paths[image] else Path(image)
        # A name without a folder fits better than one in the wrong folder.
        shared = {name: (shared_folders(name, str(path)), not _folder(name)) for name in sources}
        best = [name for name in sources if shared[name] == max(shared.values())]
        for name in sources:
            rivals = [each for each in best if _folder(each) != _folder(name)]
            together = [each for each in rivals if sources[each] & sources[name]]
            if together and name in best:
                raise OptionError(
                    f"{min(sources[name])} has outlines on {some_of([name, *together])}, and it "
                    f"is not clear which of them is {image}. Keep the image in a folder of the "
                    "name that the file gives.",
                    Remedy("If they are all this image,", "drawn_on", image),
                )
            if together or (paths[image] and _lies_elsewhere(name, path)):
                others.add(name)
    return others


def _folder(name: str) -> list[str]:
    return path_parts(name.casefold())[:-1]


def _lies_elsewhere(name: str, image: Path) -> bool:
    """Whether `name` is a file of other content, in a folder beside the image's."""
    parts = path_parts(name)
    if len(parts) > len(image.parents):
        return False
    other = image.parents[len(parts) - 1].joinpath(*parts[:-1], image.name)
    try:
        return other != image and other.is_file() and not filecmp.cmp(other, image, shallow=False)
    except OSError:
        return False


def _unassigned(task: Task, names: tuple[str, ...]) -> InputError:
    return OptionError(
        f"{task.source or task.worker} does not say on which of the {len(names)} images or frames "
        f"it was drawn. A crowd table can say so in a column `image`, with names like "
        f"{some_of(names)}.",
        Remedy("If it all lies on one of them,", "drawn_on", names[0]),
    )


def _unknown_pictures(tasks: list[Task], index: NameIndex) -> InputError:
    pictures = list(dict.fromkeys(task.image or "" for task in tasks))
    if beyond := [name for name in pictures if index.is_beyond_movie(name)]:
        return InputError(
            f"{tasks[0].source} names the frame {beyond[0]}, but frames are counted from 0 and the "
            f"last is {index.names[-1]}."
        )
    if len(index.names) == 1 and all(map(is_bare_frame, pictures)):
        return OptionError(
            f"{tasks[0].source} was drawn on the slices or frames {some_of(pictures)} of a stack, "
            f"but {index.names[0]} is one image.",
            Remedy("If it is their mean or projection,", "drawn_on", index.names[0]),
        )
    return OptionError(
        f"{tasks[0].source} was drawn on {some_of(pictures)}, and not on {some_of(index.names)}. "
        "If they are whole images, fuse the folder that holds them, or each subfolder in turn.",
        _GIVE_TILES,
    )


def _left_out(
    strangers: list[Task], placed: list[Task], image: ImageSource, only: bool
) -> list[Note]:
    """A note for each. A file of smaller pictures beside the `only` image may well be its tiles."""
    used = {task.source for task in placed}
    for task in strangers:
        smaller = task.canvas and any(map(lt, task.canvas[-2:], image.shape[-2:]))
        if only and smaller and not task.tile and task.source not in used:
            raise _unknown_pictures([task], _index((image.name,)))
    return [_dropped(task, _STRANGER) for task in strangers]


def _dropped(task: Task, reason: str) -> Note:
    return Note("dropped", task.source, f"{describe_task(task)}, on {task.image}", reason)


def _other_names(tasks: list[Task], image: ImageSource, known: NameIndex) -> list[Note]:
    """Say which other pictures count as this image. One of another name must state its size."""
    named = [task for task in tasks if task.image and not task.tile]
    renamed = [task for task in named if not known.find(task.image or "")]
    for task in renamed:
        if task.canvas != image.shape and not is_bare_frame(task.image or ""):
            size = f" ({size_text(task.canvas)})" if task.canvas else ""
            raise OptionError(
                f"{task.source} was drawn on {task.image}{size}, and not on {image.name} "
                f"({size_text(image.shape)}).",
                _GIVE_TILES,
                Remedy("If it is the same image under another name,", "drawn_on", image.name),
            )
    copies = sorted({task.image for task in named if task.image and "/" in task.image})
    reasons = [f"outlines drawn on {t.image} are taken to lie on {image.name}" for t in renamed[:1]]
    if len(copies) > 1:
        reasons.append(f"{some_of(copies)} are taken to be copies of {image.name}")
    return [Note("kept", (renamed or named)[0].source, "", reason) for reason in reasons]


def _at_image_size(task: Task, image: ImageSource, notes: list[Note]) -> Task:
    if task.canvas is None or task.canvas == image.shape:
        return task
    (height, width), (shown_height, shown_width) = image.shape[-2:], task.canvas[-2:]
    if task.canvas == (height, width) and all(each.z is not None for each in task.outlines):
        return replace(task, canvas=image.shape)
    scale = width / shown_width, height / shown_height
    in_proportion = abs(shown_height * scale[0] - height) <= max(*scale, 1)
    if task.painted or task.image is None or not in_proportion or task.canvas == (height, width):
        swapped = " Its axes seem to be swapped." * (task.canvas == image.shape[::-1])
        raise InputError(
            f"{task.source or task.worker} is for an image of {size_text(task.canvas)}, "
            f"but {image.name} is {size_text(image.shape)}.{swapped}"
        )
    reason = f"the image was shown at {shown_width} x {shown_height} px; the outlines were scaled"
    notes.append(Note("repaired", task.source, describe_task(task), reason))
    return replace(moved_task(task, scale), canvas=image.shape)
