"""The state of a user's work, as plain data. Only a `Project` changes it."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from napari_iastaple.arrays import Array, Labels, Mask, Shape
from napari_iastaple.crowd import Crowd, Exclusions
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Result


class ImageSource(Protocol):
    """One 2D image, or one frame of a movie."""

    @property
    def name(self) -> str:
        """Unique in a job; the crowd table's `image` column refers to it."""

    @property
    def shape(self) -> Shape: ...

    @property
    def pixel_size(self) -> float | None:
        """The width of a pixel in micrometres, where known."""

    def load(self) -> Array:
        """The pixels, as (height, width) or (height, width, channels)."""


@dataclass(frozen=True, eq=False)
class ArrayImage:
    """An image that is already in memory."""

    name: str
    pixels: Array
    pixel_size: float | None = None

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    def load(self) -> Array:
        return self.pixels


@dataclass(eq=False)
class ImageWork:
    """The work on one image, or on one frame of a movie."""

    image: ImageSource
    result: Result | None = None
    cells: Labels | None = None
    """A copy of `result.cells` that the user edits in place."""
    accepted: set[int] = field(default_factory=set)
    """Cells that the user accepted, or edited before the latest fusion."""
    erased: Mask | None = None
    """Where the user deleted cells before the latest fusion."""
    reference: Labels | None = None
    region: Mask | None = None
    """Where the reference applies."""
    tissue: Mask | None = None
    """Where there may be cells."""
    queue_position: int = 0

    @property
    def crowd_shift(self) -> Array | None:
        """By how much the latest fusion moved the outlines to fit the image."""
        return None if self.result is None else self.result.model.crowd_shift


@dataclass(eq=False)
class Job:
    images: list[ImageWork] = field(default_factory=list)
    crowd: Crowd = field(default_factory=Crowd)
    exclusions: Exclusions = field(default_factory=Exclusions)
    parameters: Parameters = field(default_factory=Parameters)
    current: int = 0
    """The index of the image on show."""

    def copy(self) -> "Job":
        """A copy for another thread to read. It shares the arrays."""
        images = [replace(work, accepted=set(work.accepted)) for work in self.images]
        return replace(self, images=images)
