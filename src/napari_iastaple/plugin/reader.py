"""The npe2 reader, through which dropped annotations and projects reach the Fuse dock."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_iastaple.plugin.dropped import sort_paths
from napari_iastaple.plugin.styles import YELLOW

PLUGIN = "napari-iastaple"
Paths = str | list[str]
LayerData = list[tuple[Any, ...]]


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
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Fuse")
    dock.open_paths(_as_paths(path))
    return [(None,)]  # This tells napari that all went well, and that it has no layer to add.


def _as_layers(paths: list[Path]) -> LayerData:
    """For scripts that have no window: the outlines, and a project's current image and cells."""
    from napari_iastaple.io.annotations import read_crowd
    from napari_iastaple.plugin.drawing import outline_vectors
    from napari_iastaple.plugin.pictures import displayable
    from napari_iastaple.storage.project_file import open_project

    dropped = sort_paths(paths)
    if dropped.project is None:
        crowd = read_crowd(dropped.annotations, tiles=dropped.tiles)
        vectors, _ = outline_vectors([each for task in crowd.tasks for each in task.outlines])
        style = {"name": paths[0].stem, "vector_style": "line", "edge_color": YELLOW}
        return [(vectors, style | {"edge_width": 0.5}, "vectors")]
    job = open_project(dropped.project)
    layers: LayerData = []
    for work in job.images[job.current : job.current + 1]:
        layers.append((displayable(work.image.load()), {"name": work.image.name}, "image"))
        if work.cells is not None:
            layers.append((work.cells, {"name": "cells"}, "labels"))
    return layers or [(None,)]


def _as_paths(path: Paths) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]
