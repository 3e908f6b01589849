"""Fuse many people's rough outlines of cells into one segmentation.

>>> from napari_iastaple import fuse, read_crowd
>>> result = fuse("image.tif", read_crowd("crowd.csv"))  # doctest: +SKIP
>>> result.workers.head()  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_iastaple.api import fuse
    from napari_iastaple.io.annotations import read_crowd
    from napari_iastaple.scoring import score

__version__ = "0.1.0"
__all__ = ["fuse", "read_crowd", "score"]

# Loaded on first use, so that `iastaple --help` and napari's start-up need no numba.
_HOMES = {"fuse": "api", "read_crowd": "io.annotations", "score": "scoring"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
