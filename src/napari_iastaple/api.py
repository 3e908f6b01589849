"""`fuse`, for one image from Python."""

from collections.abc import Callable, Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Crowd, Exclusions
from napari_iastaple.errors import InputError
from napari_iastaple.fusion.engine import finish, run
from napari_iastaple.io.annotations import read_crowd
from napari_iastaple.io.images import open_images, read_labels
from napari_iastaple.io.placement import crowd_for_image
from napari_iastaple.job import ArrayImage, ImageSource
from napari_iastaple.parameters import Parameters
from napari_iastaple.progress import progress_bar
from napari_iastaple.result import Progress, Result

File = str | PathLike[str]


def fuse(
    image: Array | File,
    crowd: Crowd | File,
    *,
    exclude: str | Collection[str] = (),
    tissue: Array | File | None = None,
    progress: bool | Callable[[Progress], object] = True,
    **parameters: Any,
) -> Result:
    """Fuse a crowd's outlines on one image. Needs no Qt, and writes no file.

    Parameters
    ----------
    image
        A file, or an array of shape (height, width) or (height, width, channels).
    crowd
        What `read_crowd` returned, or a file or folder for it to read.
    exclude
        Workers to leave out.
    tissue
        A mask, or its file, outside which there are no cells.
    progress
        Whether to show a progress bar, or a function to call with each `Progress`.
    **parameters
        The fields of `Parameters`, such as `method`, `target`, `membrane_width` and `seed`.

    Examples
    --------
    >>> result = fuse("image.tif", read_crowd("crowd.csv"), membrane_width=3)  # doctest: +SKIP
    >>> result.cells.shape, result.workers.worker[0]  # doctest: +SKIP
    ((327, 511), 'w014')
    """
    settings = Parameters(**parameters)
    source = _one_image(image)
    if not isinstance(crowd, Crowd):
        masks = [Path(tissue)] if isinstance(tissue, str | PathLike) else []
        crowd = read_crowd(Path(crowd), images=[source], ignore=masks)
    excluded = frozenset([exclude] if isinstance(exclude, str) else exclude)
    if unknown := sorted(excluded.difference(crowd.workers)):
        raise InputError(f"There is no worker called {unknown[0]!r} to exclude.")
    crowd = crowd_for_image(crowd, source, [source]).without(Exclusions(excluded))
    if isinstance(tissue, str | PathLike):
        tissue = read_labels(Path(tissue))
    fusion = run(
        source.load(), crowd, settings, tissue=None if tissue is None else np.asarray(tissue) != 0
    )
    if progress is not True:
        return finish(fusion, progress or None)
    with progress_bar() as show:
        return finish(fusion, lambda report: show(report.phase, report.fraction))


def _one_image(image: Array | File) -> ImageSource:
    if not isinstance(image, str | PathLike):
        pixels = np.asarray(image)
        if pixels.ndim < 2:
            raise InputError(f"The image must have rows and columns, not shape {pixels.shape}.")
        return ArrayImage("image", pixels)
    images = open_images(Path(image))
    if len(images) != 1:
        raise InputError(
            f"{image} holds {len(images)} images, and `fuse` takes one. "
            "The command `iastaple fuse` takes them all."
        )
    return images[0]
