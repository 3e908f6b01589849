"""Where the pixels of a file lie in the world, and whether two files agree on that."""

from typing import Any, Literal, NamedTuple

import numpy as np

from napari_iastaple.errors import InputError, mid_sentence
from napari_iastaple.model.arrays import Array, Shape, Spacing

_SPACING_SHARE = 0.01
_RADIANS = 0.002
_ORIGIN_PIXELS = 0.1
"""Headers round their numbers, so files of one grid may differ by these amounts."""


class Grid(NamedTuple):
    """What a header says. It holds plain values only, so JSON can store it."""

    affine: tuple[tuple[float, ...], ...]
    """From a stored (i, j, k, 1) to left, posterior and superior."""
    axes: str
    """The shown axis, X, Y or Z, along which each of i, j and k runs."""
    flipped: str = ""
    """The axes that are shown in reverse."""
    micrometres: float | None = 1.0
    """The affine's unit, if the file names one."""
    oriented: bool = False
    """The file states an origin and directions, and not just a spacing."""
    format: Literal["nifti", "nrrd", ""] = ""

    @classmethod
    def of_spacing(cls, spacing: Spacing) -> "Grid":
        return cls(rows_of(np.diag([*spacing[::-1], 1.0])), "XYZ")

    @property
    def turned(self) -> bool:
        """Whether the pixels are shown in another order than they are stored in."""
        return bool(self.flipped) or not "XYZ".startswith(self.axes)

    def as_stored(self, shown: Array) -> Array:
        """An array in the file's own order, indexed (i, j, k)."""
        letters = "ZYX"[-len(self.axes) :]
        shown = shown.reshape((1, *shown.shape)[-len(letters) :])
        unflipped = np.flip(shown, tuple(map(letters.index, self.flipped)))
        return unflipped.transpose([letters.index(axis) for axis in self.axes])

    def placed(self, shape: Shape, unit: float) -> tuple[Array, Array]:
        """The first shown pixel's place, and a row with the step along each of x, y and z."""
        affine = np.array(self.affine)[:3] * unit
        origin, steps = affine[:, 3], []
        for axis, size in zip("XYZ", shape[::-1], strict=False):
            step = affine[:, self.axes.index(axis) if axis in self.axes else 2]
            if axis in self.flipped:
                origin, step = origin + step * (size - 1), -step
            steps.append(step)
        return origin, np.array(steps)


class Placement(NamedTuple):
    """Where the pixels of a mask lie among those of an image."""

    shape: Shape
    grid: Grid | None
    """The image's."""
    corner: tuple[int, ...]
    order: tuple[int, ...] = (0, 1, 2)
    """The mask's axis for each of the image's z, y and x."""
    flipped: tuple[int, ...] = ()

    def fill(self, pixels: Array) -> Array:
        """The whole image, from a mask with a last axis for channels. The rest is 0."""
        volume = pixels.reshape(*as_volume(pixels.shape[:-1]), -1)
        volume = np.flip(volume.transpose(*self.order, 3), self.flipped)
        after = np.subtract(as_volume(self.shape), volume.shape[:3]) - self.corner
        return np.pad(volume, [*zip(self.corner, after, strict=True), (0, 0)]).reshape(
            *self.shape, -1
        )


def as_volume(shape: Shape) -> Shape:
    return (1, *shape)[-3:]


def placement_of(mask: Grid, shape: Shape, image: Grid, whole: Shape) -> Placement | None:
    """None unless each pixel of the mask is one of the image's."""
    shape, unit = as_volume(shape), 1.0
    if mask.micrometres and image.micrometres:
        unit = mask.micrometres / image.micrometres
    (first, steps), (origin, axes) = mask.placed(shape, unit), image.placed(as_volume(whole), 1)
    # In the image's (z, y, x): the first pixel, and the step along each of the mask's z, y and x.
    found = (np.vstack([first - origin, steps[::-1]]) @ np.linalg.pinv(axes))[:, ::-1]
    exact, lengths = np.rint(found), np.subtract(shape, 1)
    start, turn = exact[0], exact[1:]
    drift = np.r_[1, lengths] @ np.abs(found - exact)
    if not (drift <= _ORIGIN_PIXELS).all() or not np.array_equal(turn @ turn.T, np.eye(3)):
        return None
    low, high = np.sort([start, start + lengths @ turn], axis=0)
    if (low < 0).any() or (high >= as_volume(whole)).any():
        return None
    order, flipped = np.abs(turn).argmax(axis=0), np.flatnonzero(turn.sum(axis=0) < 0)
    corner = tuple(map(int, low))
    return Placement(whole, image, corner, tuple(order.tolist()), tuple(flipped.tolist()))


def rows_of(matrix: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(map(float, row)) for row in matrix)


def as_grid(saved: Any) -> Grid | None:
    """A grid from the list that JSON made of it."""
    return Grid(rows_of(saved[0]), *saved[1:]) if saved else None


def grid_of(image: object) -> Grid | None:
    """Only images that came from files have one."""
    return getattr(image, "grid", None)


def check_grids(grids: dict[str, Grid | None], shape: Shape) -> None:
    """Refuse files of this shape, given by name, whose headers put their pixels in other places."""
    stated = sorted(
        ((name, grid) for name, grid in grids.items() if grid), key=lambda n: not n[1].oriented
    )
    for name, grid in stated[1:]:
        if difference := _difference(stated[0][1], grid, shape):
            what, first, second = difference
            raise InputError(
                f"{stated[0][0]} and {mid_sentence(name)} lie on different grids: the {what} of "
                f"the first is {first}, and of the second {second}. Resample one onto the other's "
                "grid, or correct its header if that is wrong."
            )


def _difference(first: Grid, second: Grid, shape: Shape) -> tuple[str, str, str] | None:
    pair, oriented = (first, second), first.oriented and second.oriented
    units, unit = [1.0, 1.0], ""
    if first.micrometres and second.micrometres:
        largest = max(first.micrometres, second.micrometres)
        scale, unit = (1000, " mm") if largest >= 1000 else (1, " µm")
        units = [first.micrometres / scale, second.micrometres / scale]
    origins, steps = zip(*map(Grid.placed, pair, (shape, shape), units), strict=True)
    sizes = [np.linalg.norm(each, axis=1) for each in steps]
    if not oriented and any(map(_is_uncalibrated, pair)):
        return None
    if not np.allclose(sizes[0], sizes[1], rtol=_SPACING_SHARE, atol=0):
        return "spacing", _numbers(sizes[0], " × ") + unit, _numbers(sizes[1], " × ") + unit
    if not oriented:
        return None
    ours, theirs = (a / b[:, None].clip(1e-30) for a, b in zip(steps, sizes, strict=True))
    if np.abs(ours - theirs).max() > _RADIANS:
        return "direction", f"({_numbers(ours.round(3))})", f"({_numbers(theirs.round(3))})"
    if np.linalg.norm(origins[0] - origins[1]) > _ORIGIN_PIXELS * sizes[0].min():
        return "origin", f"({_numbers(origins[0])}){unit}", f"({_numbers(origins[1])}){unit}"
    return None


def _is_uncalibrated(grid: Grid) -> bool:
    """Programs write 1 mm when they know no pixel size."""
    sizes = np.linalg.norm(np.array(grid.affine)[:3, : len(grid.axes)], axis=0)
    return grid.micrometres in (None, 1000) and np.allclose(sizes, 1)


def _numbers(values: Array, between: str = ", ") -> str:
    return between.join(f"{value + 0:.6g}" for value in values.ravel())
