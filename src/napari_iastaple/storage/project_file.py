"""The project file: a ZIP archive of one JSON document and plain NumPy arrays."""

import errno
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
import psutil

from napari_iastaple import __version__
from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd, Exclusions, Note, Outline, Task, Tile
from napari_iastaple.errors import IastapleError, InputError
from napari_iastaple.fusion.models import restore_model
from napari_iastaple.io.atomic import replacing
from napari_iastaple.io.images import UnreadableImage
from napari_iastaple.job import ArrayImage, ImageSource, ImageWork, Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Result
from napari_iastaple.storage.values import Get, Put, pack, pack_fields, unpack, unpack_fields

SUFFIX = ".iastaple"
FORMAT = "napari-iastaple project"
VERSION = 1
DOCUMENT = "project.json"
LARGEST_DOCUMENT = 2**29
LARGEST_PROJECT = 2**36
"""Both limits are in bytes, unpacked."""


def snapshot(job: Job) -> Job:
    """A copy of the job that another thread can save while the user goes on editing."""
    job = job.copy()
    if job.images and (cells := job.images[job.current].cells) is not None:
        job.images[job.current].cells = cells.copy()
    return job


def save_project(job: Job, path: str | PathLike[str]) -> list[str]:
    """Write the whole job to `path`. Whatever goes wrong, an earlier file there stays intact.

    Returns the names of the images that could not be read, and so are saved without pixels.
    """
    path = Path(path)
    try:
        with (
            replacing(path) as draft,
            ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):

            def put(name: str, array: Array) -> None:
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

            document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
            packed = pack_job(job, put)
            archive.writestr(DOCUMENT, json.dumps(document | packed))
            _check_size(archive, path)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full" if full else error.strerror or error
        raise IastapleError(
            f"{path} could not be saved: {cause}. Any earlier file of that name is unchanged."
        ) from error
    return [work["image"]["name"] for work in packed["images"] if "problem" in work["image"]]


def open_project(path: str | PathLike[str]) -> Job:
    """Read a job back. The file needs no other beside it, and runs no code."""
    path = Path(path)
    with _reading(path) as archive:
        size = _check_size(archive, path)
        memory = psutil.virtual_memory().total
        if size > memory:
            raise InputError(
                f"{path} unpacks to {size / 2**30:.1f} GiB, and this computer has "
                f"{memory / 2**30:.1f} GiB of memory."
            )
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

        return unpack_job(document, get)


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
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not an iaSTAPLE project ({cause}).") from error


_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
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


def pack_job(job: Job, put: Put) -> dict[str, Any]:
    return {
        "parameters": asdict(job.parameters),
        "excluded_workers": sorted(job.exclusions.workers),
        "excluded_tasks": sorted(job.exclusions.tasks),
        "current": job.current,
        "crowd": _pack_crowd(job.crowd, put),
        "images": [_pack_work(work, f"images/{at}", put) for at, work in enumerate(job.images)],
    }


def unpack_job(saved: dict[str, Any], get: Get) -> Job:
    """Raises KeyError, TypeError or ValueError if the parts are missing or do not fit together."""
    job = Job(
        images=[_unpack_work(work, get) for work in saved["images"]],
        crowd=_unpack_crowd(saved["crowd"], get),
        exclusions=Exclusions(
            frozenset(saved["excluded_workers"]), frozenset(map(tuple, saved["excluded_tasks"]))
        ),
        parameters=unpack_fields(Parameters, saved["parameters"], get),
        current=saved["current"],
    )
    if job.current not in range(max(len(job.images), 1)):
        raise ValueError("the current image is not among its images")
    return job


def _pack_work(work: ImageWork, place: str, put: Put) -> dict[str, Any]:
    saved = pack_fields(work, place, put, skip=("image", "result", "accepted"))
    saved["image"] = _pack_image(work.image, f"{place}/image", put)
    saved["accepted"] = sorted(map(int, work.accepted))
    saved["result"] = None
    if result := work.result:
        saved["result"] = {
            **pack_fields(result, f"{place}/result", put, skip=("model", "parameters", "reusable")),
            "model": pack_fields(result.model, f"{place}/result/model", put),
            "parameters": asdict(result.parameters),
        }
    return saved


def _pack_image(image: ImageSource, place: str, put: Put) -> dict[str, Any]:
    try:
        pixels = np.asarray(image.load())
    except InputError as error:  # One bad file must not keep the rest of a job from being saved.
        return {"name": image.name, "problem": str(error)}
    return pack_fields(ArrayImage(image.name, pixels, image.pixel_size), place, put)


def _unpack_image(saved: dict[str, Any], get: Get) -> ImageSource:
    if "problem" in saved:
        return UnreadableImage(Path(saved["name"]), saved["problem"])
    return unpack_fields(ArrayImage, saved, get)


def _unpack_work(saved: dict[str, Any], get: Get) -> ImageWork:
    image = _unpack_image(saved["image"], get)
    result = None
    if fusion := saved["result"]:
        model = restore_model({name: unpack(each, get) for name, each in fusion["model"].items()})
        parameters = unpack_fields(Parameters, fusion["parameters"], get)
        result = unpack_fields(Result, fusion, get, model=model, parameters=parameters)
    accepted = set(map(int, saved["accepted"]))
    work = unpack_fields(ImageWork, saved, get, image=image, result=result, accepted=accepted)
    maps = [work.cells, work.erased, work.reference, work.region, work.tissue]
    if result:
        maps += [result.probability, result.mask, result.cells, result.coverage]
    shapes = {each.shape for each in maps if each is not None}
    if len(shapes | {image.shape} if isinstance(image, ArrayImage) else shapes) > 1:
        raise ValueError(f"the arrays of {image.name} differ in size")
    if result and any(
        each.dtype != np.int32 for each in (result.cells, work.cells) if each is not None
    ):
        raise ValueError(f"the cells of {image.name} are not labels")
    return work


def _pack_crowd(crowd: Crowd, put: Put) -> dict[str, Any]:
    outlines = [outline for task in crowd.tasks for outline in task.outlines]
    rings = [ring for outline in outlines for ring in (outline.points, *outline.holes)]
    arrays = {
        "points": np.concatenate(rings) if rings else np.empty((0, 2)),
        "ring_sizes": np.array([len(ring) for ring in rings], np.int64),
        "hole_counts": np.array([len(outline.holes) for outline in outlines], np.int64),
    }
    tasks = [
        {
            **pack_fields(task, "crowd", put, skip=("outlines", "tile")),
            "outlines": len(task.outlines),
            "tile": task.tile and pack_fields(task.tile, "crowd", put),
        }
        for task in crowd.tasks
    ]
    return {
        **{name: pack(array, f"crowd/{name}", put) for name, array in arrays.items()},
        "tasks": tasks,
        "notes": [asdict(note) for note in crowd.notes],
    }


def _unpack_crowd(saved: dict[str, Any], get: Get) -> Crowd:
    points, sizes, holes = (
        unpack(saved[name], get) for name in ("points", "ring_sizes", "hole_counts")
    )
    counted = sum(task["outlines"] for task in saved["tasks"]), (holes + 1).sum(), sizes.sum()
    if counted != (len(holes), len(sizes), len(points)):
        raise ValueError("the outlines do not match their vertices")
    ends = np.cumsum(sizes).tolist()
    rings: Iterator[Array] = (
        points[end - size : end] for size, end in zip(sizes.tolist(), ends, strict=True)
    )
    outlines = (Outline(next(rings), tuple(islice(rings, count))) for count in holes.tolist())
    tasks = tuple(
        unpack_fields(
            Task,
            task,
            get,
            outlines=tuple(islice(outlines, task["outlines"])),
            tile=task["tile"] and unpack_fields(Tile, task["tile"], get),
        )
        for task in saved["tasks"]
    )
    return Crowd(tasks, tuple(unpack_fields(Note, note, get) for note in saved["notes"]))
