"""What the axes of a stored array mean, and what a reader of image files provides."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_iastaple.arrays import Array, Shape, Spacing
from napari_iastaple.errors import InputError, LimitError, OptionError, Remedy
from napari_iastaple.io import limits

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
}


def micrometres(length: Any, unit: object) -> float | None:
    """A length as a file states it, or None if it or its unit is missing or unusable."""
    with suppress(TypeError, ValueError):
        size = float(length) * _MICROMETRES.get(str(unit).lower().replace("metre", "meter"), 0)
        return size if 0 < size < inf else None
    return None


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
    affine: tuple[tuple[float, ...], ...] | None = None
    """For NIfTI and NRRD: from a stored (i, j, k, 1) to left, posterior and superior."""
    scene: int | None = None
    """Its place in a file of several images, counted from 0."""

    def calibrated(self, z: float | None, y: float | None, x: float | None) -> "Layout":
        """This layout with a spacing. Pixels that have a width and no height are square."""
        return replace(self, spacing=(y or x, x) if x else None, z_spacing=z)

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
        # A bitmap's colours are no axis of its layout.
        values = np.flip(one_frame.reshape(*sizes, -1), self.flipped)
        return np.moveaxis(values, plane, (0, 1)).reshape(*self.shape, -1)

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
        if layout.orientation_tag == "disputed":
            raise OptionError(
                f"{source} has a tag that turns or mirrors it, which LabelMe and CVAT obey and "
                "Fiji and napari ignore. Save it anew from a program that shows it as it was "
                "annotated.",
                Remedy("If it was annotated as Fiji shows it,", "axes", layout._as_movie()),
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
        flipped = () if self.orientation_tag else self.flipped
        return replace(self, axes=axes, flipped=flipped, orientation_tag=None)

    def _as_movie(self, *unknown: str) -> str:
        """The axes that a user would state, if the first unknown one is time."""
        long = [axis for axis, n in zip(self.axes, self.sizes, strict=True) if n > 1]
        spare = iter(letter for letter in "TCZ" if letter in unknown or letter not in long)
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
