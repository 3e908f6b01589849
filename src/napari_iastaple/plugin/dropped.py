"""Telling dropped files and folders apart."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations import is_manifest_file, read_crowd, recognise
from napari_iastaple.io.images import open_images, picture_kind
from napari_iastaple.io.names import PICTURE_SUFFIX
from napari_iastaple.storage.project_file import SUFFIX

_FEW_SHADES = 16


@dataclass
class Dropped:
    project: Path | None = None
    tiles: Path | None = None
    annotations: list[Path] = field(default_factory=list)
    pictures: list[Path] = field(default_factory=list)
    """Images or masks, and folders of them."""
    unknown: list[Path] = field(default_factory=list)


def sort_paths(paths: Iterable[Path]) -> Dropped:
    """Looks only at the beginning of each file."""
    dropped = Dropped()
    for path in paths:
        if path.suffix.lower() == SUFFIX:
            dropped.project = path
        elif recognise(path):
            dropped.annotations.append(path)
        elif is_manifest_file(path):
            dropped.tiles = path
        else:
            (dropped.pictures if _holds_pictures(path) else dropped.unknown).append(path)
    return dropped


def find_image(pictures: Sequence[Path]) -> Path | None:
    """The one among these that is an image and no mask, if there is just one. This reads them."""
    images = [path for path in pictures if _has_many_shades(path) and not _reads_as_masks(path)]
    return images[0] if len(images) == 1 else None


def _has_many_shades(path: Path) -> bool:
    with suppress(InputError):
        return len(np.unique(open_images(path)[0].load()[::2, ::2])) > _FEW_SHADES
    return False


def _reads_as_masks(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_crowd(path).tasks)
    return False


def _holds_pictures(path: Path) -> bool:
    with suppress(OSError):
        inside = path.iterdir() if path.is_dir() else ()
        return bool(picture_kind(path)) or any(PICTURE_SUFFIX.search(each.name) for each in inside)
    return False
