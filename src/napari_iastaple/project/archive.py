"""The project file: a ZIP archive of one JSON document and plain NumPy arrays."""

import errno
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
import psutil

from napari_iastaple import __version__
from napari_iastaple.formats.atomic import replacing
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.errors import IastapleError, InputError
from napari_iastaple.model.job import Job
from napari_iastaple.project.layout import pack_job, unpack_job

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
