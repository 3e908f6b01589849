"""An array of numbers as `numpy.save` writes it."""

from pathlib import Path

import numpy as np

from napari_iastaple.io.images.layout import Layout, PictureFormat
from napari_iastaple.model.arrays import Array


def _open(path: Path) -> Array:
    """Mapped, so that its size is checked before any of it is read."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def _layouts(path: Path) -> list[Layout]:
    array = _open(path)
    long = [at for at, size in enumerate(array.shape) if size > 1]
    coloured = len(long) > 2 and array.shape[-1] in (3, 4) and array.dtype == np.uint8
    letters = dict(zip(reversed(long), "SXY" if coloured else "XY", strict=False))
    return [Layout("".join(letters.get(at, "Q") for at in range(array.ndim)), array.shape)]


NPY = PictureFormat(
    _layouts, lambda path, layout, frame: _open(path)[layout.frame_index(frame)].copy()
)
