"""Telling dropped files and folders apart."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_iastaple.formats.annotations import is_manifest_file, recognise
from napari_iastaple.formats.images import picture_kind
from napari_iastaple.formats.names import PICTURE_SUFFIX
from napari_iastaple.project.archive import SUFFIX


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


def _holds_pictures(path: Path) -> bool:
    with suppress(OSError):
        inside = path.iterdir() if path.is_dir() else ()
        return bool(picture_kind(path)) or any(PICTURE_SUFFIX.search(each.name) for each in inside)
    return False
