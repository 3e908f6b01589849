"""Reading annotations into one crowd.

A file, a DataFrame and an array all go the same way: a reader fills a `Reading`, and
`merge_readings` makes a `Crowd` of those.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import pandas as pd

from napari_iastaple.errors import InputError, OptionError, Remedy, count
from napari_iastaple.io import limits
from napari_iastaple.io.annotations.authorship import (
    UNMATCHED,
    Credit,
    assign_authors,
    joined_parts,
    match_pattern,
)
from napari_iastaple.io.annotations.credits import credit_stated_authors
from napari_iastaple.io.annotations.formats import (
    CROWD_TABLE,
    MANIFEST,
    MASK,
    Format,
    UnknownFormatError,
    explain_unknown,
    files_in,
    identify,
    open_annotations,
)
from napari_iastaple.io.annotations.mask_values import MaskReader, Paint
from napari_iastaple.io.annotations.merging import each_answer_once, merge_readings
from napari_iastaple.io.annotations.options import (
    DEFAULTS,
    MaskKind,
    Pages,
    ReadingOptions,
    Value,
    Values,
)
from napari_iastaple.io.annotations.placement import (
    assign_image,
    shorten_picture_paths,
    without_namesakes,
)
from napari_iastaple.io.annotations.plausibility import preview_of
from napari_iastaple.io.annotations.readers.masks import (
    CVAT_CLASSES,
    CVAT_OBJECTS,
    keep_painted,
    painted_task,
)
from napari_iastaple.io.annotations.reading import (
    Reading,
    explain_nothing_read,
)
from napari_iastaple.io.annotations.samples import Samples
from napari_iastaple.io.annotations.slice_files import join_slice_files
from napari_iastaple.io.annotations.tiles import read_tiles
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.images.sources import stack_axis, unusual_order, whole_images
from napari_iastaple.io.names import NameIndex, stem_of
from napari_iastaple.io.tables import table_text
from napari_iastaple.model.crowd import Crowd, Note, Task, Tile
from napari_iastaple.model.job import ImageSource

AnyPath = str | os.PathLike[str]

_GLIMPSED_FILES = 20


def read_crowd(
    paths: AnyPath | Iterable[AnyPath],
    *,
    tiles: AnyPath | Iterable[Tile] | None = None,
    label: str | None = None,
    drawn_on: str | None = None,
    pattern: str | None = None,
    mask_kind: MaskKind = "auto",
    background: Value | None = None,
    ignore: Values = (),
    pages: Pages | None = None,
    images: Sequence[ImageSource] = (),
    axes: str | None = None,
    keep_empty: bool = False,
) -> Crowd:
    """Read annotation files and folders, recognising each format from its content.

    `tiles` is the manifest that places tiles in the full image; one found among `paths` serves
    too. `label` keeps one class only. `drawn_on` names the image, or the frame counted from 0,
    for files that do not. The job's `images` let file and folder names refer to them.
    Without those, `axes` says whether plain stacks are volumes ("ZYX") or movies ("TYX").
    `keep_empty` keeps answers that were submitted with nothing drawn, which are no votes.

    `pattern`, such as "{worker}/{image}", says which part of a path names the worker. `mask_kind`
    is "labels", "binary" or "classes". `background` is the value or colour of a mask's background,
    and `ignore` holds those that mean "not annotated". `pages` says whether those of a stack of
    masks on a 2D image are the "parts" of one answer, or "workers".

    The crowd's `notes` list all that was repaired or dropped.

    >>> rows = ["worker,task,polygon,x,y", "w1,1,1,0,0", "w1,1,1,9,0", "w1,1,1,9,9"]
    >>> _ = Path("crowd.csv").write_text("\\n".join(rows))
    >>> read_crowd("crowd.csv").workers
    ('w1',)
    """
    options = ReadingOptions(pattern, mask_kind, background, ignore, label, drawn_on, pages)
    return read_files(paths, options, tiles=tiles, images=images, axes=axes, keep_empty=keep_empty)


def read_files(
    paths: AnyPath | Iterable[AnyPath],
    options: ReadingOptions = DEFAULTS,
    *,
    tiles: AnyPath | Iterable[Tile] | None = None,
    images: Sequence[ImageSource] = (),
    axes: str | None = None,
    keep_empty: bool = False,
    skip: Iterable[Path] = (),
    masks: MaskReader | None = None,
    credits: Mapping[Path, Credit] | None = None,
) -> Crowd:
    """As `read_crowd`. The files and folders in `skip` are passed over in folders.

    A caller who gives `masks` is reading more of the same crowd, and checks them at the end.
    `credits` say who drew each file, whatever its path or its content says.
    """
    given, images = _as_paths(paths), whole_images(images)
    named = {path for path in given if not _is_folder(path)}
    samples = Samples(images)
    listed = _list_files([*given, *samples.within(given)], named, skip)
    files = {path: _glimpse(path) for path in listed}
    manifest = _manifest(tiles, [path for path, kind in files.items() if kind is MANIFEST])
    pictures = NameIndex([*(tile.name for tile in manifest), *(image.name for image in images)])
    new_reading = partial(
        Reading,
        label=options.label,
        keep_empty=keep_empty,
        pictures=pictures,
        images=images,
        stack=stack_axis(images) or next((a for a in "ZT" if a in (axes or "").upper()), None),
        axes=None if images else unusual_order(axes or ""),
        masks=(mask_reader := masks or MaskReader(options)),
    )
    readings = {path: new_reading(str(path)) for path in files}
    bystanders = _bystanders(files, images)
    bystanders |= {
        path: reason
        for path, kind in files.items()
        if kind and path not in bystanders and (reason := samples.why_left_out(path))
    }
    read_as: dict[Path, Format] = {}
    for path, reading in readings.items():
        if files[path] is MANIFEST and tiles is None:
            reading.keep("", "read as the tile manifest")
        elif files[path] is MANIFEST:
            reading.drop("", "a tile manifest holds no annotations")
        elif path in bystanders and path not in named:
            reading.drop("", bystanders[path])
        elif _is_class_mask(path, files):
            reading.keep("", "read as the classes of its instances")
        elif files[path] is MASK and not _fits(options.pattern, path, pictures):
            reading.drop("", UNMATCHED)
        else:
            try:
                read_as[path] = _read_file(path, reading)
            except UnknownFormatError as error:
                if path in named:
                    raise
                reading.drop("", error.cause)
    if masks is None:
        mask_reader.check()

    shorten_picture_paths(readings.values())
    readings = join_slice_files(readings, images)
    for path, reading in readings.items():
        reading.tasks = samples.placed(path, reading.tasks)
        reading.drafts = samples.placed(path, reading.drafts)
    assign_authors(readings, pictures, options.pattern, credits)
    if not credits:
        credit_stated_authors(readings.values(), options.pattern)
    for path, reading in readings.items():
        reading.name_tasks(path.name)
        if reading.tasks:
            reading.notes.insert(0, _receipt(path, read_as.get(path, MASK), reading.tasks))
    _check_label(options.label, readings.values())
    crowd = merge_readings(readings.values(), manifest)
    if images and options.drawn_on is None:
        crowd = without_namesakes(crowd, images)
    if not crowd.tasks and not crowd.drafts and not keep_empty:
        raise InputError(explain_nothing_read(given, crowd.notes))
    return crowd if options.drawn_on is None else assign_image(crowd, options.drawn_on)


def read_frame(frame: pd.DataFrame, source: str = "the table") -> Crowd:
    """Read a DataFrame that is laid out like the crowd table, exactly as its CSV would be read.

    `source` names it in messages, whose row numbers count the header as row 1.
    """
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    text = table_text(frame.reset_index(levels) if levels else frame)
    found = identify(text, source)
    if found is None or found[0] is not CROWD_TABLE:
        raise InputError(
            f"The crowd cannot be read from {source}: {explain_unknown(text, source)}."
        )
    reading = Reading(source)
    CROWD_TABLE.read(found[1], reading)
    reading.name_tasks(source)
    crowd = merge_readings([reading])
    if not crowd.tasks:
        raise InputError(explain_nothing_read([source], crowd.notes))
    return crowd


def recognise(path: AnyPath) -> str | None:
    """The name of the annotation format of a file or folder, judged from its beginning.

    Masks are not recognised here, since they are images, which other readers open better.
    """
    with suppress(InputError, OSError):
        files = files_in(Path(path)) if _is_folder(Path(path)) else [Path(path)]
        for kind in map(_glimpse, files[:_GLIMPSED_FILES]):
            if kind not in (None, MASK, MANIFEST):
                return kind.name
    return None


def is_manifest_file(path: AnyPath) -> bool:
    return Path(path).is_file() and _glimpse(Path(path)) is MANIFEST


def crowd_from_paint(worker: str, paint: Paint, source: str, masks: MaskReader) -> Crowd:
    """One worker's mask, which `masks` has settled."""
    reading = Reading(source, masks.options.label, masks=masks)
    keep_painted(replace(painted_task(paint, reading), worker=worker, name="mask"), reading)
    return merge_readings([reading])


def joined(crowd: Crowd, added: Crowd) -> Crowd:
    """Both crowds as one. A repeated task counts once, and a namesake gets a new name."""
    notes = [*crowd.notes, *added.notes]
    tasks = each_answer_once((*crowd.tasks, *added.tasks), notes)
    return Crowd(tuple(tasks), tuple(notes), added.drafts or crowd.drafts)


def without(crowd: Crowd, part: Crowd) -> Crowd:
    """The crowd less the very tasks and notes of `part`."""
    gone = {id(each) for each in (*part.tasks, *part.notes)}
    return Crowd(
        tuple(task for task in crowd.tasks if id(task) not in gone),
        tuple(note for note in crowd.notes if id(note) not in gone),
        crowd.drafts,
    )


def _as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    try:
        given = list(
            map(limits.as_path, [paths] if isinstance(paths, str | os.PathLike) else paths)
        )
    except TypeError as error:
        raise InputError(
            "`read_crowd` takes files and folders. Give arrays straight to `fuse` or `Project`."
        ) from error
    if not given:
        raise InputError("No annotation files were given.")
    return given


def _fits(pattern: str | None, path: Path, pictures: NameIndex) -> bool:
    return pattern is None or match_pattern(pattern, path, pictures) is not None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not picture_format(path)


def _list_files(given: list[Path], named: set[Path], skip: Iterable[Path]) -> list[Path]:
    """Each file once, however often and by whichever path it is reached."""
    ignored = {path.resolve() for path in skip}
    once: dict[Path, Path] = {}
    for path in given:
        if path in named:
            once[path.resolve()] = path
            continue
        # The table in a job's folder holds all of its answers.
        of_job = all((path / name).is_file() for name in ("job.json", "crowd.csv"))
        for file in [path / "crowd.csv"] if of_job else files_in(path):
            real = file.resolve()
            if ignored.isdisjoint((real, *real.parents)):
                once.setdefault(real, file)
    return list(once.values())


def _bystanders(files: dict[Path, Format | None], images: Sequence[ImageSource]) -> dict[Path, str]:
    """The files that are no annotations when merely found in a folder, each with the reason."""
    image_files = {Path(image.path).resolve() for image in images if hasattr(image, "path")}
    whole_crowds = {path.parent for path, kind in files.items() if kind and kind.many_workers}
    reasons = {}
    for path, kind in files.items():
        if kind is MASK and path.resolve() in image_files:
            reasons[path] = "this is the image to segment"
        elif kind is MASK and path.parent in whole_crowds:
            reasons[path] = "an image beside a crowd's table is read as a mask only if named"
        elif kind is None and path.is_file() and path.stat().st_size > limits.FILE_BYTES:
            reasons[path] = "it is huge, and begins like no annotation file"
    return reasons


def _is_class_mask(path: Path, files: Collection[Path]) -> bool:
    """Whether this is the second mask of an answer, which is read together with the first."""
    instances = path.parent.parent / CVAT_OBJECTS / path.name
    return path.parent.name == CVAT_CLASSES and instances in files


def _glimpse(path: Path) -> Format | None:
    with suppress(InputError, OSError):
        for kind, _ in open_annotations(path, glimpse=True):
            return kind
    return None


def _manifest(tiles: AnyPath | Iterable[Tile] | None, found: list[Path]) -> list[Tile]:
    if isinstance(tiles, str | os.PathLike):
        return read_tiles(limits.as_path(tiles))
    if tiles is not None:
        return list(tiles)
    listed: dict[str, Tile] = {}
    for path in found:
        for tile in read_tiles(path):
            if listed.setdefault(tile.name, tile) != tile:
                raise InputError(f"{path} and another manifest put {tile.name} in two places.")
    return list(listed.values())


def _read_file(path: Path, reading: Reading) -> Format:
    options = reading.masks.options
    # On an image that is no movie or volume, a stack of masks can only be pages.
    flat = bool(reading.images) and not reading.stack and not options.drawn_on
    try:
        for kind, content in open_annotations(path):
            paged = kind is MASK and flat
            kind.read(content, replace(reading, stack="T") if paged else reading)
            # A series of masks names its own series of images.
            paged = paged and not any(t.image in reading.pictures.names for t in reading.tasks)
            if paged and len(reading.tasks) > 1:
                reading.tasks = from_pages(reading.tasks, stem_of(path.name), options.pages)
    except OptionError as error:
        # An image may have channels, but a stack of masks has none.
        remedies = (each for each in error.remedies if each.value != "CYX")
        raise OptionError(error.cause, *remedies) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    if not reading.tasks and not reading.drafts and not reading.notes:
        reading.drop("", "the file holds no annotations")
    return kind


def from_pages(tasks: Sequence[Task], name: str, pages: Pages | None) -> list[Task]:
    """The answers in a stack of masks on a 2D image. Several workers are numbered after `name`."""
    tasks, source = [replace(task, image=None) for task in tasks], tasks[0].source
    if pages == "workers":
        return [replace(task, worker=f"{name} {at}") for at, task in enumerate(tasks, 1)]
    whole = reduce(partial(joined_parts, source=source), tasks)
    if pages == "parts":
        return [whole]
    together, alone = (preview_of(t.outlines, t.canvas or ()) for t in (whole, tasks[0]))
    raise OptionError(
        f"{source} holds {len(tasks):,} pages of masks, but the image is no movie or volume.",
        Remedy("If the pages are the objects of one answer,", "pages", "parts", together),
        Remedy("If each page is another worker's answer,", "pages", "workers", alone),
    )


def _receipt(path: Path, kind: Format, tasks: list[Task]) -> Note:
    held = Crowd(tuple(tasks))
    many = kind.many_workers or len(held.workers) > 1
    who = count(len(held.workers), "worker") if many else f"worker {held.workers[0]}"
    place = f"{who}, {count(len(tasks), 'task')}, {count(held.polygon_count, 'polygon')}"
    return Note("kept", str(path), place, f"read as {kind.name}")


def _check_label(label: str | None, readings: Iterable[Reading]) -> None:
    labels = sorted({name for reading in readings for name in reading.labels})
    if label is not None and label.casefold() not in {name.casefold() for name in labels}:
        offered = f"The labels are: {', '.join(labels[:20])}." if labels else "They have no labels."
        raise InputError(f'No annotation has the label "{label}". {offered}')
