"""How large an input may be. Each limit is far beyond any real job, and is checked first."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError, LimitError
from napari_iastaple.model.arrays import Array

FILE_BYTES = 500_000_000
"""One annotation file, or all that one archive unpacks to."""
FILES = 100_000
"""The files in a folder or an archive."""
FOLDER_DEPTH = 6
NESTING = 64
"""Levels of JSON or XML."""
METADATA_NESTING = 256
"""Levels of an image's own XML. ZEN nests its beam path 65 deep."""
PIXELS = 170_000_000
"""One image, frame, slice or mask. A larger image is a slide, and is read where annotated."""
VOXELS = 2**30
CHANNELS = 64
TABLE_COLUMNS = 2_000
MASK_CORNERS = 5_000_000
"""The top-left corners of the patches in one mask."""
COORDINATE = 1e7
"""The distance of a vertex from the corner, in pixels."""


def check_bytes(size: int, source: object) -> None:
    if size > FILE_BYTES:
        raise LimitError(
            f"{source} holds {size / 1e6:,.0f} MB, and the limit for one annotation file is "
            f"{FILE_BYTES / 1e6:,.0f} MB. Export it in several parts."
        )


def check_file_count(count: int, source: object) -> None:
    if count > FILES:
        raise LimitError(f"{source} holds more than the limit of {FILES:,} files.")


def check_pixels(height: int, width: int, source: object, depth: int = 1, advice: str = "") -> None:
    if height < 1 or width < 1:
        raise InputError(f"{source} has no pixels: its size is {width} x {height}.")
    if height * width > PIXELS:
        raise too_large(height, width, source, advice)
    if depth * height * width > VOXELS:
        raise LimitError(
            f"{source} is {width} x {height} x {depth} px, and the limit for a volume is "
            f"{VOXELS / 1e6:,.0f} million voxels."
        )


def too_large(height: int, width: int, source: object, advice: str) -> LimitError:
    return LimitError(
        f"{source} is {width} x {height} px, and the limit is {PIXELS / 1e6:,.0f} megapixels. "
        f"{advice}".rstrip()
    )


def check_patches(mask: Array, source: object) -> None:
    if mask.size <= MASK_CORNERS:
        return
    inner = mask[..., 1:, 1:]
    corners = (inner != mask[..., :-1, 1:]) & (inner != mask[..., 1:, :-1])
    if np.count_nonzero(corners) > max(MASK_CORNERS, mask.size * MASK_CORNERS // PIXELS):
        raise LimitError(
            f"{source} is too speckled for a mask: its patches have over the limit of "
            f"{MASK_CORNERS:,} top-left corners."
        )


def check_nesting(
    root: Any, children: Callable[[Any], Iterable[Any]], source: object, most: int = NESTING
) -> None:
    level = [root]
    for _ in range(most):
        if not (level := [child for node in level for child in children(node)]):
            return
    raise too_deep(source, most)


def too_deep(source: object, most: int = NESTING) -> LimitError:
    return LimitError(f"{source} is nested more deeply than the limit of {most} levels.")


def containers_in(node: Any) -> list[Any]:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [child for child in children if isinstance(child, dict | list)]


def as_path(given: str | PathLike[str]) -> Path:
    """A user's path, unless it is one that no system allows."""
    if "\0" in str(path := Path(given)):
        raise InputError(f"The path {str(path)!r} holds a NUL character, which no file's name can.")
    return path
