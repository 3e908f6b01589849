"""What the axes of a stored array mean, and what a reader of image files provides."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from napari_iastaple.errors import InputError, LimitError, OptionError, Remedy, mid_sentence
from napari_iastaple.io import limits
from napari_iastaple.model.arrays import Array, Shape, Spacing
from napari_iastaple.model.grid import Grid

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
}
_NEEDS_TILES = (
    "A larger image is read only where it is annotated, and must be a tiled TIFF or an OME-Zarr "
    "with one slice and one frame. QuPath can export it as either."
)
_READ_WHOLE = (
    "Masks and arrays are read whole. Give a slide as its own file, with outlines or with a mask "
    "for each tile in a tiles.csv."
)


def micrometres(length: Any, unit: object) -> float | None:
    """A length as a file states it, or None if it or its unit is missing or unusable."""
    with suppress(TypeError, ValueError):
        size = float(length) * _MICROMETRES.get(str(unit).lower().replace("metre", "meter"), 0)
        return size if 0 < size < inf else None
    return None


def unit_name(length: float | None) -> str | None:
    """The short name of the unit that is so many micrometres long."""
    return next((name for name, size in _MICROMETRES.items() if size == length), None)


class Segment(NamedTuple):
    """A label that its file names. Segments that overlap lie in different layers."""

    layer: int
    value: int
    name: str


@dataclass(frozen=True)
class Layout:
    """The axes of a stored array: Y, X, T for time, C or S for channels, Z, or any other letter."""

    axes: str
    sizes: tuple[int, ...]
    spacing: Spacing | None = None
    """The height and width of a pixel."""
    z_spacing: float | None = None
    """The distance between slices, in micrometres."""
    flipped: tuple[int, ...] = ()
    """The positions of the axes that are shown in reverse."""
    orientation_tag: Literal["obeyed", "disputed"] | None = None
    """The file has a tag that turns or mirrors it. Programs differ on whether a TIFF's counts."""
    grid: Grid | None = None
    """For NIfTI and NRRD."""
    other_grid: Grid | None = None
    """A NIfTI header can state two, and tools differ on which they give to a mask."""
    offset: tuple[int, ...] = ()
    """The (z, y, x) at which Slicer cropped it from its image."""
    segments: tuple[Segment, ...] = ()
    scene: int | None = None
    """Its place in a file of several images, counted from 0."""
    overruled: str | None = None
    """The axes that its file gave, if the user stated others."""
    tiled: bool = False
    """A part of it can be read without the rest."""
    companion: bool = False
    """Its file calls it a slide's label, overview or thumbnail."""
    joined: bool = False
    """Its file's series, or the tiles of its scan, lie along one of its axes."""

    def calibrated(self, z: float | None, y: float | None, x: float | None) -> "Layout":
        """This layout with a spacing. Pixels that have a width and no height are square."""
        return replace(self, spacing=(y or x, x) if x else None, z_spacing=z)

    def size(self, letters: str) -> int:
        return prod(n for axis, n in zip(self.axes, self.sizes, strict=True) if axis in letters)

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(self.size, "ZYX" if self.size("Z") > 1 else "YX"))

    @property
    def pixel_size(self) -> Spacing | None:
        """The spacing along each axis of `shape`, if all are known."""
        if self.spacing is None or len(self.spacing) == len(self.shape):
            return self.spacing
        return (self.z_spacing, *self.spacing) if self.z_spacing else None

    @property
    def frames(self) -> int:
        return self.size("T")

    @property
    def is_slide(self) -> bool:
        """Whether it is one plane that is too large to read whole, and can be read in parts."""
        return self.tiled and self.size("TZ") == 1 and self.size("YX") > limits.PIXELS

    def frame_index(self, frame: int) -> tuple[slice, ...]:
        return tuple(slice(frame, frame + 1) if axis == "T" else slice(None) for axis in self.axes)

    def arrange(self, one_frame: Array) -> Array:
        """The stored values of one frame as an array of `shape`, and then channels."""
        sizes = [1 if axis == "T" else n for axis, n in zip(self.axes, self.sizes, strict=True)]
        space = [self._place(axis) for axis in "ZYX"[-len(self.shape) :]]
        # A bitmap's colours are no axis of its layout.
        values = np.flip(one_frame.reshape(*sizes, -1), self.flipped)
        return np.moveaxis(values, space, range(len(space))).reshape(*self.shape, -1)

    def checked(self, source: object, stated: str | None, *, slides: bool = False) -> "Layout":
        """This layout, or the one that the user `stated`, if all its axes are known.

        With `slides`, it may be one of those.
        """
        layout = self if stated is None else self._renamed(source, stated.upper())
        unknown = [axis for axis in layout.axes if axis not in "ZYXTCS" and layout.size(axis) > 1]
        if unknown or any(layout.axes.count(axis) != 1 for axis in "YX"):
            sizes = " x ".join(str(n) for n in layout.sizes if n > 1)
            leads: dict[str, str] = {}
            for kind, spare in (("a movie", "TCZ"), ("a volume", "ZCT"), ("channels", "CTZ")):
                leads.setdefault(layout._example(spare, *unknown), f"For {kind},")
            raise OptionError(
                f"The axes of {mid_sentence(source)} are ambiguous: it holds {sizes} values and "
                "does not say which axis is time (T), channel (C) or depth (Z). Fiji can record "
                "that (Image > Properties).",
                *(Remedy(lead, "axes", axes) for axes, lead in leads.items()),
            )
        if layout.orientation_tag == "disputed":
            raise OptionError(
                f"{source} has a tag that turns or mirrors it, which LabelMe and CVAT obey and "
                "Fiji and napari ignore. Save it anew from a program that shows it as it was "
                "annotated.",
                Remedy("If it was annotated as Fiji shows it,", "axes", layout._example("")),
            )
        if not (slides and layout.is_slide):
            advice = _NEEDS_TILES if slides else _READ_WHOLE
            limits.check_pixels(
                layout.size("Y"), layout.size("X"), source, layout.size("Z"), advice
            )
        if layout.size("CS") > limits.CHANNELS:
            raise LimitError(
                f"{source} has {layout.size('CS')} channels, and the limit is {limits.CHANNELS}."
            )
        return layout

    def takes(self, stated: str) -> bool:
        """Whether there is a letter for each axis. Those of length 1 need none."""
        return len(stated) in (len(self._long_axes), len(self.sizes))

    def _renamed(self, source: object, stated: str) -> "Layout":
        long = [n for n in self.sizes if n > 1]
        if len(stated) == len(self.sizes):
            stated = "".join(axis for axis, n in zip(stated, self.sizes, strict=True) if n > 1)
        if len(stated) != len(long) or len(set(stated) & set("TCZYX")) != len(stated):
            raise InputError(
                f"The axes {stated} do not fit {mid_sentence(source)}, which holds "
                f"{' x '.join(map(str, long))} values. Give one of T, C, Z, Y and X for each."
            )
        if self.grid and sorted(stated) == sorted(self._long_axes):
            # The header's directions say which axis is which, and its masks go by them too.
            return self
        letters = iter(stated)
        axes = "".join(next(letters) if n > 1 else "Q" for n in self.sizes)
        flipped = () if self.orientation_tag else self.flipped
        return replace(
            self, axes=axes, flipped=flipped, orientation_tag=None, grid=None, overruled=self.axes
        )

    def stacked_along(self, letter: str | None) -> "Layout":
        """The layout of a mask for volumes ("Z") or for a movie ("T"), whatever its file says."""
        extra = [axis for axis in self._long_axes if axis not in "YXS"]
        if letter == "Z" and len(extra) == 2 and set(extra).isdisjoint("TZC"):
            return self._renamed("", "TZYX") if self._long_axes[2:] == "YX" else self
        if letter is None or len(extra) != 1 or extra == [letter] or (letter, *extra) == ("T", "C"):
            return self
        pairs = zip(self.axes, self.sizes, strict=True)
        axes = "".join(letter if n > 1 and axis in extra else axis for axis, n in pairs)
        return replace(self, axes=axes, grid=None)

    def _place(self, letter: str) -> int:
        return max(range(len(self.axes)), key=lambda at: (self.axes[at] == letter, self.sizes[at]))

    @property
    def _long_axes(self) -> str:
        return "".join(axis for axis, n in zip(self.axes, self.sizes, strict=True) if n > 1)

    def _example(self, guesses: str, *unknown: str) -> str:
        """The axes that a user would state, if the unknown ones are the first free `guesses`."""
        long = self._long_axes
        spare = iter(letter for letter in guesses if letter not in long)
        example = "".join(next(spare, "Z") if axis in unknown else axis for axis in long)
        return example.replace("S", "C")


@dataclass(frozen=True)
class PictureFormat:
    """How to read one kind of image file."""

    layouts: Callable[[Path], list[Layout]]
    """One for each scene, from the header alone."""
    values: Callable[[Path, Layout, int], Array]
    """The stored values of one frame, in their stored order."""
    has_alpha: Callable[[Path], bool] = lambda path: False
    palette_indices: Callable[[Path], Array | None] = lambda path: None
    levels: Callable[[Path, Layout], list[Any]] = lambda path, layout: []
    """If it is `tiled`: arrays that are read where they are indexed, from the full size down."""
    joined_layouts: Callable[[Path], list[Layout]] | None = None
    """In place of `layouts`, for results from before each series and tile was an image."""
