"""One image's cells as every export sees them."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from napari_iastaple.arrays import Labels, Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Finished:
    """The large parts are fetched on demand, so that a long movie need not fit in memory."""

    name: str
    shape: Shape
    cells: Callable[[], Labels]
    review: Callable[[], pd.DataFrame] | None = None
    """Columns `cell`, `support`, `suspicion` and `reviewed`. None for a plain label image."""
    pixel_size: float | None = None
    frame: int | None = None
    """Its place in a movie, counted from 0."""
    frames: int = 1
    """The length of that movie."""
