"""What the axes of a stored image mean."""

from dataclasses import dataclass
from math import prod

import numpy as np

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.errors import InputError, OptionError, Remedy
from napari_iastaple.io import limits

MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
}


@dataclass(frozen=True)
class Layout:
    """The axes of a stored array: Y, X, T for time, C or S for channels, Z, or any other letter."""

    axes: str
    sizes: tuple[int, ...]
    pixel_size: float | None = None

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
            raise InputError(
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
        return Layout(axes, self.sizes, self.pixel_size)

    def _as_movie(self, *unknown: str) -> str:
        """The axes that a user would state, if the first unknown one is time."""
        long = [axis for axis, n in zip(self.axes, self.sizes, strict=True) if n > 1]
        spare = iter(letter for letter in "TCZ" if letter in unknown or letter not in long)
        example = "".join(next(spare, "Z") if axis in unknown else axis for axis in long)
        return example.replace("S", "C")
