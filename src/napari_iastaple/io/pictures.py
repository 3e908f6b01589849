"""The kinds of image file, and what their axes mean: TIFF, PNG, JPEG, BMP and OME-Zarr."""

import base64
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile

from napari_iastaple.arrays import Array, Shape, Spacing
from napari_iastaple.errors import InputError, LimitError, OptionError, Remedy
from napari_iastaple.io import limits

if TYPE_CHECKING:
    from PIL.Image import Image


MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
}

# Programs fill in a printing resolution, such as 72 or 600 dpi, when they know no pixel size.
_COARSEST_MICROSCOPE_PIXEL = 20.0
_RESOLUTION_UNITS = {2: 25_400.0, 3: 1e4, 4: 1e3, 5: 1.0}

_AXIS_TYPES = {"time": "T", "channel": "C"}


@dataclass(frozen=True)
class Layout:
    """The axes of a stored array: Y, X, T for time, C or S for channels, Z, or any other letter."""

    axes: str
    sizes: tuple[int, ...]
    spacing: Spacing | None = None

    def size(self, letters: str) -> int:
        return prod(n for axis, n in zip(self.axes, self.sizes, strict=True) if axis in letters)

    @property
    def shape(self) -> Shape:
        return self.size("Y"), self.size("X")

    @property
    def frames(self) -> int:
        return self.size("T")

    def frame_index(self, frame: int) -> tuple[slice, ...]:
        return tuple(slice(frame, frame + 1) if axis == "T" else slice(None) for axis in self.axes)

    def arrange(self, one_frame: Array) -> Array:
        """The stored values of one frame as (height, width, channels)."""
        sizes = [1 if axis == "T" else n for axis, n in zip(self.axes, self.sizes, strict=True)]
        plane = self.axes.index("Y"), self.axes.index("X")
        return np.moveaxis(one_frame.reshape(sizes), plane, (0, 1)).reshape(*self.shape, -1)

    def checked(self, source: object, stated: str | None) -> "Layout":
        """This layout, or the one that the user `stated`, if it is a 2D image or a movie."""
        layout = self if stated is None else self._renamed(source, stated.upper())
        if layout.size("Z") > 1:
            raise OptionError(
                f"{source} is a 3D volume of {layout.size('Z')} slices, and only 2D images and "
                "movies can be fused. Save one slice or a projection.",
                Remedy("If the slices are really time points,", "axes", layout._as_movie("Z")),
            )
        unknown = [axis for axis in layout.axes if axis not in "YXTCS" and layout.size(axis) > 1]
        if unknown or any(layout.axes.count(axis) != 1 for axis in "YX"):
            sizes = " x ".join(str(n) for n in layout.sizes if n > 1)
            raise OptionError(
                f"The axes of {source} are ambiguous: it holds {sizes} values and does not say "
                "which axis is time (T), channel (C) or depth. Fiji can record that (Image > "
                "Properties).",
                Remedy("For a movie,", "axes", layout._as_movie(*unknown)),
            )
        limits.check_pixels(*layout.shape, source)
        if layout.size("CS") > limits.CHANNELS:
            raise LimitError(
                f"{source} has {layout.size('CS')} channels, and the limit is {limits.CHANNELS}."
            )
        return layout

    def _renamed(self, source: object, stated: str) -> "Layout":
        long = [n for n in self.sizes if n > 1]
        if len(stated) != len(long) or len(set(stated) & set("TCZYX")) != len(stated):
            raise InputError(
                f"The axes {stated} do not fit {source}, which holds "
                f"{' x '.join(map(str, long))} values. Give one of T, C, Y and X for each number."
            )
        letters = iter(stated)
        axes = "".join(next(letters) if n > 1 else "Q" for n in self.sizes)
        return Layout(axes, self.sizes, self.spacing)

    def _as_movie(self, *unknown: str) -> str:
        """The axes that a user would state, if the first unknown one is time."""
        long = [axis for axis, n in zip(self.axes, self.sizes, strict=True) if n > 1]
        spare = iter(letter for letter in "TCZ" if letter in unknown or letter not in long)
        example = "".join(next(spare, "Z") if axis in unknown else axis for axis in long)
        return example.replace("S", "C")


def _tiff_layout(path: Path) -> Layout:
    with tifffile.TiffFile(path) as file:
        series, first = file.series[0], file.pages.first
        axes, sizes = series.axes, series.shape
        if _is_one_page_of_many(file):
            axes, sizes = first.axes, first.shape
        elif len(file.series) > 1 and file.series[1].shape == sizes:
            axes, sizes = f"Q{axes}", (len(file.series), *sizes)
        elif series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0]:
            # tifffile stores any three or four planes as colours unless it is told their axes.
            axes = {"SYX": "QYX"}.get(axes, axes)
            if len(sizes) == 3 and sizes[2] <= 4 < min(sizes[:2]):
                axes = "YXS"
        return Layout(axes, tuple(sizes), (size, size) if (size := _pixel_size(file)) else None)


def _tiff_frame(path: Path, layout: Layout, frame: int) -> Array:
    with tifffile.TiffFile(path) as file:
        series, first = file.series[0], file.pages.first
        if _is_one_page_of_many(file):
            return layout.arrange(first.asarray())
        index = layout.frame_index(frame)
        if series.size != prod(layout.sizes):
            # Each plane was saved as a series of its own.
            chosen = np.arange(layout.sizes[0])[index[0]]
            values = np.stack([file.series[each].asarray() for each in chosen])
            values = values[(slice(None), *index[1:])]
        elif layout.frames == 1:
            values = series.asarray()
        elif series.dataoffset is not None:
            stored = np.dtype(series.dtype).newbyteorder(file.byteorder)
            values = np.array(np.memmap(path, stored, "r", series.dataoffset, layout.sizes)[index])
        else:
            values = _read_pages(file, layout.sizes, index)
        return layout.arrange(values)


def _tiff_has_alpha(path: Path) -> bool:
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        return first.photometric == tifffile.PHOTOMETRIC.RGB and tuple(first.extrasamples) in (
            (tifffile.EXTRASAMPLE.ASSOCALPHA,),
            (tifffile.EXTRASAMPLE.UNASSALPHA,),
        )


def _read_pages(file: tifffile.TiffFile, sizes: tuple[int, ...], index: tuple[slice, ...]) -> Array:
    """Decode only the pages that `index` touches."""
    page_size = file.series[0].keyframe.size
    split = next(i for i in range(len(sizes)) if prod(sizes[i:]) == page_size)
    pages = np.arange(prod(sizes[:split])).reshape(sizes[:split])[index[:split]]
    values = file.asarray(key=np.ravel(pages).tolist(), series=0)
    return values.reshape(-1, *sizes[split:])[(slice(None), *index[split:])]


def _is_one_page_of_many(file: tifffile.TiffFile) -> bool:
    """Whether this is a single frame that was saved with the header of its whole stack."""
    series, first = file.series[0], file.pages.first
    if series.size == first.size or file.pages.is_multipage:
        return False
    if file.is_ome:
        return sum(page is not None for page in series.pages) == 1
    # ImageJ's largest stacks also have one page, but the other planes follow it.
    return not first.is_contiguous or file.filehandle.size < series.nbytes


def _pixel_size(file: tifffile.TiffFile) -> float | None:
    if stated := re.search(r'PhysicalSizeX="([\d.eE+-]+)"', file.ome_metadata or ""):
        unit = re.search(r'PhysicalSizeXUnit="([^"]+)"', file.ome_metadata or "")
        return float(stated[1]) * MICROMETRES.get(unit[1].lower() if unit else "um", 0) or None
    first = file.pages.first
    per_unit = first.resolution[0]
    if not per_unit > 0:
        return None
    imagej_unit = str((file.imagej_metadata or {}).get("unit", "")).lower()
    if imagej_unit in MICROMETRES:
        return MICROMETRES[imagej_unit] / per_unit
    size = _RESOLUTION_UNITS.get(first.resolutionunit, 0) / per_unit
    return size if 0 < size < _COARSEST_MICROSCOPE_PIXEL else None


def _open_bitmap(path: Path) -> "Image":
    import PIL.Image

    return PIL.Image.open(path, formats=("PNG", "JPEG", "BMP"))


def _bitmap_layout(path: Path) -> Layout:
    with _open_bitmap(path) as image:
        return Layout("YX", (image.height, image.width))


def _bitmap_frame(path: Path, layout: Layout, frame: int) -> Array:
    with _open_bitmap(path) as image:
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            # Pillow would cut 16-bit colours to 8 bits.
            from imagecodecs import png_decode

            return png_decode(path.read_bytes())[..., : len(image.mode)]
        plain = image.convert("RGB") if image.mode in ("P", "CMYK") else image
        return np.atleast_3d(np.array(plain))


def _bitmap_has_alpha(path: Path) -> bool:
    with _open_bitmap(path) as image:
        return image.mode in ("LA", "RGBA")


def _palette_indices(path: Path) -> Array | None:
    """The indices of a palette image, with its transparent or black entry as 0."""
    with _open_bitmap(path) as image:
        if image.mode != "P":
            return None
        indices = np.array(image)
        colours = np.asarray(image.convert("RGBA"))
    blank = colours[..., 3] == 0
    if not blank.any():
        blank = ~colours[..., :3].any(axis=-1)
    if blank.any() and not blank[indices == 0].any():
        return np.where(blank, 0, indices.astype(np.int32) + 1)
    return indices


def _zarr_layout(path: Path) -> Layout:
    array, multiscale = _open_zarr(path)
    if multiscale is None:
        return Layout("YX".rjust(array.ndim, "Q"), array.shape)
    # Versions before 0.3 have five fixed axes, and 0.3 has bare names.
    axes = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    letters = "".join(_letter(axis) for axis in axes)
    if len(letters) != array.ndim:
        raise InputError(f"{path} names {len(letters)} axes, but its array has {array.ndim}.")
    x = letters.find("X")
    pixel_size = MICROMETRES.get(axes[x].get("unit", ""), 0.0)
    for level in (multiscale, multiscale["datasets"][0]):
        for step in level.get("coordinateTransformations", ()):
            pixel_size *= step["scale"][x] if "scale" in step else 1
    return Layout(letters, array.shape, (pixel_size,) * 2 if pixel_size else None)


def _zarr_frame(path: Path, layout: Layout, frame: int) -> Array:
    return layout.arrange(_open_zarr(path)[0][layout.frame_index(frame)])


def _letter(axis: dict[str, Any]) -> str:
    name = axis["name"].upper()
    return _AXIS_TYPES.get(axis.get("type", ""), name if name in tuple("TCZYX") else "Q")


def _open_zarr(path: Path) -> tuple[Any, dict[str, Any] | None]:
    """The full-size array and its description, which a bare Zarr array lacks."""
    import zarr

    node: Any = zarr.open(store=zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return node, None
    if "bioformats2raw.layout" in node.attrs.get("ome", node.attrs) and "1" not in node:
        node = node["0"]
    multiscales = node.attrs.get("ome", node.attrs).get("multiscales")
    if not multiscales:
        raise InputError(
            f"{path} is not one OME-Zarr image. For a plate or a collection, give the folder of "
            "one image inside it."
        )
    return node[multiscales[0]["datasets"][0]["path"]], multiscales[0]


@dataclass(frozen=True)
class PictureFormat:
    """How to read one kind of image file. Its library is imported on first use."""

    signatures: tuple[bytes, ...]
    """How such a file can begin."""
    layout: Callable[[Path], Layout]
    frame: Callable[[Path, Layout, int], Array]
    """One frame as (height, width, channels)."""
    has_alpha: Callable[[Path], bool] = lambda path: False
    palette_indices: Callable[[Path], Array | None] = lambda path: None


_TIFF = PictureFormat(
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _tiff_layout, _tiff_frame, _tiff_has_alpha
)
_BITMAP = PictureFormat(
    (b"\x89PNG", b"\xff\xd8\xff"),
    _bitmap_layout,
    _bitmap_frame,
    _bitmap_has_alpha,
    _palette_indices,
)
_ZARR = PictureFormat((), _zarr_layout, _zarr_frame)


def picture_format(path: Path) -> PictureFormat | None:
    """The kind of image that a file or folder is, judged by its content."""
    if path.is_dir():
        marks = ("zarr.json", ".zgroup", ".zarray")
        return _ZARR if any((path / mark).exists() for mark in marks) else None
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith(b"BM") and start.endswith(bytes(4)):
        return _BITMAP
    return next((kind for kind in (_TIFF, _BITMAP) if start.startswith(kind.signatures)), None)


def data_url(picture: "Image", quality: int = 85, **jpeg_options: Any) -> str:
    """A picture as text, for a page or a task that needs no file beside it."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality, optimize=True, **jpeg_options)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
