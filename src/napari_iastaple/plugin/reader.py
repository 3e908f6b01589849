"""The npe2 reader: telling dropped files apart, and handing them to the dock."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_iastaple.io.annotations.files import is_manifest_file, read_crowd, recognise
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.inputs.pictures import is_image
from napari_iastaple.io.names import PICTURE_SUFFIX
from napari_iastaple.plugin.styles import YELLOW, displayable, image_style
from napari_iastaple.project.storage.project_file import SUFFIX, open_project

PLUGIN, GUIDE = "napari-iastaple", "iaSTAPLE"
Paths = str | list[str]
LayerData = list[tuple[Any, ...]]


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
    images = list(filter(is_image, pictures))
    return images[0] if len(images) == 1 else None


def _holds_pictures(path: Path) -> bool:
    with suppress(OSError):
        inside = path.iterdir() if path.is_dir() else ()
        return bool(picture_format(path)) or any(
            PICTURE_SUFFIX.search(each.name) for each in inside
        )
    return False


def get_reader(path: Paths) -> Callable[[Paths], LayerData] | None:
    """Claim projects, tile manifests and annotation files, judged by their content.

    Pictures are left to napari, since nothing tells a worker's mask from any other image.
    """
    paths = _as_paths(path)
    dropped = sort_paths(paths)
    return read if paths and not (dropped.pictures or dropped.unknown) else None


def read(path: Paths) -> LayerData:
    import napari

    viewer = napari.current_viewer()
    if viewer is None:
        return _as_layers(_as_paths(path))
    frame, dock = viewer.window.add_plugin_dock_widget(PLUGIN, GUIDE)
    frame.show()
    dock.guide.open_paths(_as_paths(path))
    return [(None,)]  # This tells napari that all went well, and that it has no layer to add.


def _as_layers(paths: list[Path]) -> LayerData:
    """For scripts that have no window: the outlines, and a project's current image and cells."""
    from napari_iastaple.plugin.drawing import outline_vectors

    dropped = sort_paths(paths)
    if dropped.project is None:
        crowd = read_crowd(dropped.annotations, tiles=dropped.tiles)
        vectors, _ = outline_vectors([each for task in crowd.tasks for each in task.outlines])
        style = {"name": paths[0].stem, "vector_style": "line", "edge_color": YELLOW}
        return [(vectors, style | {"edge_width": 0.5}, "vectors")]
    job = open_project(dropped.project)
    layers: LayerData = []
    for work in job.images[job.current : job.current + 1]:
        picture = displayable(work.image.load(), work.image.shape)
        style = image_style(picture, work.image.shape)
        layers.append((picture, style | {"name": work.image.name}, "image"))
        if work.cells is not None:
            layers.append((work.cells, {"name": "cells"}, "labels"))
    return layers or [(None,)]


def _as_paths(path: Paths) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]
