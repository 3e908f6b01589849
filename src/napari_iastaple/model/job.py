"""The state of a user's work, as plain data. Only a `Project` changes it."""

from dataclasses import dataclass, field, replace
from math import inf
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from napari_iastaple.errors import InputError, count
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape, Spacing
from napari_iastaple.model.crowd import Crowd, Exclusions
from napari_iastaple.model.grid import Grid
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import ClassImage, LearnedModel, Result
from napari_iastaple.model.scratch import stowable
from napari_iastaple.model.slide import OnSlide

HIGHEST_MIN_PIXELS = 10**8
"""The limit of `CellFilter.min_pixels`: far above any speck, and short enough for a form."""


def as_spacing(pixel_size: Any) -> Spacing | None:
    """A pixel size as users and stored files give it: none, one number, or one for each axis."""
    if pixel_size is None:
        return None
    sizes = pixel_size if isinstance(pixel_size, tuple | list) else (pixel_size,) * 2
    if len(sizes) not in (2, 3) or not all(
        isinstance(n, Real) and 0 < float(n) < inf for n in sizes
    ):
        raise InputError(
            "The pixel size must be a number above 0, two for its height and width, or three for "
            f"the depth, height and width of a voxel, not {pixel_size!r}."
        )
    return tuple(map(float, sizes))


def as_pixel_size(spacing: Spacing | None) -> float | Spacing | None:
    """The inverse of `as_spacing`: one number if the pixels are square."""
    return spacing[0] if spacing and spacing == (spacing[0],) * 2 else spacing


def spacing_for(image: "Calibrated", given: Spacing | None) -> Spacing | None:
    """The pixel size that the user gave, with a value for each axis, or else the image's own."""
    if given is None:
        return image.spacing
    if len(given) >= len(image.shape):
        return given[-len(image.shape) :]
    if image.spacing is None:
        raise InputError(
            f"{image.name} is a volume that does not say how far apart its slices are, so the "
            "pixel size needs three numbers."
        )
    return image.spacing[0], *given


class Calibrated(Protocol):
    """An image's name and sizes."""

    @property
    def name(self) -> str:
        """Unique in a job; the crowd table's `image` column refers to it."""

    @property
    def shape(self) -> Shape: ...

    @property
    def spacing(self) -> Spacing | None:
        """The size of a pixel along each axis in micrometres, where known."""


class ImageSource(Calibrated, Protocol):
    """One image or volume, or one frame of a movie."""

    def load(self) -> Array:
        """The pixels: an array of `shape`, with any channels as a further, last axis."""


@stowable("pixels")
@dataclass(frozen=True, eq=False)
class ArrayImage:
    """An image that has been read already."""

    name: str
    pixels: Array
    spacing: Spacing | None = None
    volume: bool = False
    grid: Grid | None = None
    """Of the file that it came from."""
    order: str | None = None
    """The axes that it was given with, less channels, if they were not in the order TZYX."""
    on_slide: OnSlide | None = None

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[: 2 + self.volume]

    def load(self) -> Array:
        return self.pixels


@stowable(
    "result", "cells", "erased", "reference", "reference_classes", "region", "tissue", "inner"
)
@dataclass(eq=False)
class ImageWork:
    """The work on one image, or on one frame of a movie."""

    image: ImageSource
    result: Result | None = None
    cells: Labels | None = None
    """A copy of `result.cells` that the user edits in place."""
    accepted: set[int] = field(default_factory=set)
    """Cells that the user accepted, or edited before the latest fusion."""
    classes: dict[int, str] = field(default_factory=dict)
    """The classes that the user set, by cell. It is replaced, and never changed in place."""
    erased: Mask | None = None
    """Where the user deleted cells before the latest fusion."""
    reference: Labels | None = None
    reference_classes: ClassImage | None = None
    region: Mask | None = None
    """Where the reference applies."""
    tissue: Mask | None = None
    """Where there may be cells."""
    queue_position: int = 0
    inner: "dict[str, ImageWork]" = field(default_factory=dict)
    """The work on those of `result.inner` that the user has begun to correct."""
    links: dict[int, int] = field(default_factory=dict)
    """The user's word on which cell of the frame before a cell comes from, or 0 for none. It is
    replaced, and never changed in place."""

    def copy(self) -> "ImageWork":
        """A copy for another thread to read. It shares the arrays."""
        inner = {name: work.copy() for name, work in self.inner.items()}
        return replace(self, accepted=set(self.accepted), inner=inner)

    def snapshot(self) -> "ImageWork":
        """As `copy`, but the user may go on editing the cells."""
        inner = {name: work.snapshot() for name, work in self.inner.items()}
        cells = None if self.cells is None else self.cells.copy()
        return replace(self.copy(), cells=cells, inner=inner)

    @property
    def crowd_shift(self) -> Array | None:
        """By how much the latest fusion moved the outlines to fit the image."""
        return None if self.result is None else self.result.model.crowd_shift


@dataclass(frozen=True)
class CellFilter:
    """Which cells to leave out of tables, counts, the review and exports. False if none."""

    edge: bool = False
    """Those that the image's edge cuts."""
    min_pixels: int = 0
    """Those with fewer pixels, or voxels, than this."""

    def __post_init__(self) -> None:
        edge: object = self.edge
        least: object = self.min_pixels
        if not isinstance(edge, bool | np.bool_):
            raise InputError(f"edge must be True or False, not {edge!r}.")
        if not (isinstance(least, Integral) and 0 <= int(least) <= HIGHEST_MIN_PIXELS):
            raise InputError(
                f"min_pixels must be a whole number from 0 to {HIGHEST_MIN_PIXELS:,}, "
                f"not {least!r}."
            )
        # NumPy's numbers could not be saved as JSON.
        object.__setattr__(self, "edge", bool(edge))
        object.__setattr__(self, "min_pixels", int(least))

    def changed(self, edge: bool | None, min_pixels: int | None) -> "CellFilter":
        """The filter with the parts that are not None replaced."""
        return CellFilter(
            self.edge if edge is None else edge,
            self.min_pixels if min_pixels is None else min_pixels,
        )

    def __bool__(self) -> bool:
        return self.edge or self.min_pixels > 0

    def __str__(self) -> str:
        """Such as "at the image's edge or under 20 pixels"."""
        small = f"under {count(self.min_pixels, 'pixel')}" * (self.min_pixels > 0)
        return " or ".join(filter(None, ["at the image's edge" * self.edge, small]))


NO_FILTER = CellFilter()


@dataclass(eq=False)
class Job:
    images: list[ImageWork] = field(default_factory=list)
    crowd: Crowd = field(default_factory=Crowd)
    exclusions: Exclusions = field(default_factory=Exclusions)
    parameters: Parameters = field(default_factory=Parameters)
    current: int = 0
    """The index of the image on show."""
    spacing: Spacing | None = None
    """The pixel size that the user gave, which exports take in place of the images' own."""
    learned: LearnedModel | None = None
    """What another job taught, if this one applies that to new images."""
    reading_options: dict[str, Any] = field(default_factory=dict)
    """How annotations are read, by the options' names. It is replaced, never changed in place."""
    cell_filter: CellFilter = NO_FILTER

    @property
    def fused(self) -> bool:
        """Some image has a result."""
        return any(work.result for work in self.images)

    @property
    def draft_alone(self) -> bool:
        """There is a draft and nothing else to go by, so its cells are only ranked for review."""
        return bool(self.crowd.drafts) and not self.crowd.tasks and self.learned is None

    def copy(self) -> "Job":
        """A copy for another thread to read. It shares the arrays."""
        return replace(self, images=[work.copy() for work in self.images])
