"""Tells images from masks, where a user gives both without saying which is which."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.geometry.photographs import FEW_SHADES
from napari_iastaple.io.annotations.files import read_crowd
from napari_iastaple.io.images.sources import Slide, open_images


def is_image(path: Path) -> bool:
    """Whether a file or folder holds images, and no annotations. This reads it."""
    return _has_many_shades(path) and not _reads_as_masks(path)


def _has_many_shades(path: Path) -> bool:
    with suppress(InputError):
        image = open_images(path, axes=_some_axes(path))[0]
        return isinstance(image, Slide) or len(np.unique(image.load()[::2, ::2])) > FEW_SHADES
    return False


def _reads_as_masks(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_crowd(path, axes=_some_axes(path)).tasks)
    return False


def _some_axes(path: Path) -> str | None:
    """For a stack that does not name its axes. Any will do to tell an image from a mask."""
    try:
        open_images(path)
    except OptionError as error:
        return str(error.remedies[-1].value)
    return None
