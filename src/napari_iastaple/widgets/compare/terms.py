"""What a result is held against. Nothing here is slow until the background calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.parameters import Target

if TYPE_CHECKING:
    from napari_iastaple.evaluation.reference import Segmentation

Lazy = Callable[[], "Segmentation"]


@dataclass(frozen=True, eq=False)
class Terms:
    reference: Lazy
    applies: Mask | None
    """The job's own limit on where the reference holds."""
    area: Callable[[], Mask] | None
    target: Target | None
    membrane_width: float | None


def lazily(read: Callable[[], Array], target: Target | None, *, reference: bool) -> Lazy:
    """Read and measure one side on first use, and keep it while the area changes."""

    @cache
    def segmentation() -> "Segmentation":
        from napari_iastaple.evaluation.reference import Segmentation, as_cells, as_result

        return Segmentation((as_cells if reference else as_result)(read(), target))

    return segmentation
