"""The kinds of image file, told by their content. Each reader is imported on first use."""

import base64
import io
import re
import zlib
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from napari_iastaple.io.images.layout import Layout, PictureFormat

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["Layout", "PictureFormat", "data_url", "picture_format"]

_NIFTI = rb".{344}n\+1\0|.{4}n\+2\0"
_SIGNATURES = {
    "tiff:TIFF": rb"II[*+]\0|MM\0[*+]",
    "bitmap:BITMAP": rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}",
    "medical:NRRD": rb"NRRD000\d",
    "medical:NIFTI": _NIFTI,
    "cellpose:CELLPOSE": rb"\x93NUMPY.{4}\{'descr': '\|O'",
    "npy:NPY": rb"\x93NUMPY.{4}\{'descr': '.[buif]\d', [^(]*\(\d+, \d",
    "microscopes:CZI": rb"ZISRAWFILE",
    "microscopes:ND2": rb"\xda\xce\xbe\x0a",
    "microscopes:LEGACY_ND2": rb"\0\0\0\x0cjP  ",
    "microscopes:LIF": rb"\x70\0\0\0.{4}\x2a.{4}<\0",
}
_START_BYTES = 4096


def picture_format(path: Path) -> PictureFormat | None:
    """The kind of image that a file or folder is, judged by its content."""
    reader = _reader(path)
    return resolve_name(f"{__package__}.{reader}") if reader else None


def _reader(path: Path) -> str | None:
    if path.is_dir():
        marks = ("zarr.json", ".zgroup", ".zarray")
        return "ome_zarr:ZARR" if any((path / mark).exists() for mark in marks) else None
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    with suppress(zlib.error):
        unpacked = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(start, _START_BYTES)
        if re.match(_NIFTI, unpacked, re.DOTALL):
            return "medical:NIFTI"
    fits = (name for name, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL))
    reader = next(fits, None)
    # A legacy ND2 begins as every JPEG 2000 file does.
    return None if reader == "microscopes:LEGACY_ND2" and path.suffix.lower() != ".nd2" else reader


def data_url(picture: "Image", quality: int = 85, **jpeg_options: Any) -> str:
    """A picture as text, for a page or a task that needs no file beside it."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality, **jpeg_options)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
