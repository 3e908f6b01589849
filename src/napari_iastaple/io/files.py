"""Finding annotation files and opening them. Archives are read in memory, never unpacked."""

import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.documents import decode, read_bytes
from napari_iastaple.io.images import picture_kind
from napari_iastaple.io.names import natural_order
from napari_iastaple.io.recognition import IMAGEJ, MASK, Format, explain_unknown, identify

_ROI, _ZIP, _GZIP, _OLD_EXCEL = b"Iout", b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_ARCHIVED = re.compile(r"annotations\.xml|instances\w*\.json|.*\.(coco\.json|geojson)|result\.json")
_GLIMPSE_BYTES = 1 << 17


class UnknownFormatError(InputError):
    """The file is nobody's annotation, so a folder that holds it can still be read."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} is not an annotation file: {self.cause}."


def files_in(folder: Path) -> list[Path]:
    """All but hidden files, in natural order. An OME-Zarr counts as a file."""
    found: list[Path] = []
    for visited, (root, folders, names) in enumerate(os.walk(folder)):
        here = Path(root)
        if len(here.parts) - len(folder.parts) > limits.FOLDER_DEPTH:
            raise InputError(
                f"{folder} has subfolders deeper than the limit of {limits.FOLDER_DEPTH} levels."
            )
        if here != folder and {"run.json", "workers.csv"} <= set(names):
            # The masks in our own results are no worker's.
            folders.clear()
            continue
        stores = [name for name in folders if picture_kind(here / name)]
        folders[:] = [name for name in folders if not _is_hidden(name) and name not in stores]
        found += [here / name for name in (*names, *stores) if not _is_hidden(name)]
        limits.check_file_count(len(found) + visited, folder)
    return sorted(found, key=lambda path: [natural_order(part) for part in path.parts])


def open_annotations(path: Path, *, glimpse: bool = False) -> Iterator[tuple[Format, Any]]:
    """Each document in a file, with what its reader takes. A `glimpse` gives just the format."""
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if picture_kind(path):
        yield MASK, path
        return
    with path.open("rb") as file:
        start = file.read(_GLIMPSE_BYTES)
    try:
        if start.startswith(_ZIP):
            yield from _open_archive(path, glimpse)
        elif start.startswith(_GZIP):
            with gzip.open(path) as packed:
                content = packed.read(_GLIMPSE_BYTES if glimpse else limits.FILE_BYTES + 1)
            limits.check_bytes(len(content), f"{path}, unpacked,")
            yield _open_text(content, path)
        elif start.startswith(_ROI):
            yield IMAGEJ, [(path.name, start if glimpse else read_bytes(path))]
        elif start.startswith(_OLD_EXCEL):
            raise _workbook(path)
        else:
            yield _open_text(_whole_characters(start) if glimpse else read_bytes(path), path)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is a damaged or locked archive: {error}") from error


def _open_archive(path: Path, glimpse: bool) -> Iterator[tuple[Format, Any]]:
    limits.check_bytes(path.stat().st_size, path)
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limits.check_file_count(len(members), path)
        named = [(Path(member.filename).name, member) for member in members]
        rois = [(n, m) for n, m in named if n.lower().endswith(".roi") and not _is_hidden(n)]
        texts = [m for name, m in named if _ARCHIVED.fullmatch(name) and not _is_hidden(name)]
        unpacked = sum(member.file_size for member in (*texts, *(m for _, m in rois)))
        limits.check_bytes(unpacked, f"{path}, unpacked,")
        if any(member.filename.startswith("xl/") for member in members):
            raise _workbook(path)
        if not rois and not texts:
            cause = "it holds no ImageJ ROIs and no CVAT, COCO or QuPath export; unzip it first"
            raise UnknownFormatError(path, cause)

        def unpack(member: zipfile.ZipInfo) -> bytes:
            # Reading stops at the stated size, whatever the member really holds.
            with archive.open(member) as file:
                return file.read(_GLIMPSE_BYTES if glimpse else member.file_size + 1)

        if rois:
            yield IMAGEJ, [] if glimpse else [(name, unpack(member)) for name, member in rois]
        for member in texts:
            yield _open_text(unpack(member), path)


def _open_text(content: bytes, path: Path) -> tuple[Format, Any]:
    try:
        text = decode(content, path)
    except InputError:
        raise UnknownFormatError(path, "it is neither text nor an image") from None
    if found := identify(text, str(path)):
        return found
    if re.match(rf"(\s*(\[|\{{\s*\"[^\"]{{0,99}}\"\s*:)){{{limits.NESTING + 1}}}", text):
        raise limits.too_deep(path)
    raise UnknownFormatError(path, explain_unknown(text, str(path)))


def _whole_characters(start: bytes) -> bytes:
    """A glimpse may end in the middle of a UTF-8 character."""
    return start.rstrip(bytes(range(128, 256)))


def _workbook(path: Path) -> UnknownFormatError:
    return UnknownFormatError(path, "it is a workbook; save the sheet as CSV")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
