"""The project file: a ZIP archive of one JSON document and plain NumPy arrays."""

import errno
import json
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from napari_iastaple import __version__
from napari_iastaple.errors import ChangedOnDiskError, IastapleError, InputError, Remedy
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.atomic import replacing, reserving
from napari_iastaple.io.images.sources import UnreadableImage
from napari_iastaple.io.values import Get, Put, pack_fields, pack_tasks, unpack_fields, unpack_tasks
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Exclusions, Note
from napari_iastaple.model.grid import as_grid, grid_of
from napari_iastaple.model.job import (
    ArrayImage,
    CellFilter,
    ImageSource,
    ImageWork,
    Job,
    as_pixel_size,
    as_spacing,
)
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import ClassImage, Result
from napari_iastaple.model.scratch import Scratch, scratch_folder
from napari_iastaple.model.slide import as_on_slide, on_slide_of
from napari_iastaple.project.storage.run_record import pack_model, unpack_model
from napari_iastaple.runtime.memory import require_memory

SUFFIX = ".iastaple"
FORMAT = "napari-iastaple project"
VERSION = 3
DOCUMENT = "project.json"
LARGEST_DOCUMENT = 2**29
LARGEST_PROJECT = 2**36
"""Both limits are in bytes, unpacked."""
Seen = dict[Path, list[int]]
"""The checksums in each project file, as one piece of work last read or wrote it."""


def save_project(job: Job, path: str | PathLike[str], seen: Seen | None = None) -> list[str]:
    """Write the whole job to `path`. Whatever goes wrong, an earlier file there stays intact.

    A file that has changed since it was `seen` is refused, and `seen` is kept up to date.
    Returns the names of the images that could not be read, and so are saved without pixels.
    """
    path, seen = Path(path), {} if seen is None else seen
    file = path.resolve()
    try:
        with reserving(file):
            if file in seen and file.exists() and _checksums(file) != seen[file]:
                raise ChangedOnDiskError(
                    f"{path} has changed on disk since you opened or saved it, so it was not "
                    "replaced. Save under another name to keep both.",
                    Remedy("To replace it all the same,", "overwrite"),
                )
            packed = _write(job, file)
            seen[file] = _checksums(file)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full" if full else error.strerror or error
        raise IastapleError(
            f"{path} could not be saved: {cause}. Any earlier file of that name is unchanged."
        ) from error
    return [work["image"]["name"] for work in packed["images"] if "problem" in work["image"]]


def _write(job: Job, path: Path) -> dict[str, Any]:
    with replacing(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:

        def put(name: str, array: Array) -> dict[str, str]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
            return {"array": f"{name}.npy"}

        document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        packed = _pack_job(job, put)
        archive.writestr(DOCUMENT, json.dumps(document | packed))
        _check_size(archive, path)
    return packed


def _checksums(path: Path) -> list[int]:
    """Unlike the file's time, these stay the same when a backup or a sync tool touches it."""
    with suppress(BadZipFile), ZipFile(path) as archive:
        return [member.CRC for member in archive.infolist()]
    return []


def open_project(path: str | PathLike[str], seen: Seen | None = None) -> Job:
    """Read a job back, and note the file in `seen`. It needs no other file, and runs no code."""
    path = Path(path)
    with _reading(path) as archive:
        require_memory(_check_size(archive, path) - _stowed_size(archive), f"Opening {path}")
        if seen is not None:
            seen[path.resolve()] = [member.CRC for member in archive.infolist()]
        document = _read_document(archive, path)
        unread = set(archive.namelist())

        def get(name: str) -> Array:
            # Once each, or a small file could fill the memory by naming one array many times.
            unread.remove(name)
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                # The checksum is compared only at the member's end.
                if member.read(1):
                    raise ValueError(f"{name} is longer than its header says")
            return array

        job = _unpack_job(document, get)
        job = _from_version_1(job) if document["version"] == 1 else job
        return _from_version_2(job) if document["version"] <= 2 else job


@contextmanager
def _reading(path: Path) -> Iterator[ZipFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    try:
        with file, ZipFile(file) as archive:
            yield archive
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path} is damaged: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than is free, or is damaged.") from error
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not an iaSTAPLE project ({cause}).") from error


_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, OverflowError),
)


def _check_size(archive: ZipFile, path: Path) -> int:
    members = archive.infolist()
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed in an unknown way")
    total = sum(member.file_size for member in members)
    for what, size, limit in (
        ("its content", total, LARGEST_PROJECT),
        (f"its {DOCUMENT}", archive.getinfo(DOCUMENT).file_size, LARGEST_DOCUMENT),
    ):
        if size > limit:
            raise InputError(
                f"{path} is too large for a project: {what} unpacks to {size / 2**30:.1f} GiB, "
                f"and the limit is {limit / 2**30:g} GiB."
            )
    return total


def _stowed_size(archive: ZipFile) -> int:
    """How many of the bytes will lie in scratch files, while the largest image is unpacked."""
    sizes: Counter[str] = Counter()
    for member in archive.infolist():
        if member.filename.startswith("images/"):
            sizes[member.filename.split("/")[1]] += member.file_size
    if len(sizes) > 1:
        with suppress(OSError):
            free = shutil.disk_usage(scratch_folder()).free
            return min(sizes.total() - max(sizes.values()), free)
    return 0


def _read_document(archive: ZipFile, path: Path) -> dict[str, Any]:
    with archive.open(DOCUMENT) as member:
        document = json.loads(member.read(LARGEST_DOCUMENT))
    if document["format"] != FORMAT:
        raise ValueError("it is in another format")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} was saved by a newer napari-iastaple ({document.get('written_by')}) than "
            f"this one ({__version__}). Upgrade to open it: pip install --upgrade napari-iastaple"
        )
    return document


def _pack_job(job: Job, put: Put) -> dict[str, Any]:
    return {
        "parameters": asdict(job.parameters),
        "excluded_workers": sorted(job.exclusions.workers),
        "excluded_tasks": sorted(job.exclusions.tasks),
        "current": job.current,
        "reading_options": job.reading_options,
        "pixel_size": as_pixel_size(job.spacing),
        "cell_filter": asdict(job.cell_filter),
        "crowd": pack_tasks(job.crowd.tasks, "crowd", put)
        | {"notes": list(map(asdict, job.crowd.notes))},
        "draft": pack_tasks(job.crowd.drafts, "draft", put) if job.crowd.drafts else None,
        "learned": job.learned and pack_model(job.learned, "learned", put),
        "images": [_pack_work(work, f"images/{at}", put) for at, work in enumerate(job.images)],
    }


def _unpack_job(saved: dict[str, Any], get: Get) -> Job:
    """Raises KeyError, TypeError or ValueError if the parts are missing or do not fit together."""
    notes = tuple(unpack_fields(Note, note, get) for note in saved["crowd"]["notes"])
    drafts = unpack_tasks(saved["draft"], get) if saved.get("draft") else ()
    scratch, works, options = Scratch(), [], dict(saved.get("reading_options", {}))
    for each in saved["images"]:
        works.append(work := _unpack_work(each, get))
        if len(saved["images"]) > 1:
            scratch.stow(work.image)
            scratch.stow(work)
    job = Job(
        images=works,
        crowd=Crowd(unpack_tasks(saved["crowd"], get), notes, drafts),
        exclusions=Exclusions(
            frozenset(saved["excluded_workers"]), frozenset(map(tuple, saved["excluded_tasks"]))
        ),
        parameters=unpack_fields(Parameters, saved["parameters"], get),
        current=saved["current"],
        reading_options=options and asdict(ReadingOptions(**options)),
        spacing=as_spacing(saved.get("pixel_size")),
        cell_filter=unpack_fields(CellFilter, saved.get("cell_filter", {}), get),
        learned=unpack_model(saved["learned"], get) if saved.get("learned") else None,
    )
    if job.current not in range(max(len(job.images), 1)):
        raise ValueError("the current image is not among its images")
    return job


def _pack_work(work: ImageWork, place: str, put: Put) -> dict[str, Any]:
    return _pack_state(work, place, put) | {
        "image": _pack_image(work.image, f"{place}/image", put),
        "inner_work": {
            name: _pack_state(each, f"{place}/inner/{at}", put)
            for at, (name, each) in enumerate(work.inner.items())
        },
    }


def _pack_state(work: ImageWork, place: str, put: Put) -> dict[str, Any]:
    apart = "image", "result", "accepted", "classes", "reference_classes", "inner", "links"
    saved = pack_fields(work, place, put, skip=apart)
    if work.reference_classes is not None:
        saved["true_classes"] = pack_fields(work.reference_classes, f"{place}/true_classes", put)
    saved["accepted"] = sorted(map(int, work.accepted))
    saved["classes"] = sorted(work.classes.items())
    saved["links"] = sorted(work.links.items())
    saved["result"] = work.result and _pack_result(work.result, f"{place}/result", put)
    return saved


def _pack_result(result: Result, place: str, put: Put) -> dict[str, Any]:
    inner = enumerate(result.inner.items())
    return {
        **pack_fields(result, place, put, skip=("model", "parameters", "inner")),
        "model": pack_model(result.model, f"{place}/model", put),
        "parameters": asdict(result.parameters),
        "inner": {
            name: _pack_result(each, f"{place}/inner/{at}", put) for at, (name, each) in inner
        },
    }


def _unpack_result(saved: dict[str, Any], get: Get) -> Result:
    return unpack_fields(
        Result,
        saved,
        get,
        model=unpack_model(saved["model"], get),
        parameters=unpack_fields(Parameters, saved["parameters"], get),
        inner={name: _unpack_result(each, get) for name, each in saved.get("inner", {}).items()},
    )


def _pack_image(image: ImageSource, place: str, put: Put) -> dict[str, Any]:
    try:
        pixels = np.asarray(image.load())
    except InputError as error:  # One bad file must not keep the rest of a job from being saved.
        return {"name": image.name, "problem": str(error)}
    stored = put(f"{place}/pixels", pixels)
    return {
        "name": image.name,
        "pixels": stored,
        "pixel_size": as_pixel_size(image.spacing),
        "volume": len(image.shape) == 3,
        "grid": grid_of(image),
        "on_slide": on_slide_of(image),
    }


def _unpack_image(saved: dict[str, Any], get: Get) -> ImageSource:
    if "problem" in saved:
        return UnreadableImage(Path(saved["name"]), saved["problem"])
    spacing, grid = as_spacing(saved.get("pixel_size")), as_grid(saved.get("grid"))
    place = as_on_slide(saved.get("on_slide"))
    return unpack_fields(ArrayImage, saved, get, spacing=spacing, grid=grid, on_slide=place)


def _unpack_work(saved: dict[str, Any], get: Get) -> ImageWork:
    work = _unpack_state(saved, _unpack_image(saved["image"], get), get)
    for name, each in saved.get("inner_work", {}).items():
        work.inner[name] = _unpack_state(each, work.image, get)
    return work


def _unpack_state(saved: dict[str, Any], image: ImageSource, get: Get) -> ImageWork:
    result = _unpack_result(saved["result"], get) if saved["result"] else None
    accepted = set(map(int, saved["accepted"]))
    work = unpack_fields(ImageWork, saved, get, image=image, result=result, accepted=accepted)
    work.classes = {int(cell): str(name) for cell, name in saved.get("classes", ())}
    work.links = {int(cell): int(origin) for cell, origin in saved.get("links", ())}
    maps = [work.cells, work.erased, work.reference, work.region, work.tissue]
    if "true_classes" in saved:
        work.reference_classes = unpack_fields(ClassImage, saved["true_classes"], get)
        maps.append(work.reference_classes.values)
    for part in (result, *result.inner.values()) if result else ():
        maps += [part.probability, part.mask, part.cells, part.coverage, part.classes]
    shapes = {each.shape for each in maps if each is not None}
    if len(shapes | {image.shape} if isinstance(image, ArrayImage) else shapes) > 1:
        raise ValueError(f"the arrays of {image.name} differ in size")
    if result and any(
        each.dtype != np.int32 for each in (result.cells, work.cells) if each is not None
    ):
        raise ValueError(f"the cells of {image.name} are not labels")
    return work


def _from_version_1(job: Job) -> Job:
    """That version held a mask as its traced edges, and excluded a task on every image."""
    # It loads numba, which napari's start-up does without.
    from napari_iastaple.geometry.outlines import as_painted

    tasks = tuple(
        replace(task, outlines=as_painted(task.outlines)) if task.painted else task
        for task in job.crowd.tasks
    )
    excluded = frozenset(
        (work.image.name, worker, task)
        for work in job.images
        for *_, worker, task in job.exclusions.tasks
    )
    return replace(
        job,
        crowd=replace(job.crowd, tasks=tasks),
        exclusions=replace(job.exclusions, tasks=excluded),
    )


def _from_version_2(job: Job) -> Job:
    """That version held a mask as its patches, where it is now held as its instances."""
    from napari_iastaple.geometry.paint import regrouped  # Loads numba.

    tasks, drafts = (tuple(map(regrouped, each)) for each in (job.crowd.tasks, job.crowd.drafts))
    return replace(job, crowd=replace(job.crowd, tasks=tasks, drafts=drafts))
