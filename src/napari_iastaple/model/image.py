"""An image that is read only when its pixels are needed."""

from dataclasses import dataclass
from typing import Protocol

from napari_iastaple.model.arrays import Array, Shape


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
